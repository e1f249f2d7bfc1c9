package republish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"coroner/internal/broker"
	"coroner/internal/pace"
	"coroner/internal/work"
	"coroner/triage"
)

const (
	firstWindow = 16

	// freshFor is how long what was read may be acted on. It is well inside a lease.
	freshFor = time.Second
	// A target without room is looked at again after a wait that doubles between these.
	minRoomWait = time.Millisecond
	maxRoomWait = 250 * time.Millisecond
	// A shorter wait is part of sending, and is not reported.
	reportWaitAfter = time.Second
	nackRest        = time.Second
)

// sender works one turn at a lane.
type sender struct {
	*work.Turn
	worker *Worker
	target *target
	memory *semaphore.Weighted
	pacer  pace.Pacer

	next    *window         // read ahead, or nil
	results []triage.Result // not recorded yet
	news    bool            // the problem has changed since the last record
	want    int             // how many sends to read

	heldSince time.Time // when the target was first seen without room, or zero
}

// errReconnect ends a turn whose connection is gone through no lasting fault.
var errReconnect = errors.New("the connection must be made again")

func (s *sender) run() error {
	defer s.target.close()
	var err error
	for more := true; more && err == nil && !s.Stopping(); {
		if endpoint, found := s.worker.endpoint(s.Lane); !found || !endpoint.Equal(s.target.endpoint) {
			break
		}
		more, err = s.step()
	}
	s.next.release()
	if refusal, ok := errors.AsType[*broker.TargetError](err); ok {
		err = s.failAll(refusal)
	}
	if errors.Is(err, errReconnect) {
		err = nil
	}
	return cmp.Or(s.record(), err)
}

// step sends one window, or waits until it might. It reports false when the turn is over.
func (s *sender) step() (more bool, err error) {
	if owed := s.pacer.Owed(); owed > 0 {
		if owed > pace.Tick {
			err = s.record()
		}
		pace.Sleep(min(owed, freshFor), s.Stop())
		if err != nil || owed > freshFor || s.Stopping() {
			return true, err
		}
	}
	w := s.next
	if s.next = nil; w == nil || w.isStale() {
		w.release()
		if w, err = s.readFirst(); err != nil {
			return false, err
		}
	}
	defer w.release()
	if err := s.target.connect(s.worker.replica); err != nil {
		return false, err
	}
	if len(w.sends) == 0 {
		s.setProblem("")
		if err := s.record(); err != nil {
			return false, err
		}
		return s.AwaitWork(), nil
	}

	s.cut(w)
	for {
		if admitted, err := s.admit(w); !admitted {
			return true, err
		}
		if w.messages != nil {
			return true, s.publish(w)
		}
		// The target may fill while a slow read lasts.
		if err := s.load(w, true); err != nil {
			return false, err
		}
	}
}

// admit cuts the window to what the target has room for. If that is nothing, it waits a little.
func (s *sender) admit(w *window) (bool, error) {
	var depth broker.Depth
	if err := s.await(s.target.start(func() (err error) {
		depth, err = s.target.look()
		return err
	})); err != nil {
		return false, err
	}
	n := 0
	for n < len(w.sends) && depth.Consumers > 0 && depth.Ready+n < w.sends[n].Room(w.hasOverflowed) {
		n++
	}
	if n < len(w.sends) {
		s.want, w.full = n+n/8+1, w.full && n > len(w.sends)/2
	}
	if n > 0 {
		w.sends, s.heldSince = w.sends[:n], time.Time{}
		return !w.isStale() && !s.Stopping(), nil
	}

	w.release()
	if s.heldSince.IsZero() {
		s.heldSince = time.Now()
	}
	held := time.Since(s.heldSince)
	if depth.Consumers == 0 {
		s.setProblem("the queue has no consumer")
	} else if held > reportWaitAfter {
		s.setProblem(noRoom(w.sends[0].Pace, w.hasOverflowed))
	}
	err := s.record()
	pace.Sleep(min(max(held/2, minRoomWait), maxRoomWait), s.Stop())
	return false, err
}

func noRoom(p triage.Pace, hasOverflowed bool) string {
	if p.MaxDepth == 0 && hasOverflowed {
		return "the queue is not empty, and it has a length limit that Coroner does not know; set the route's max_depth below that limit"
	}
	return fmt.Sprintf("the queue has max_depth (%d) messages ready", p.Room(hasOverflowed))
}

// publish sends a loaded window, and leaves its results to be recorded.
func (s *sender) publish(w *window) error {
	s.setProblem("")
	sends, messages, unfit := s.target.prepare(w)
	s.results = append(s.results, unfit...)
	if len(sends) == 0 {
		return nil
	}
	var cost time.Duration
	for _, send := range sends {
		cost += pace.Cost(1, send.Rate)
	}
	s.pacer.Book(cost)

	var results []triage.Result
	done := s.target.start(func() (err error) {
		results, err = s.target.publish(sends, messages)
		return err
	})
	storeErr := s.record()
	if storeErr == nil && w.full {
		storeErr = s.readAhead(w)
	}
	err := s.await(done)
	s.results = append(s.results, results...)
	if s.target.nacked {
		s.next.release()
		s.next, s.want = nil, 1
		s.setProblem(nackedProblem)
		s.pacer.Book(nackRest)
	}
	return cmp.Or(storeErr, err)
}

// callTimeout bounds a call to a broker that gives no reason for being slow.
const callTimeout = time.Minute

// await waits for a call to the broker. During an alarm it waits without limit:
// what was written may yet be delivered, so giving up would make duplicates.
func (s *sender) await(done <-chan error) error {
	for silence := time.Duration(0); ; {
		select {
		case err := <-done:
			return err
		case <-time.After(reportWaitAfter):
		}
		if reason := s.target.publisher.Blocked(); reason != "" {
			s.setProblem("the broker is blocking publishers: " + reason)
			silence = 0
		} else if silence += reportWaitAfter; silence > callTimeout {
			s.target.close()
		}
		_ = s.record() // the next one reports a lost lease
	}
}

func (s *sender) setProblem(problem string) { s.news = s.SetProblem(problem) || s.news }

// record commits the results in hand, however long the database takes to come back.
func (s *sender) record() error {
	if len(s.results) == 0 && !s.news {
		return nil
	}
	err := s.Persist(func(ctx context.Context) error {
		return s.worker.store.RecordSends(ctx, s.Lease, s.results, s.pacer.Owed())
	})
	if err != nil {
		return err
	}
	counts := map[triage.Outcome]float64{}
	for _, result := range s.results {
		counts[result.Outcome]++
	}
	delete(counts, "")
	for outcome, n := range counts {
		s.worker.outcomes.WithLabelValues(s.Source, string(outcome)).Add(n)
	}
	s.results, s.news = s.results[:0], false
	return nil
}

// failAll leaves open the letters that are due, for as long as the refusal is fresh.
func (s *sender) failAll(refusal *broker.TargetError) error {
	s.Log.Error("cannot re-publish; the letters stay open", "problem", refusal)
	s.setProblem("")
	s.want = maxWindow
	for started := time.Now(); time.Since(started) < freshFor; {
		w, err := s.readFirst()
		if err != nil {
			return err
		}
		for _, send := range w.sends {
			s.results = append(s.results, failed(send, refusal))
		}
		if !w.full {
			s.pacer.Book(freshFor) // so that a trickle of letters does not make a connection each
			s.news = true
			break
		}
	}
	return nil
}

func failed(send triage.Send, cause error) triage.Result {
	return triage.Result{SendID: send.SendID, Outcome: triage.Failed, Error: "not re-published: " + cause.Error()}
}
