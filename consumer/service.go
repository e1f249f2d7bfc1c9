package consumer

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"coroner/triage"
)

// Store is where letters and leases are kept. archive.Store documents each method.
type Store interface {
	Register(ctx context.Context, source, vhost string, queues []string) error
	DLQs(ctx context.Context) ([]triage.DLQStatus, error)
	ReportProblem(ctx context.Context, id int32, epoch int64, problem string) error

	Subscribe(ctx context.Context, replica triage.Replica, dlq triage.DLQStatus, empty bool) (triage.Subscription, bool, error)
	Parents(ctx context.Context, sends []triage.SendID) (map[triage.SendID]triage.Parent, error)
	Save(ctx context.Context, batches []*triage.Batch) ([]triage.Receipt, error)
	ReportDrained(ctx context.Context, sub triage.Subscription, askedAt time.Time) error
	Unsubscribe(ctx context.Context, sub triage.Subscription, end triage.Ending) error
}

const (
	// storeTimeout bounds a call that carries no letters.
	storeTimeout = 5 * time.Second
	// stopGrace is how long letters in hand may take to commit after a stop. With
	// closing down it fits in the 10 s that Docker allows.
	stopGrace = 6 * time.Second
)

// Options is what a service needs for its whole life.
type Options struct {
	Replica  triage.Replica
	Store    Store
	Log      *slog.Logger
	Registry prometheus.Registerer
	// OnScheduled is called after a commit that left work to be done.
	OnScheduled func()
}

// Service drains DLQs. Its methods are safe for concurrent use. Every failure is logged and retried.
type Service struct {
	Options
	metrics   *metrics
	memory    *semaphore.Weighted
	committer *committer
	rules     atomic.Pointer[triage.Rules]

	// Nothing new starts once ctx ends, and what is in hand is abandoned when finishing does.
	ctx, finishing      context.Context
	abandon             context.CancelFunc
	running, committing sync.WaitGroup

	mu      sync.Mutex
	sources []*source
	// drainers keeps those of DLQs that are no longer configured, idle, so that one
	// that comes back cannot overlap with itself.
	drainers map[triage.DLQ]*drainer
}

// Start returns a service that runs until ctx ends. It drains nothing until it is configured and refreshed.
func Start(ctx context.Context, o Options) *Service {
	s := &Service{Options: o, ctx: ctx, memory: semaphore.NewWeighted(memoryBudget), drainers: map[triage.DLQ]*drainer{}}
	s.finishing, s.abandon = context.WithCancel(context.WithoutCancel(ctx))
	s.metrics = newMetrics(o.Registry, s.dlqHealth)
	s.committer = newCommitter(o.Store, s.metrics)
	s.committing.Go(func() { s.committer.run(s.finishing) })
	return s
}

// Configure says what to drain and how to route it. The rules apply at once, and
// the sources from the next Refresh. Only a DLQ that is gone, or whose URL has
// changed, loses its connection. It must not be called after Wait.
func (s *Service) Configure(sources []Source, rules *triage.Rules) {
	s.metrics.prepareRules(rules)
	s.rules.Store(rules)
	s.mu.Lock()
	defer s.mu.Unlock()
	wanted := map[triage.DLQ]*source{}
	s.sources = nil
	for _, given := range sources {
		source := newSource(given)
		s.sources = append(s.sources, source)
		for _, queue := range source.Queues {
			dlq := source.DLQ(queue)
			wanted[dlq] = source
			if s.drainers[dlq] == nil {
				d := newDrainer(s, dlq)
				s.drainers[dlq] = d
				s.running.Go(func() { d.run(s.ctx, s.finishing) })
			}
		}
	}
	for dlq, d := range s.drainers {
		d.source.Store(wanted[dlq])
	}
}

// Wait returns once the service's context has ended, and what it had in hand is committed and acknowledged.
func (s *Service) Wait() {
	<-s.ctx.Done()
	defer time.AfterFunc(stopGrace, s.abandon).Stop()
	s.running.Wait()
	s.abandon()
	s.committing.Wait()
}

// Refresh tells each drainer how its DLQ stands. Call it after each renewal of the replica's leases.
func (s *Service) Refresh(ctx context.Context) error {
	unknown, err := s.distribute(ctx)
	if err != nil || len(unknown) == 0 {
		return err
	}
	for _, source := range unknown {
		if err := s.Store.Register(ctx, source.Name, source.Endpoint.Vhost(), source.Queues); err != nil {
			return err
		}
	}
	_, err = s.distribute(ctx)
	return err
}

// distribute returns the sources that have a DLQ which the store does not know.
func (s *Service) distribute(ctx context.Context) (unknown []*source, err error) {
	statuses, err := s.Store.DLQs(ctx)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	type tally struct{ known, ours, others int }
	tallies := map[*source]tally{}
	for _, status := range statuses {
		d := s.drainers[status.DLQ]
		if d == nil {
			continue
		}
		d.update(status)
		source := d.source.Load()
		t := tallies[source]
		if t.known++; d.isAnothers(status) {
			t.others++
		} else if status.Holder.Token != "" {
			t.ours++
		}
		tallies[source] = t
	}
	for _, source := range s.sources {
		t := tallies[source]
		source.share(t.ours, t.others)
		if t.known < len(source.Queues) {
			unknown = append(unknown, source)
		}
	}
	return unknown, nil
}

func (s *Service) connectionName(dlq triage.DLQ) string {
	return fmt.Sprintf("coroner %s: %s", s.Replica.Name, dlq.Queue)
}
