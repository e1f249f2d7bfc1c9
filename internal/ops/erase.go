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
	ids, kin []int64
}

// PlanErasure chooses the selected letters in any state, with their other attempts.
func PlanErasure(ctx context.Context, store *archive.Store, selector *triage.Selector) (*Erasure, error) {
	const mostListed = 1000
	e := &Erasure{selector: selector, UnsearchedIDs: []int64{}}
	matches := map[archive.Match][]int64{}
	if err := store.Search(ctx, selector, func(id int64, m archive.Match) { matches[m] = append(matches[m], id) }); err != nil {
		return nil, err
	}
	kin, err := store.Kin(ctx, slices.Concat(matches[archive.Found], matches[archive.ErasedAlready]))
	for _, ids := range [][]int64{matches[archive.Found], matches[archive.Unsure], kin} {
		slices.Sort(ids)
	}
	e.ids = matches[archive.Found]
	e.kin = slices.DeleteFunc(slices.Compact(kin), func(id int64) bool { return isAmong(e.ids, id) })
	e.Letters, e.Kin = len(e.ids)+len(e.kin), len(e.kin)

	for _, id := range matches[archive.Unsure] {
		if !isAmong(e.kin, id) {
			if e.Unsearched++; e.Unsearched <= mostListed {
				e.UnsearchedIDs = append(e.UnsearchedIDs, id)
			}
		}
	}
	return e, err
}

func isAmong(sorted []int64, id int64) bool {
	_, found := slices.BinarySearch(sorted, id)
	return found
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
	erase := func(ctx context.Context, ids []int64) (int, error) {
		groups, err := store.Erase(context.WithoutCancel(ctx), ids, entry) // a second run could not find these groups
		mu.Lock()
		defer mu.Unlock()
		for _, group := range groups {
			touched[group] = true
		}
		return len(groups), err
	}
	// The others go first, since a second run finds them only through the selected letters.
	erased, err := retention.InBatches(ctx, store, e.kin, removalsAtOnce, erase)
	if err == nil {
		var selected int
		selected, err = retention.InBatches(ctx, store, e.ids, removalsAtOnce, erase)
		erased += selected
	}
	return erased, errors.Join(err, store.Scrub(context.WithoutCancel(ctx), slices.Collect(maps.Keys(touched)), traces))
}
