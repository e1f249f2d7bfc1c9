package ops

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"coroner/archive"
	"coroner/triage"
)

// Shift is a change of state for a frozen set of letters.
type Shift struct {
	action   string
	selector string
	to       triage.State
	letters  archive.ByState
	proposal string // the key of the one that it carries out, if any
	groups   map[int64]bool
}

// The states that archiving and reopening take, unless the selector names some.
var (
	Archivable = []triage.State{triage.Open, triage.Scheduled}
	Reopenable = []triage.State{triage.Scheduled, triage.Republished, triage.Archived}
)

// PlanArchive chooses the selected letters that are open or scheduled.
func PlanArchive(ctx context.Context, store *archive.Store, selector *triage.Selector) (*Shift, error) {
	return planShift(ctx, store, selector, "archive", triage.Archived, Archivable...)
}

// PlanReopen chooses the selected letters that are neither open nor erased.
func PlanReopen(ctx context.Context, store *archive.Store, selector *triage.Selector) (*Shift, error) {
	return planShift(ctx, store, selector, "reopen", triage.Open, Reopenable...)
}

// within returns the selector with its states, or else the defaults, and never with except.
// It reports false if that leaves none.
func within(selector *triage.Selector, except triage.State, defaults ...triage.State) (*triage.Selector, bool) {
	narrowed := *selector
	if len(narrowed.States) == 0 {
		narrowed.States = defaults
	}
	narrowed.States = slices.DeleteFunc(slices.Clone(narrowed.States), func(s triage.State) bool { return s == except })
	return &narrowed, len(narrowed.States) > 0
}

func planShift(ctx context.Context, store *archive.Store, selector *triage.Selector, action string, to triage.State, from ...triage.State) (*Shift, error) {
	s := &Shift{action: action, selector: selector.String(), to: to, letters: archive.ByState{}, groups: map[int64]bool{}}
	selector, possible := within(selector, to, from...)
	if !possible {
		return s, nil
	}
	return s, store.Choose(ctx, selector, func(c archive.Chosen) {
		if to != triage.Open || !c.IsErased {
			s.groups[c.GroupID], s.letters[c.State] = true, append(s.letters[c.State], c.ID)
		}
	})
}

// Letters returns how many were chosen.
func (s *Shift) Letters() (n int) {
	for _, ids := range s.letters {
		n += len(ids)
	}
	return n
}

// ByState returns the letters.
func (s *Shift) ByState() archive.ByState { return s.letters }

// Confine makes the shift carry out a proposal: it keeps only the letters that are in the state that they were proposed in.
func (s *Shift) Confine(key string, proposed archive.ByState) {
	s.proposal = key
	for state, ids := range s.letters {
		then := slices.Sorted(slices.Values(proposed[state]))
		s.letters[state] = slices.DeleteFunc(ids, func(id int64) bool { return !isAmong(then, id) })
	}
}

func (s *Shift) log(ctx context.Context, store *archive.Store, act triage.Act) (archive.Entry, error) {
	if s.proposal == "" {
		return store.Log(ctx, act, s.action, s.selector)
	}
	entry, err := store.LogProposed(ctx, s.proposal, act, s.action, s.selector)
	if err == nil && entry == 0 {
		err = Refuse(Conflict, "the plan is gone; plan again")
	}
	return entry, err
}

// Apply changes those that have not been changed since, and returns how many. It
// commits in parts, so after an error that many have been changed, and logged.
func (s *Shift) Apply(ctx context.Context, store *archive.Store, act triage.Act) (int, error) {
	const part, atOnce = 10_000, 3
	var err error
	if act.Owners, err = store.Owners(ctx, slices.Collect(maps.Keys(s.groups))); err != nil {
		return 0, err
	}
	entry, err := s.log(ctx, store, act)
	if err != nil {
		return 0, err
	}
	var moved atomic.Int64
	parts, ctx := errgroup.WithContext(ctx)
	parts.SetLimit(atOnce)
	for from, all := range s.letters {
		for ids := range slices.Chunk(all, part) {
			parts.Go(func() error {
				n, err := store.MoveLetters(ctx, ids, archive.Move{From: []triage.State{from}, To: s.to, Entry: entry})
				moved.Add(int64(n))
				return err
			})
		}
	}
	err = parts.Wait()
	return int(moved.Load()), err
}
