package ops

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"coroner/archive"
	"coroner/triage"
)

// Trial is what some rules would have made of stored letters when they arrived.
type Trial struct {
	Letters  int            `json:"letters"`
	Routes   []*RouteTrial  `json:"routes"`
	Unrouted int            `json:"unrouted"`
	Changes  []*Change      `json:"changes"`
	Failures []*WhenFailure `json:"when_failures"`
}

// RouteTrial is the letters that one route would take, by the state it would give them.
type RouteTrial struct {
	Name      string `json:"name"`
	Letters   int    `json:"letters"`
	Archived  int    `json:"archived"`
	Scheduled int    `json:"scheduled"`
	Open      int    `json:"open"`
	// NotRepublished counts, by cause, those that it would leave open although it re-publishes.
	NotRepublished map[string]int `json:"not_republished,omitempty"`
}

// Move is a change of route or of owner, in which "" is none.
type Move struct {
	Of   triage.RuleKind `json:"of"`
	From string          `json:"from"`
	To   string          `json:"to"`
}

// Change is the letters that would make one move.
type Change struct {
	Move
	Letters int   `json:"letters"`
	Example int64 `json:"example_id"`
}

// WhenFailure is the letters for which one condition would fail.
type WhenFailure struct {
	Of      triage.RuleKind `json:"of"`
	Name    string          `json:"name"`
	Letters int             `json:"letters"`
	Example int64           `json:"example_id"`
	Error   string          `json:"example_error"`
}

// TryRules routes the letters received from since until until, and changes nothing.
func TryRules(ctx context.Context, store *archive.Store, rules *triage.Rules, since, until time.Time) (*Trial, error) {
	if _, err := store.CheckSchema(ctx); err != nil {
		return nil, err
	}
	t := &tally{
		Trial:  Trial{Routes: []*RouteTrial{}, Changes: []*Change{}, Failures: []*WhenFailure{}},
		routes: map[*triage.Route]*RouteTrial{}, changes: map[Move]*Change{}, failures: map[*triage.Rule]*WhenFailure{},
	}
	for _, route := range rules.Routes {
		t.routes[route] = &RouteTrial{Name: route.Name, NotRepublished: map[string]int{}}
		t.Routes = append(t.Routes, t.routes[route])
	}
	err := store.ScanLetters(ctx, since, until, rules, func(stored archive.Stored) {
		stored.Letter.Routing = rules.Apply(stored.DLQ, stored.Letter)
		t.add(stored)
	})
	t.Changes = slices.AppendSeq(t.Changes, maps.Values(t.changes))
	slices.SortFunc(t.Changes, func(a, b *Change) int {
		return cmp.Or(cmp.Compare(b.Of, a.Of), cmp.Compare(b.Letters, a.Letters), cmp.Compare(a.Example, b.Example))
	})
	for _, rule := range rules.All() {
		if failure := t.failures[rule]; failure != nil {
			t.Failures = append(t.Failures, failure)
		}
	}
	return &t.Trial, err
}

type tally struct {
	Trial
	routes   map[*triage.Route]*RouteTrial
	changes  map[Move]*Change
	failures map[*triage.Rule]*WhenFailure
}

func (t *tally) add(stored archive.Stored) {
	letter := stored.Letter
	t.Letters++
	for _, move := range [...]Move{{triage.RouteRule, stored.Route, letter.RouteName()}, {triage.OwnerRule, stored.Owner, letter.Owner}} {
		if move.From == move.To {
			continue
		}
		if t.changes[move] == nil {
			t.changes[move] = &Change{Move: move, Example: stored.ID}
		}
		t.changes[move].Letters++
	}
	for _, f := range letter.Failures {
		if t.failures[f.Rule] == nil {
			t.failures[f.Rule] = &WhenFailure{Of: f.Rule.Kind, Name: f.Rule.Name, Example: stored.ID, Error: f.Err.Error()}
		}
		t.failures[f.Rule].Letters++
	}

	route := t.routes[letter.Route]
	if route == nil {
		t.Unrouted++
		return
	}
	route.Letters++
	switch disposition := letter.Dispose(stored.ReceivedAt, 0); disposition.State {
	case triage.Archived:
		route.Archived++
	case triage.Scheduled:
		route.Scheduled++
	default:
		if route.Open++; disposition.Why != "" {
			route.NotRepublished[disposition.Why]++
		}
	}
}
