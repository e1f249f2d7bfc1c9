package republish

import (
	"cmp"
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
	// freshFor is how long a flow goes by what was read of it.
	freshFor = time.Second
	// sendWithin is how soon after its lease was checked that a window must go. It is well inside a lease.
	sendWithin = 5 * time.Second
	// A target without room is looked at again after a wait that doubles between these.
	minRoomWait = time.Millisecond
	maxRoomWait = 250 * time.Millisecond
	// A shorter wait is part of sending, and is not reported.
	reportWaitAfter = time.Second
	// crowdedRest is for a lane that gives way to others while its queue takes nothing.
	crowdedRest = 15 * time.Second
)

// sender works one turn at a lane.
type sender struct {
	*work.Turn
	worker *Worker
	target *target
	memory *semaphore.Weighted
	flows  map[int64]*flow

	next    *window         // read ahead, or nil
	results []triage.Result // not recorded yet
	news    bool            // the lane's problem has changed since the last record
	logged  string          // the last problem of a flow that was logged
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
	if f := s.nextFlow(); f != nil && !f.heldSince.IsZero() && s.IsCrowdedOut() {
		s.Rest = crowdedRest
	}
	if refusal, ok := errors.AsType[*broker.TargetError](err); ok {
		s.Log.Error("cannot re-publish; the letters stay open", "problem", refusal)
		s.SetProblem("")
		return s.giveUp(refusal)
	}
	if errors.Is(err, errReconnect) {
		err = nil
	}
	return cmp.Or(s.record(), err)
}

// step sends one window, or waits until it might. It reports false when the turn is over.
func (s *sender) step() (more bool, err error) {
	w, f := s.next, s.nextFlow()
	if s.next = nil; w != nil {
		f = w.flow
	}
	if f == nil || time.Until(f.notBefore) > 0 && w == nil {
		if err := s.record(); err != nil || f == nil {
			return err == nil && s.AwaitWork(), err
		}
		s.Pause(time.Until(f.notBefore))
		return true, nil
	}
	if w == nil {
		if w, err = s.readNext(f); err != nil {
			return false, err
		}
	}
	defer w.release()
	if err := s.target.connect(s.worker.replica); err != nil {
		return false, err
	}
	s.news = s.SetProblem("") || s.news
	if f.wait(0); !f.due && f.Replay == nil {
		s.setProblem(f, "")
	}
	if f.Replay != nil {
		if err := s.steer(w); err != nil {
			return false, err
		}
	}
	if len(w.sends) == 0 || !s.keepRate(f) {
		return true, nil
	}

	s.cut(w)
	for {
		if admitted, err := s.admit(w); !admitted {
			return true, err
		}
		if w.messages != nil {
			return true, s.publish(w)
		}
		// The queue may fill while a slow read lasts.
		if err := s.load(w, true); err != nil {
			return false, err
		}
	}
}

// keepRate waits until the flow may send, or reports false if that is too long to keep others waiting.
func (s *sender) keepRate(f *flow) bool {
	wait := time.Until(f.allowedAt())
	if wait <= pace.Tick {
		return pace.Sleep(wait, s.Stop())
	}
	if f.wait(wait); wait > time.Minute {
		s.setProblem(f, "its rate allows one letter in "+triage.FormatDuration(pace.Cost(1, f.Rate).Round(time.Second)))
	}
	return false
}

// admit cuts the window to what the queue has room for, and reports whether that is anything.
func (s *sender) admit(w *window) (bool, error) {
	depth, err := s.look()
	if err != nil {
		return false, err
	}
	f := w.flow
	free := s.target.room.Free(depth.Ready, f.Pace, f.Capacity)
	if depth.Consumers == 0 {
		free = 0
	}
	if n := len(w.sends); free < n {
		w.sends, f.want, w.full = w.sends[:free], 2*free+1, w.full && free > n/2
	}
	if free > 0 {
		f.heldSince = time.Time{}
		return time.Since(w.checkedAt) < sendWithin && !s.Stopping(), nil
	}

	if f.heldSince.IsZero() {
		f.heldSince = time.Now()
	}
	held := time.Since(f.heldSince)
	if depth.Consumers == 0 {
		s.setProblem(f, "the queue has no consumer")
	} else if held > reportWaitAfter {
		s.setProblem(f, noRoom(f))
	}
	f.wait(min(max(held/2, minRoomWait), maxRoomWait))
	return false, nil
}

func (s *sender) look() (depth broker.Depth, err error) {
	err = s.await(s.target.start(func() (err error) {
		depth, err = s.target.publisher.Look(s.Name)
		return err
	}))
	return depth, err
}

func noRoom(f *flow) string {
	switch {
	case f.MaxLength > 0 && (f.MaxDepth == 0 || f.MaxDepth > f.MaxLength):
		return fmt.Sprintf("the queue is too near its length limit (%d)", f.MaxLength)
	case f.MaxDepth > 0:
		return fmt.Sprintf("the queue has max_depth (%d) messages ready", f.MaxDepth)
	case f.HasOverflowed:
		return "the queue is not empty, and it has a length limit that Coroner does not know; set max_depth below that limit"
	}
	return "the queue's consumers are behind; set max_depth to let more messages wait in it"
}

// publish sends a loaded window, and leaves its results to be recorded.
func (s *sender) publish(w *window) error {
	f := w.flow
	s.setProblem(f, "")
	f.cursor = w.sends[len(w.sends)-1]
	sends, messages, unfit := s.target.prepare(w, &s.worker.settings.Load().rules.Headers)
	s.keep(f, unfit)
	if len(sends) == 0 {
		return nil
	}
	f.noteSent(len(sends))

	var results []triage.Result
	done := s.target.start(func() (err error) {
		results, err = s.target.publish(sends, messages)
		return err
	})
	storeErr := s.record()
	if storeErr == nil && w.full && s.nextFlow() == f {
		storeErr = s.readAhead(f)
	}
	err := s.await(done)
	s.keep(f, results)
	f.wait(time.Until(f.allowedAt()))
	if s.target.nacked {
		s.next.release()
		s.next, f.want = nil, 1
		s.setProblem(f, nackedProblem)
		f.wait(freshFor)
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
			s.news = s.SetProblem("the broker is blocking publishers: "+reason) || s.news
			silence = 0
		} else if silence += reportWaitAfter; silence > callTimeout {
			s.target.close()
		}
		_ = s.record() // the next one reports a lost lease
	}
}
