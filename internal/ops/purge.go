package ops

import (
	"context"
	"errors"
	"slices"

	"coroner/archive"
	"coroner/internal/retention"
	"coroner/triage"
)

const removalsAtOnce = 2

var closedStates = []triage.State{triage.Republished, triage.Archived}

// ErrNotClosed refuses a purge that asks for letters which someone may still need.
var ErrNotClosed = errors.New("only closed letters can be purged; first close the others with `coroner archive`")

// Purge is a frozen set of closed letters to be deleted.
type Purge struct {
	Letters int `json:"letters"`
	// Awaited counts the selected letters that stay, since a webhook or a replay has yet to take them.
	Awaited int `json:"awaited"`

	selector *triage.Selector
	ids      []int64
}

// PlanPurge chooses the selected letters that are archived or re-published.
func PlanPurge(ctx context.Context, store *archive.Store, selector *triage.Selector) (*Purge, error) {
	if slices.ContainsFunc(selector.States, func(s triage.State) bool { return !slices.Contains(closedStates, s) }) {
		return nil, ErrNotClosed
	}
	closed, _ := within(selector, "", closedStates...)
	ids, err := store.IDs(ctx, closed)
	if err != nil {
		return nil, err
	}
	p := &Purge{selector: closed}
	p.ids, err = store.Unawaited(ctx, ids)
	p.Letters, p.Awaited = len(p.ids), len(ids)-len(p.ids)
	return p, err
}

// Apply deletes those that are still closed, and returns how many. It commits in
// parts, so after an error that many have been deleted, and logged.
func (p *Purge) Apply(ctx context.Context, store *archive.Store, act triage.Act) (int, error) {
	entry, err := store.Log(ctx, act, "purge", p.selector.String())
	if err != nil {
		return 0, err
	}
	return retention.InBatches(ctx, store, p.ids, removalsAtOnce, func(ctx context.Context, ids []int64) (int, error) {
		return store.Remove(ctx, ids, archive.Removal{States: p.selector.States, Entry: entry})
	})
}
