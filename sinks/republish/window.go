package republish

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"coroner/archive"
	"coroner/internal/pace"
	"coroner/triage"
)

// window is sends that are published together.
type window struct {
	sends         []triage.Send
	messages      map[int64]archive.Message // nil until it is loaded
	hasOverflowed bool
	full          bool // more sends follow that could go at once

	// Sends become due out of order, so a run of windows that each start after
	// the last must go back to the first now and then.
	runStarted time.Time
	readAt     time.Time

	memory   *semaphore.Weighted
	reserved int64
}

func (w *window) isStale() bool { return time.Since(w.readAt) > freshFor }

// release gives back the window's memory. It may be called again, and on nil.
func (w *window) release() {
	if w != nil && w.reserved > 0 {
		w.memory.Release(w.reserved)
		w.messages, w.reserved = nil, 0
	}
}

// readFirst records what is in hand, and returns the first sends that are due.
func (s *sender) readFirst() (*window, error) {
	for limit := s.want; ; limit = maxWindow {
		if err := s.record(); err != nil {
			return nil, err
		}
		w, err := s.read(triage.Send{}, limit)
		if err != nil || len(s.results) == 0 || len(w.sends) > 0 || s.Stopping() {
			return w, err
		}
	}
}

// readAhead loads the window after one that is being published, if there is memory for it.
func (s *sender) readAhead(previous *window) error {
	if time.Since(previous.runStarted) > freshFor {
		return nil
	}
	w, err := s.read(previous.sends[len(previous.sends)-1], s.want)
	if err != nil || len(w.sends) == 0 {
		return err
	}
	w.runStarted, s.next = previous.runStarted, w
	s.cutToSize(w)
	return s.load(w, false)
}

// read returns due sends, and adds to the results those that are no longer to be sent.
func (s *sender) read(after triage.Send, limit int) (*window, error) {
	now := time.Now()
	var due archive.Due
	if err := s.Query(func(ctx context.Context) (err error) {
		due, err = s.worker.store.DueSends(ctx, s.Lease, after, limit)
		return err
	}); err != nil {
		return nil, err
	}
	w := &window{hasOverflowed: due.HasOverflowed, full: len(due.Sends) == limit, runStarted: now, readAt: now, memory: s.memory}
	if w.full {
		s.want = min(4*limit, maxWindow)
	}
	rules := s.worker.settings.Load().rules
	var route *triage.Route
	w.sends = due.Sends[:0]
	for _, send := range due.Sends {
		if route == nil || route.Name != send.Route {
			route = rules.Route(send.Route)
		}
		if route != nil && route.Republish != nil {
			send.Pace, send.Withdrawn = route.Republish.Pace, false
		}
		if result, dismissed := send.Dismissal(s.Problem); dismissed {
			s.results = append(s.results, result)
		} else {
			w.sends = append(w.sends, send)
		}
	}
	return w, nil
}

// cutAt keeps the sends before the first that stops reports, and at least one.
func (w *window) cutAt(stops func(triage.Send) bool) (wasCut bool) {
	at := slices.IndexFunc(w.sends, stops)
	if at < 0 || len(w.sends) == 1 {
		return false
	}
	w.sends = w.sends[:max(at, 1)]
	return true
}

func (s *sender) cutToSize(w *window) {
	size := 0
	if w.cutAt(func(send triage.Send) bool {
		size += send.BodySize + send.HeaderSize
		return size > windowBytes
	}) {
		s.want, w.full = 2*len(w.sends), true
	}
}

// cut shortens a window to what may go at once.
//
// A message that the broker refuses closes the channel, and the confirms of
// those before it are lost. So one that may be refused goes alone: one that has
// been before, or that is larger than any which the broker has accepted.
func (s *sender) cut(w *window) {
	s.cutToSize(w)
	var cost time.Duration
	if w.cutAt(func(send triage.Send) bool {
		cost += pace.Cost(1, send.Rate)
		return cost > pace.Tick
	}) {
		s.want, w.full = 2*len(w.sends), false
	}
	if w.cutAt(func(send triage.Send) bool { return send.Tries > 0 || send.BodySize > s.target.largest }) {
		w.full = false
	}
}

// load reads the window's messages. Without wait, it does nothing if memory is short.
func (s *sender) load(w *window, wait bool) error {
	size, ids := 1, make([]int64, len(w.sends))
	for i, send := range w.sends {
		size, ids[i] = size+send.BodySize+send.HeaderSize, send.LetterID
	}
	weight := int64(min(size, memoryBudget))
	if wait {
		if err := s.memory.Acquire(s.Context(), weight); err != nil {
			return err
		}
	} else if !s.memory.TryAcquire(weight) {
		return nil
	}
	w.reserved = weight
	err := s.Query(func(ctx context.Context) (err error) {
		w.messages, err = s.worker.store.Messages(ctx, s.Lease, ids)
		return err
	})
	w.readAt = time.Now() // the lease was checked again
	return err
}
