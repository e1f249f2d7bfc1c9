package republish

import (
	"context"
	"fmt"
	"time"

	"coroner/triage"
)

const (
	canaryPoll = 100 * time.Millisecond
	// unwatchedFor is longer than another replica takes to take over a DLQ.
	unwatchedFor = 15 * time.Second
)

// trial is the wait after a canary's step has been sent. A new turn starts it afresh.
type trial struct {
	begun       bool
	ahead       int // how many ready messages must yet be seen to go
	depth       int // at the last look
	settledFrom time.Time
	deaths      [2]int64 // as they were then
	asked       bool

	unwatchedSince time.Time
}

// steer cuts a replay's window to what may go now, and carries on its canary.
func (s *sender) steer(w *window) error {
	f, r := w.flow, w.flow.Replay
	hold := func(problem string) {
		w.sends, w.full, f.due = nil, false, true
		s.setProblem(f, problem)
		f.wait(canaryPoll)
	}
	switch exhausted := len(w.sends) == 0 && r.Pending == 0; {
	case r.State == triage.Paused:
		f.trial = trial{}
		return nil
	case r.Run != r.Resumes: // something may have been deployed since
		r.Canary, f.trial, f.recorded = triage.NewCanary(r.Sent, r.Resumes), trial{}, false
		hold("")
	case exhausted && (!r.HasCanary || r.State == triage.Cancelled || r.Sent == r.From):
		return s.finish(f)
	case r.HasCanary && r.Alarm(r.Sent, r.RecentDeaths) != "":
		return s.pause(w, r.Alarm(r.Sent, r.RecentDeaths))
	case r.HasCanary && r.Unwatched != "":
		if f.trial.unwatchedSince.IsZero() {
			f.trial.unwatchedSince = time.Now()
		}
		problem := fmt.Sprintf("the DLQ %q is not being drained, so second deaths would not be seen", r.Unwatched)
		if r.IsStopped || time.Since(f.trial.unwatchedSince) > unwatchedFor {
			return s.pause(w, problem)
		}
		s.KeepLane()
		hold(problem)
	case r.HasCanary && (exhausted || r.Left(r.Sent) == 0):
		f.trial.unwatchedSince = time.Time{}
		waitingFor, err := s.try(f)
		hold(waitingFor)
		switch {
		case waitingFor != "" || err != nil:
			return err
		case exhausted && r.Verdict(r.Sent, r.RecentDeaths) != "":
			return s.pause(w, r.Verdict(r.Sent, r.RecentDeaths))
		}
		r.Widen(r.Sent)
		f.trial, f.recorded = trial{}, false
	case len(w.sends) == 0: // some are to be tried again later
		hold(f.Problem)
	case r.HasCanary:
		f.trial = trial{}
		if left := r.Left(r.Sent); left <= int64(len(w.sends)) {
			w.sends, w.full = w.sends[:left], false
		}
	}
	return nil
}

// try returns what the step is waiting for, or "" once it has passed.
func (s *sender) try(f *flow) (waitingFor string, err error) {
	t, r := &f.trial, f.Replay
	step := "the canary's step of " + triage.FormatCount(r.Sent-r.From)
	depth, err := s.look()
	if err != nil {
		return "", err
	}
	// A consumer that has gone gives back what it held.
	if !t.begun || depth.Consumers == 0 && depth.Ready > 0 {
		*t = trial{begun: true, ahead: depth.Ready}
	}
	// The queue may never be empty, but it is first in, first out.
	t.ahead, t.depth = min(t.ahead-max(t.depth-depth.Ready, 0), depth.Ready), depth.Ready
	if t.ahead > 0 {
		return step + " has yet to be consumed", nil
	}
	s.KeepLane() // the next turn would have to start the wait again
	// A consumer that fails slowly is still at work for as long as deaths keep coming.
	if deaths := [2]int64{r.LastDeath, r.RecentDeaths}; t.settledFrom.IsZero() || deaths != t.deaths {
		t.settledFrom, t.deaths, t.asked = time.Now(), deaths, false
	}
	switch {
	case time.Since(t.settledFrom) < r.Settle:
		return step + " is settling for " + triage.FormatDuration(r.Settle), nil
	case !t.asked:
		t.asked = true
		err = s.Persist(func(ctx context.Context) error { return s.worker.store.AskDLQs(ctx, s.Lease, f.ID) })
	case r.CaughtUp:
		return "", nil
	}
	return step + " waits for the DLQ to be drained", err
}

func (s *sender) pause(w *window, why string) error {
	f := w.flow
	w.sends, f.due, f.trial = nil, false, trial{}
	s.Log.Error("a replay has paused itself", "replay", f.Replay.ID, "problem", why)
	return s.Persist(func(ctx context.Context) error {
		return s.worker.store.RaiseAlarm(ctx, s.Lease, f.Flow, s.Name+": "+why)
	})
}

func (s *sender) finish(f *flow) error {
	if err := s.record(); err != nil {
		return err
	}
	delete(s.flows, f.ID)
	return s.Persist(func(ctx context.Context) error { return s.worker.store.FinishFlow(ctx, s.Lease, f.Flow) })
}
