package republish

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"coroner/archive"
	"coroner/internal/pace"
	"coroner/triage"
)

// window is sends of one flow that are published together.
type window struct {
	flow      *flow
	sends     []triage.Send
	messages  map[int64]archive.Message // nil until it is loaded
	full      bool                      // more sends follow that could go at once
	checkedAt time.Time                 // when the lease was last known to be good

	memory   *semaphore.Weighted
	reserved int64
}

// release gives back the window's memory. It may be called again, and on nil.
func (w *window) release() {
	if w != nil && w.reserved > 0 {
		w.memory.Release(w.reserved)
		w.messages, w.reserved = nil, 0
	}
}

// errNotOurs ends a turn, so that another replica can have the lane.
var errNotOurs = errors.New("it waits for a replica whose config file has its route")

// readNext returns a flow's next sends. If it has none, it is no longer due.
func (s *sender) readNext(f *flow) (*window, error) {
	for limit := f.want; ; limit = maxWindow {
		rewind := time.Since(f.rewoundAt) > freshFor
		if rewind {
			// Otherwise what has been published would be read again.
			if err := s.record(); err != nil {
				return nil, err
			}
			f.cursor, f.rewoundAt = triage.Send{}, time.Now()
		}
		before := len(s.results)
		w, err := s.read(f, limit)
		if err != nil || len(w.sends) > 0 || s.Stopping() {
			return w, err
		}
		if f.rewoundAt = (time.Time{}); rewind && len(s.results) == before {
			f.due = false
			return w, nil
		}
	}
}

// readAhead loads the window after one that is being published, if there is memory for it.
func (s *sender) readAhead(f *flow) error {
	if time.Since(f.rewoundAt) > freshFor {
		return nil
	}
	w, err := s.read(f, f.want)
	if err != nil || len(w.sends) == 0 {
		return err
	}
	s.next = w
	s.cutToSize(w)
	return s.load(w, false)
}

// read returns due sends, and adds to the results those that are no longer to be sent.
func (s *sender) read(f *flow, limit int) (*window, error) {
	var stored triage.Flow
	var due []triage.Send
	if err := s.Query(func(ctx context.Context) (err error) {
		stored, due, err = s.worker.store.DueSends(ctx, s.Lease, f.ID, f.cursor, min(limit, maxWindow))
		return err
	}); err != nil {
		return nil, err
	}
	w := &window{flow: f, full: len(due) >= min(limit, maxWindow), checkedAt: time.Now(), memory: s.memory}
	if w.full {
		f.want = min(4*limit, maxWindow)
	}
	if !f.update(stored, s.worker.settings.Load().rules) && s.target != nil {
		return nil, errNotOurs
	}
	if f.Replay != nil && f.Replay.State == triage.Paused {
		due = nil
	}
	blamed := f.Flow
	blamed.Problem, blamed.Withdrawn = cmp.Or(s.Problem, f.Problem), f.Withdrawn && s.target != nil
	w.sends = slices.DeleteFunc(due, func(send triage.Send) bool {
		result, dismissed := send.Dismissal(&blamed)
		if dismissed {
			s.keep(f, []triage.Result{result})
			f.rewoundAt = time.Time{} // which records it before the next read
		}
		return dismissed
	})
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
		w.flow.want, w.full = 2*len(w.sends), true
	}
}

// cut shortens a window to what may go at once.
//
// A message that the broker refuses closes the channel, and the confirms of
// those before it are lost. So one that may be refused goes alone: one that has
// been before, or that is larger than any which the broker has accepted.
func (s *sender) cut(w *window) {
	s.cutToSize(w)
	if n := int(max(min(w.flow.Rate*pace.Tick.Seconds(), maxWindow), 1)); w.flow.Rate > 0 && n < maxWindow {
		w.sends, w.flow.want, w.full = w.sends[:min(n, len(w.sends))], n, false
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
		if r := w.flow.Replay; r != nil && r.IsEdit {
			w.messages, err = s.worker.store.EditedMessage(ctx, s.Lease, r.ID, ids[0])
		} else {
			w.messages, err = s.worker.store.Messages(ctx, s.Lease, ids)
		}
		return err
	})
	w.checkedAt = time.Now()
	return err
}
