package work

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"coroner/internal/outage"
	"coroner/triage"
)

const (
	// linger is how long a worker keeps its lane, and its connection, with nothing due.
	linger = 30 * time.Second
	// After a stop, a call to a broker or a webhook may take callGrace to end,
	// and its result storeGrace to be recorded.
	callGrace    = 3 * time.Second
	storeGrace   = 6 * time.Second
	storeTimeout = 10 * time.Second
)

// Turn is a worker's hold on a lane. It is not safe for concurrent use.
type Turn struct {
	triage.Lease
	Log *slog.Logger
	// Rest is how long the lane is to be left alone after this turn.
	Rest time.Duration

	loop       *Loop
	keptAt     atomic.Pointer[time.Time] // or else when it started
	ctx        context.Context           // ends when the worker should finish
	stop       context.CancelFunc
	calls      context.Context
	storing    context.Context
	due        chan struct{}
	waiting    atomic.Bool
	crowdedOut atomic.Bool
	recorded   string // the problem that was last logged

	mu    sync.Mutex
	flows []int64
}

// newTurn returns a turn that stops with process, and a function that frees it.
func newTurn(process context.Context, loop *Loop, lane triage.Lane) (*Turn, func()) {
	t := &Turn{Lease: triage.Lease{Lane: lane}, loop: loop, due: make(chan struct{}, 1)}
	t.KeepLane()
	t.Log = loop.log.With(string(lane.Kind), lane.Name)
	if lane.Source != "" {
		t.Log = t.Log.With("source", lane.Source)
	}
	t.ctx, t.stop = context.WithCancel(process)
	var endCalls, endStoring func()
	t.calls, endCalls = outlast(process, callGrace)
	t.storing, endStoring = outlast(process, storeGrace)
	return t, func() {
		t.stop()
		endCalls()
		endStoring()
	}
}

// outlast returns a context that ends some time after parent.
func outlast(parent context.Context, grace time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	detach := context.AfterFunc(parent, func() { time.AfterFunc(grace, cancel) })
	return ctx, func() {
		detach()
		cancel()
	}
}

// Context ends when the worker should start nothing new.
func (t *Turn) Context() context.Context { return t.ctx }

// Stop is the Done channel of Context.
func (t *Turn) Stop() <-chan struct{} { return t.ctx.Done() }

// Stopping reports whether Context has ended.
func (t *Turn) Stopping() bool { return t.ctx.Err() != nil }

// KeepLane keeps the turn from being stopped for another lane, for a short while.
func (t *Turn) KeepLane() { t.keptAt.Store(new(time.Now())) }

// IsCrowdedOut reports whether the turn was stopped to give another lane one.
func (t *Turn) IsCrowdedOut() bool { return t.crowdedOut.Load() }

// Calls ends when the process can wait no longer for a broker or a webhook.
func (t *Turn) Calls() context.Context { return t.calls }

func (t *Turn) offer(flow int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !slices.Contains(t.flows, flow) {
		t.flows = append(t.flows, flow)
	}
	signal(t.due)
}

// TakeFlows returns the flows that have been found due since the last call.
func (t *Turn) TakeFlows() []int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	flows := t.flows
	t.flows = nil
	return flows
}

// Pause waits for d, or less if work is found due or the turn is over.
func (t *Turn) Pause(d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.due:
	case <-t.Stop():
	}
}

// AwaitWork waits until work may be due. It reports false if the turn is over.
func (t *Turn) AwaitWork() bool {
	select {
	case <-t.due: // from before the worker last looked
	default:
	}
	t.waiting.Store(true)
	defer t.waiting.Store(false)
	t.loop.Poke()
	select {
	case <-t.due:
		return true
	case <-time.After(linger):
	case <-t.Stop():
	}
	return false
}

// SetProblem says what holds the lane up, or with "" that nothing does. It
// reports whether that is news. The store learns of it with the next write.
func (t *Turn) SetProblem(problem string) bool {
	if problem == t.Problem {
		return false
	}
	if t.Problem = problem; problem != "" && problem != t.recorded {
		t.recorded = problem
		t.Log.Warn("due work has to wait", "problem", problem)
	}
	return true
}

// Query makes one bounded call to the store.
func (t *Turn) Query(call func(context.Context) error) error {
	share := t.loop.queries[t.Kind]
	if err := share.Acquire(t.storing, 1); err != nil {
		return err
	}
	defer share.Release(1)
	ctx, cancel := context.WithTimeout(t.storing, storeTimeout)
	defer cancel()
	return call(ctx)
}

// Persist calls the store until it succeeds, the lease is lost or the process can wait no longer.
func (t *Turn) Persist(call func(context.Context) error) error {
	var lost error
	err := outage.Retry(t.storing, t.loop.outage.Report, func() error {
		err := t.Query(call)
		if errors.Is(err, triage.ErrLeaseLost) {
			lost, err = err, nil
		}
		return err
	})
	return errors.Join(err, lost)
}
