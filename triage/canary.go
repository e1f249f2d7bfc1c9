package triage

import (
	"fmt"
	"time"
)

const (
	firstStep = 10
	// RecentSends is how many sends, up to the latest that has died, a canary judges by.
	RecentSends = 200
	// DefaultSettle is how long a step waits for deaths once it has been consumed.
	DefaultSettle = 30 * time.Second
	// DefaultReplayRate is in letters a second.
	DefaultReplayRate = 200
)

// ReplayState says how a replay stands. The values are stored.
type ReplayState string

// The states of a replay.
const (
	Running   ReplayState = "running"
	Paused    ReplayState = "paused"
	Finished  ReplayState = "finished"
	Cancelled ReplayState = "cancelled"
)

// Canary is how far a replay may go with one queue. It counts only letters that were sent.
type Canary struct {
	From    int64 // how many had been when the step began
	Step    int64 // its size
	Ignored int64 // how many had been when the canary last started; their deaths no longer count
	Run     int   // how often the replay had been resumed then
}

// NewCanary starts one, or starts it again when so many have been sent.
func NewCanary(sent int64, run int) Canary {
	return Canary{From: sent, Step: firstStep, Ignored: sent, Run: run}
}

// Left returns how many more the step allows.
func (c *Canary) Left(sent int64) int64 { return max(c.From+c.Step-sent, 0) }

// Widen starts the next step.
func (c *Canary) Widen(sent int64) { c.From, c.Step = sent, min(10*c.Step, 1<<40) }

// Alarm returns why the replay must stop, given how many were sent and the deaths among the recent ones, or "".
func (c *Canary) Alarm(sent, deaths int64) string {
	// A step that has only begun is not judged by its first few.
	recent := min(sent-c.Ignored, RecentSends)
	if deaths*5 <= max(recent, firstStep) {
		return ""
	}
	return fmt.Sprintf("%d of the last %d letters that were sent have died again", deaths, max(recent, deaths))
}

// Verdict is Alarm once nothing is left to send, when even a few are all there is to go by.
func (c *Canary) Verdict(sent, deaths int64) string {
	if few := sent - c.Ignored; few < firstStep && deaths*5 > few {
		return fmt.Sprintf("%d of the %s that were sent have died again", deaths, Plural(few, "letter"))
	}
	return c.Alarm(sent, deaths)
}

// Replay is what a sender needs to know of a flow that belongs to a replay.
type Replay struct {
	ID    int64
	State ReplayState
	Pace
	HasCanary bool
	Settle    time.Duration
	IsEdit    bool
	Resumes   int
	Canary

	Sent, Pending int64
	// RecentDeaths is those among the RecentSends up to the LastDeath-th.
	RecentDeaths, LastDeath int64

	// Unwatched names a DLQ that second deaths would reach and that is not being drained.
	Unwatched string
	// IsStopped says that it is paused or held, so that waiting will not help.
	IsStopped bool
	// CaughtUp says that all that those DLQs held when they were last asked is committed.
	CaughtUp bool
}
