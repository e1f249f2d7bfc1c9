package triage

import (
	"cmp"
	"fmt"
	"math"
	"time"
)

// State says what a letter needs.
type State string

// The states of a letter.
const (
	Open        State = "open" // needs a person
	Scheduled   State = "scheduled"
	Republished State = "republished"
	Archived    State = "archived"
)

// States lists every State.
var States = []State{Open, Scheduled, Republished, Archived}

// Republish is the handler that sends a letter back.
type Republish struct {
	To          string // the target queue, if it is not the origin
	Delay       time.Duration
	Backoff     float64 // each attempt waits this many times as long as the one before
	MaxDelay    time.Duration
	Jitter      float64 // a wait is longer by up to this fraction
	MaxAttempts int
	// MaxAge is how long after a message's first death it may be sent. Zero means
	// DefaultMaxAge, not counting the handler's own waits.
	MaxAge time.Duration
	Pace
}

// Pace limits the load on a target queue.
type Pace struct {
	Rate     float64 // letters a second; zero is unlimited
	MaxDepth int     // of ready messages; zero means that the queue's limit is not known
}

// DefaultMaxAge keeps a first start from sending an old backlog.
const DefaultMaxAge = time.Hour

// DefaultRepublish is what `republish: {}` means.
var DefaultRepublish = Republish{
	Delay: 10 * time.Second, Backoff: 2, MaxDelay: time.Hour, Jitter: 0.1, MaxAttempts: 3, Pace: Pace{Rate: 100},
}

// Wait returns how long a letter with this attempt waits, before jitter.
func (r *Republish) Wait(attempt int) time.Duration {
	if r.Delay == 0 {
		return 0
	}
	return time.Duration(min(float64(r.Delay)*math.Pow(r.Backoff, float64(attempt)), float64(max(r.MaxDelay, r.Delay))))
}

// deadline is the last moment at which a letter with this attempt may be sent.
func (r *Republish) deadline(firstDied time.Time, attempt int) time.Time {
	deadline := firstDied.Add(cmp.Or(r.MaxAge, DefaultMaxAge))
	for i := 0; r.MaxAge == 0 && i <= attempt; i++ {
		deadline = deadline.Add(r.jittered(r.Wait(i), 1))
	}
	return deadline
}

func (r *Republish) jittered(wait time.Duration, chance float64) time.Duration {
	return wait + time.Duration(float64(wait)*r.Jitter*chance)
}

// Disposition is what becomes of a letter as it is stored.
type Disposition struct {
	State    State
	Why      string    // it is not scheduled although its route re-publishes
	Schedule *Schedule // set if it is scheduled
}

// Schedule says where and when a letter is to be sent.
type Schedule struct {
	Target    string
	DueAt     time.Time
	ExpiresAt time.Time
	FirstDied time.Time
}

// The dispositions of a letter whose cause another letter has been scheduled for.
var (
	SameDeath = Disposition{State: Archived, Why: "not re-published: the same death reached another DLQ, and is re-published from there"}
	SameSend  = Disposition{State: Open, Why: "not re-published: another copy from the same re-publish was scheduled already"}
)

// Dispose decides for a routed letter that is received now. chance, from 0 to 1, sets the jitter.
func (l *Letter) Dispose(now time.Time, chance float64) Disposition {
	switch {
	case l.ReplayID != 0:
		return Disposition{State: Open, Why: fmt.Sprintf("it died again after replay %d", l.ReplayID)}
	case l.Route != nil && l.Route.Archive != nil:
		return Disposition{State: Archived}
	case l.Route == nil || l.Route.Republish == nil:
		return Disposition{State: Open}
	}
	r := l.Route.Republish
	open := func(why string) Disposition { return Disposition{State: Open, Why: "not re-published: " + why} }
	switch {
	case l.Attempt >= r.MaxAttempts:
		return open(fmt.Sprintf("it died again after max_attempts (%d)", r.MaxAttempts))
	case l.Superseded:
		return open("the queue dropped this copy as it nacked it, and took a later one")
	case l.NeedsPerson:
		return open(l.Caveat)
	case l.Looping:
		return open("it is looping")
	case l.Origin == "" && r.To == "":
		return open("its origin is not known")
	}

	firstDied := l.FirstDied
	if firstDied.IsZero() {
		firstDied = l.plausibleDeath(now)
	}
	s := &Schedule{Target: cmp.Or(r.To, l.Origin), FirstDied: firstDied, ExpiresAt: r.deadline(firstDied, l.Attempt)}
	if s.DueAt = now.Add(r.jittered(r.Wait(l.Attempt), chance)); !s.DueAt.Before(s.ExpiresAt) {
		return open(fmt.Sprintf("it would be older than max_age (%s)", FormatDuration(cmp.Or(r.MaxAge, DefaultMaxAge))))
	}
	return Disposition{State: Scheduled, Schedule: s}
}
