package triage

import "coroner/triage/wire"

// Implied says which death headers state nothing but the verdict. Those are left
// out of Letter.Headers, and the store's view puts them back. Most letters have
// died once, and for them this spares the database a second copy to parse and
// keep. The values are stored.
type Implied int16

// Each value implies the headers of the one before it too.
const (
	ImpliedNone  Implied = iota
	ImpliedFirst         // x-death and x-first-death-*, as from RabbitMQ 3.10
	ImpliedLast          // x-last-death-*
)

// covers reports whether the header with this name is implied.
func (i Implied) covers(name string) bool {
	switch name {
	case "x-death", "x-first-death-reason", "x-first-death-queue", "x-first-death-exchange":
		return i >= ImpliedFirst
	case "x-last-death-reason", "x-last-death-queue", "x-last-death-exchange":
		return i >= ImpliedLast
	}
	return false
}

func implied(r *record, v *Verdict) Implied {
	want := deathHeaders{Mark{string(v.Reason), v.Origin}, v.Exchange, true}
	switch {
	case v.Origin == "" || v.DiedAt.IsZero() || r.first != want || !isOnlyDeath(r.deaths, v):
		return ImpliedNone
	case r.last == want:
		return ImpliedLast
	default:
		return ImpliedFirst
	}
}

// isOnlyDeath reports whether the history is one entry, with the broker's six
// usual fields and the verdict's values.
func isOnlyDeath(history wire.Value, v *Verdict) bool {
	entry, _ := onlyElement(history).Table()
	holds := func(value wire.Value, want string) bool {
		text, ok := value.Text()
		return ok && text == want
	}
	var matched [6]bool
	for name, value := range entry.Fields() {
		n, isInt := value.Int()
		var field int
		var same bool
		switch name {
		case "count":
			field, same = 0, isInt && n == v.DeathCount && value.Kind() != wire.KindTimestamp
		case "exchange":
			field, same = 1, holds(value, v.Exchange)
		case "queue":
			field, same = 2, holds(value, v.Origin)
		case "reason":
			field, same = 3, holds(value, string(v.Reason))
		case "routing-keys":
			field, same = 4, holds(onlyElement(value), v.RoutingKey)
		case "time":
			field, same = 5, value.Kind() == wire.KindTimestamp && n == v.DiedAt.Unix()
		}
		if !same {
			return false
		}
		matched[field] = true
	}
	return matched == [6]bool{true, true, true, true, true, true}
}

// onlyElement returns the absent value unless array has exactly one element.
func onlyElement(array wire.Value) (only wire.Value) {
	for element := range array.Elements() {
		if only.Kind() != 0 {
			return wire.Value{}
		}
		only = element
	}
	return only
}
