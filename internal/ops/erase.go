package ops

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"sync"

	"coroner/archive"
	"coroner/internal/retention"
	"coroner/triage"
)

// Erasure is a frozen set of letters to be erased.
type Erasure struct {
	Letters int `json:"letters"`
	// Kin counts those of them that are only other attempts or duplicates of a selected one.
	Kin int `json:"other_attempts"`
	// Unsearched counts the other letters whose bodies are not text, or cannot be opened.
	Unsearched    int     `json:"unsearched"`
	UnsearchedIDs []int64 `json:"unsearched_ids"` // the first of them

	selector *triage.Selector
	ids      []int64
}

// PlanErasure chooses the selected letters in any state, with their other attempts.
func PlanErasure(ctx context.Context, store *archive.Store, selector *triage.Selector) (*Erasure, error) {
	const mostListed = 1000
	e := &Erasure{selector: selector, UnsearchedIDs: []int64{}}
	var unsure []int64
	err := store.Search(ctx, selector, func(id int64, found bool) {
		if found {
			e.ids = append(e.ids, id)
		} else {
			unsure = append(unsure, id)
		}
	})
	if err != nil {
		return nil, err
	}
	selected := len(e.ids)
	kin, err := store.Kin(ctx, e.ids)
	e.ids = append(e.ids, kin...)
	slices.Sort(e.ids)
	e.ids = slices.Compact(e.ids)
	e.Letters, e.Kin = len(e.ids), len(e.ids)-selected

	slices.Sort(unsure)
	for _, id := range unsure {
		if _, isErased := slices.BinarySearch(e.ids, id); !isErased {
			if e.Unsearched++; e.Unsearched <= mostListed {
				e.UnsearchedIDs = append(e.UnsearchedIDs, id)
			}
		}
	}
	return e, err
}

// Apply erases the letters, and then the search text from notes and selectors, also if there are no
// letters. It commits in parts and returns how many it erased. After an error, plan and apply it again.
func (e *Erasure) Apply(ctx context.Context, store *archive.Store, act triage.Act) (int, error) {
	traces := e.selector.Traces()
	if traces != "" {
		act.Note = regexp.MustCompile(traces).ReplaceAllLiteralString(act.Note, triage.Erased)
	}
	entry, err := store.Log(ctx, act, "erase", e.selector.Redacted())
	if err != nil {
		return 0, err
	}
	var mu sync.Mutex
	touched := map[int64]bool{}
	erased, err := retention.InBatches(ctx, store, e.ids, removalsAtOnce, func(ctx context.Context, ids []int64) (int, error) {
		groups, err := store.Erase(context.WithoutCancel(ctx), ids, entry) // a second run could not find these groups
		mu.Lock()
		defer mu.Unlock()
		for _, group := range groups {
			touched[group] = true
		}
		return len(groups), err
	})
	return erased, errors.Join(err, store.Scrub(context.WithoutCancel(ctx), slices.Collect(maps.Keys(touched)), traces))
}
