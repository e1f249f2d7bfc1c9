package desk

import (
	"context"

	"golang.org/x/sync/semaphore"

	"coroner/archive"
	"coroner/internal/ops"
	"coroner/triage"
)

const (
	searches = 2
	// A selector with more wildcards than this is a search, whatever its keys.
	fewWildcards = 20

	// A plan or a download up to these sizes takes no more memory than a page, and never waits.
	smallPlan     = 10_000
	smallDownload = 256 << 10
	// downloadBytes bounds the larger bodies that are held for clients.
	downloadBytes = 64 << 20
)

// budget is something that requests share, and wait a while for.
type budget struct {
	free, size int
	places     *semaphore.Weighted
}

// newBudget returns one of a size, which weights up to free do not count against.
func newBudget(free, size int) budget { return budget{free, size, semaphore.NewWeighted(int64(size))} }

// take returns the function that gives the weight back. A weight over the budget takes all of it.
func (b budget) take(ctx context.Context, weight int) (leave func(), err error) {
	if weight <= b.free {
		return func() {}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*ReadTimeout)
	defer cancel()
	taken := int64(min(weight, b.size))
	if b.places.Acquire(ctx, taken) != nil {
		return nil, ops.Refuse(ops.TooOften, "other slow requests are running; try again in a few seconds")
	}
	return func() { b.places.Release(taken) }, nil
}

// isSearch reports whether a selector may have to read many letters, or take long to compile.
func isSearch(selector *triage.Selector) bool {
	return !archive.HasTotals(selector) && !selector.HasOnly("id") || selector.Wildcards() > fewWildcards
}

// search waits its turn if the selector is one.
func (d *Desk) search(ctx context.Context, selector *triage.Selector) (leave func(), err error) {
	if !isSearch(selector) {
		return func() {}, nil
	}
	return d.office.searching.take(ctx, 1)
}
