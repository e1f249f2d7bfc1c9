package republish

import (
	"time"

	"coroner/internal/pace"
	"coroner/triage"
)

const firstWindow = 16

// flow is how one of a lane's flows stands in this turn.
type flow struct {
	triage.Flow
	triage.Pace
	isRead   bool // so that SentAt, Sent, Problem and the canary are known, and from then on ours
	recorded bool // the store has them as they are

	trial     trial
	due       bool
	notBefore time.Time
	heldSince time.Time // when it was first found without room, or zero
	want      int       // how many sends to read

	// Reading goes on after the last send that went, to skip the finished ones. Sends
	// become due out of order, so it goes back to the first now and then.
	cursor    triage.Send
	rewoundAt time.Time
}

// update takes what the store says, and the rate and depth of the route as it is now.
// It reports false if only another replica has that route.
func (f *flow) update(stored triage.Flow, rules *triage.Rules) bool {
	if f.isRead {
		stored.SentAt, stored.Sent, stored.Problem = f.SentAt, f.Sent, f.Problem
		if stored.Replay != nil {
			stored.Replay.Canary, stored.Replay.Sent = f.Replay.Canary, f.Replay.Sent
		}
	}
	if f.Flow, f.isRead = stored, true; f.Replay != nil {
		f.Pace = f.Replay.Pace
		return true
	}
	route := rules.Route(f.Route)
	if route == nil || route.Republish == nil {
		return f.Withdrawn
	}
	f.Pace, f.Withdrawn = route.Republish.Pace, false
	return true
}

// allowedAt is when the rate lets the next window go.
func (f *flow) allowedAt() time.Time { return f.SentAt.Add(pace.Cost(f.Sent, f.Rate)) }

// noteSent starts the wait after a window. It makes up a little lost time, so that overhead does not erode the rate.
func (f *flow) noteSent(n int) {
	at := f.allowedAt()
	if earliest := time.Now().Add(-pace.Tick); at.Before(earliest) {
		at = earliest
	}
	f.SentAt, f.Sent, f.recorded = at, n, false
}

// wait leaves the flow alone for d, or until what was read of it may be out of date.
func (f *flow) wait(d time.Duration) { f.notBefore = time.Now().Add(min(d, freshFor)) }

// nextFlow returns the due flow that has waited longest, or nil.
func (s *sender) nextFlow() (next *flow) {
	for _, id := range s.TakeFlows() {
		if s.flows[id] == nil {
			s.flows[id] = &flow{Flow: triage.Flow{ID: id}, recorded: true, want: firstWindow}
		}
		s.flows[id].due = true
	}
	for _, f := range s.flows {
		if f.due && (next == nil || f.notBefore.Before(next.notBefore)) {
			next = f
		}
	}
	return next
}

func (s *sender) setProblem(f *flow, problem string) {
	if problem == f.Problem {
		return
	}
	if f.Problem, f.recorded = problem, false; problem != "" && problem != s.logged && f.Replay == nil {
		s.logged = problem
		s.Log.Warn("re-publishing has to wait", "route", f.Route, "problem", problem)
	}
}
