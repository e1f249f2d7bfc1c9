// Package work shares out due work among replicas.
//
// Work waits in the database, in lanes. One replica at a time has a lane, under
// a committed lease, and runs a worker for it. What the worker records counts
// only under that lease.
package work

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"coroner/internal/outage"
	"coroner/internal/pace"
	"coroner/triage"
)

// Store is where lanes are kept. archive.Store documents each method.
type Store interface {
	Lanes(ctx context.Context, replica triage.Replica) ([]triage.LaneStatus, error)
	Take(ctx context.Context, replica triage.Replica, lane triage.Lane) (triage.Lease, bool, error)
	Release(ctx context.Context, lease triage.Lease, rest time.Duration) error
}

// Worker carries out one kind of work.
type Worker interface {
	// Accepts reports whether this replica is set up for a lane.
	Accepts(triage.LaneStatus) bool
	// Work returns when the turn is over. After an error the lane rests, and is taken again.
	Work(*Turn) error
}

const (
	// maxTurns bounds the lanes of one kind, and so the connections, that a replica has at once.
	// When more are due, each turn lasts for crowdedTurn.
	maxTurns    = 128
	crowdedTurn = 2 * time.Second

	// lead is how long before its work is due that a lane is taken, so that its connection is ready.
	lead = 500 * time.Millisecond
	// Work from this replica comes with a poke. That from others is found by
	// polling, which is quick while we keep them out of a lane.
	slowPoll  = 200 * time.Millisecond
	quickPoll = 50 * time.Millisecond
	minPoll   = 5 * time.Millisecond

	errorRest = 2 * time.Second
	// queriesAtOnce is for each kind of lane. It leaves connections for draining and for renewing leases.
	queriesAtOnce = 2
)

// Loop runs a worker for each lane that is due and free.
type Loop struct {
	store   Store
	replica triage.Replica
	workers map[triage.LaneKind]Worker
	log     *slog.Logger
	outage  *outage.Log
	pokes   chan struct{}
	running sync.WaitGroup
	queries map[triage.LaneKind]*semaphore.Weighted

	mu    sync.Mutex
	turns map[triage.Lane]*Turn
}

// New prepares a loop.
func New(store Store, replica triage.Replica, workers map[triage.LaneKind]Worker, log *slog.Logger) *Loop {
	queries := map[triage.LaneKind]*semaphore.Weighted{}
	for kind := range workers {
		queries[kind] = semaphore.NewWeighted(queriesAtOnce)
	}
	return &Loop{
		queries: queries, store: store, replica: replica, workers: workers, log: log,
		outage: outage.New(log, "cannot look for due work; retrying", "due work is found again"),
		pokes:  make(chan struct{}, 1), turns: map[triage.Lane]*Turn{},
	}
}

// Poke says that there may be new work.
func (l *Loop) Poke() { signal(l.pokes) }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Run works until ctx ends, and then waits for each worker to record what it has in hand.
func (l *Loop) Run(ctx context.Context) {
	defer l.running.Wait()
	for ctx.Err() == nil {
		started := time.Now()
		bounded, cancel := context.WithTimeout(ctx, storeTimeout)
		lanes, err := l.store.Lanes(bounded, l.replica)
		cancel()
		if ctx.Err() == nil {
			l.outage.Report(err)
		}
		// However slow the query is, it takes no more than a fifth of the time.
		rest := min(max(4*time.Since(started), minPoll), slowPoll)
		next := time.NewTimer(l.assign(ctx, lanes))
		pace.Sleep(rest, ctx.Done())
		select {
		case <-next.C:
		case <-l.pokes:
		case <-ctx.Done():
		}
		next.Stop()
	}
}

// assign starts or wakes the workers whose lanes are due, and returns when to look again.
func (l *Loop) assign(ctx context.Context, lanes []triage.LaneStatus) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	next := slowPoll
	turns := map[triage.LaneKind]int{}
	for lane, turn := range l.turns {
		turns[lane.Kind]++
		if turn.waiting.Load() && lane.Kind == triage.QueueLane {
			next = quickPoll
		}
	}
	for _, status := range lanes {
		worker, turn := l.workers[status.Kind], l.turns[status.Lane]
		switch wait := max(status.DueIn-lead, status.RestFor); {
		case turn != nil && status.DueIn > 0:
			next = min(next, status.DueIn)
		case worker == nil || !worker.Accepts(status):
		case turn != nil:
			turn.offer(status.Flow)
		case status.Taken:
		case wait > 0:
			next = min(next, wait)
		case turns[status.Kind] >= maxTurns:
			l.endOldestTurn(status.Kind)
		default:
			turns[status.Kind]++
			l.start(ctx, worker, status.Lane).offer(status.Flow)
		}
	}
	return next
}

func (l *Loop) endOldestTurn(kind triage.LaneKind) {
	for lane, turn := range l.turns {
		if lane.Kind == kind && !turn.Stopping() && (turn.waiting.Load() || time.Since(*turn.keptAt.Load()) > crowdedTurn) {
			turn.crowdedOut.Store(true)
			turn.stop()
			return
		}
	}
}

func (l *Loop) start(ctx context.Context, worker Worker, lane triage.Lane) *Turn {
	turn, done := newTurn(ctx, l, lane)
	l.turns[lane] = turn
	l.running.Go(func() {
		defer done()
		l.work(worker, turn)
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.turns, lane)
		l.Poke()
	})
	return turn
}

func (l *Loop) work(worker Worker, turn *Turn) {
	var taken bool
	err := turn.Query(func(ctx context.Context) (err error) {
		turn.Lease, taken, err = l.store.Take(ctx, l.replica, turn.Lane)
		return err
	})
	if err != nil {
		l.outage.Report(err)
	}
	if !taken {
		pace.Sleep(slowPoll, turn.Stop())
		return
	}
	turn.recorded = turn.Problem
	err = worker.Work(turn)
	if errors.Is(err, triage.ErrLeaseLost) || err != nil && turn.Stopping() {
		err = nil
	}
	if err != nil {
		turn.SetProblem(err.Error())
		turn.Rest = max(turn.Rest, errorRest)
	}
	// Otherwise the lease ends with the replica's.
	_ = turn.Persist(func(ctx context.Context) error { return l.store.Release(ctx, turn.Lease, turn.Rest) })
}
