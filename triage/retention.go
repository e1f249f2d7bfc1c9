package triage

import (
	"cmp"
	"time"
)

// Keep is how long letters are kept after they are received. Zero is for ever.
type Keep struct {
	Letters  time.Duration
	Payloads time.Duration // if set, shorter than Letters
}

// Retention says what is deleted. The zero value deletes nothing.
type Retention struct {
	States map[State]Keep
	// SizeBudget is the bytes above which the store raises an alert, or zero.
	SizeBudget int64
}

// Keeps returns what each route asks for its archived letters, which is zero for most.
func (r *Rules) Keeps() map[string]Keep {
	keeps := make(map[string]Keep, len(r.Routes))
	for _, route := range r.Routes {
		if keeps[route.Name] = (Keep{}); route.Archive != nil {
			keeps[route.Name] = route.Archive.Keep
		}
	}
	return keeps
}

// Keep returns how long the letters in a state are kept that a route took. asked is what that route
// asks for. If it is gone, what it last asked for can only make the times longer.
func (r *Retention) Keep(state State, asked Keep, isGone bool) Keep {
	keep := r.States[state]
	if state != Archived || asked == (Keep{}) {
		return keep
	}
	if keep.Letters > 0 {
		keep.Letters = max(keep.Letters, asked.Letters, asked.Payloads)
	}
	if !isGone {
		return Keep{cmp.Or(asked.Letters, keep.Letters), asked.Payloads}
	}
	if keep.Payloads > 0 {
		keep.Payloads = max(keep.Payloads, cmp.Or(asked.Payloads, asked.Letters))
	}
	return keep
}
