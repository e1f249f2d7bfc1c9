package consumer

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"coroner/internal/broker"
	"coroner/internal/outage"
	"coroner/triage"
)

// Store is where letters and leases are kept. archive.Store documents each method.
type Store interface {
	Join(ctx context.Context, replica triage.Replica) error
	Renew(ctx context.Context, replica triage.Replica, ttl time.Duration) error
	Leave(ctx context.Context, replica triage.Replica) error

	Register(ctx context.Context, source, vhost string, queues []string) error
	DLQs(ctx context.Context) ([]triage.DLQStatus, error)
	ReportProblem(ctx context.Context, id int32, epoch int64, problem string) error

	Subscribe(ctx context.Context, replica triage.Replica, dlq triage.DLQStatus, empty bool) (triage.Subscription, bool, error)
	Save(ctx context.Context, batches []*triage.Batch) ([]triage.Receipt, error)
	Unsubscribe(ctx context.Context, sub triage.Subscription, end triage.Ending) error
}

// Source is one broker and vhost, with the DLQs to drain from it.
type Source struct {
	Name     string
	Endpoint broker.Endpoint
	Queues   []string
	// DeliveryLimit is the lowest delivery limit that any of the queues has.
	DeliveryLimit int
}

// DLQ names one of the source's queues.
func (s Source) DLQ(queue string) triage.DLQ {
	return triage.DLQ{Source: s.Name, Vhost: s.Endpoint.Vhost(), Queue: queue}
}

const (
	// A standby takes over at most leaseTTL + renewInterval after the last renewal.
	leaseTTL      = 10 * time.Second
	renewInterval = time.Second

	// storeTimeout bounds a call that carries no letters.
	storeTimeout = 5 * time.Second
	// stopGrace is how long letters in hand may take to commit after a stop. With
	// closing down it fits in the 10 s that Docker allows.
	stopGrace = 6 * time.Second
)

// Service drains the DLQs of one source.
type Service struct {
	source    Source
	replica   triage.Replica
	store     Store
	metrics   *metrics
	memory    *semaphore.Weighted
	committer *committer
	leases    *outage.Log
	drainers  map[triage.DLQ]*drainer
	joined    bool
}

// New prepares a service and registers its metrics.
func New(source Source, replica triage.Replica, store Store, log *slog.Logger, registry prometheus.Registerer) *Service {
	s := &Service{
		source:   source,
		replica:  replica,
		store:    store,
		metrics:  newMetrics(registry),
		memory:   semaphore.NewWeighted(memoryBudget),
		leases:   outage.New(log, "cannot renew leases; retrying", "leases are renewed again"),
		drainers: map[triage.DLQ]*drainer{},
	}
	s.committer = newCommitter(store, s.metrics)
	for _, queue := range source.Queues {
		dlq := source.DLQ(queue)
		s.drainers[dlq] = newDrainer(s, dlq, log)
	}
	return s
}

// Run drains until ctx ends, and then commits and acknowledges what it has in
// hand. Every failure is logged and retried.
func (s *Service) Run(ctx context.Context) {
	finishing, abandon := context.WithCancel(context.WithoutCancel(ctx))
	var drainers, committers sync.WaitGroup
	committers.Go(func() { s.committer.run(finishing) })
	for _, d := range s.drainers {
		drainers.Go(func() { d.run(ctx, finishing) })
	}

	ticker := time.NewTicker(renewInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		if err := s.renew(ctx); ctx.Err() == nil {
			s.leases.Report(err)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}

	defer time.AfterFunc(stopGrace, abandon).Stop()
	drainers.Wait()
	abandon()
	committers.Wait()

	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = s.store.Leave(leaving, s.replica) // otherwise the leases expire
}

// renew extends this replica's leases and tells each drainer how its DLQ stands.
func (s *Service) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if !s.joined {
		if err := s.store.Join(ctx, s.replica); err != nil {
			return err
		}
		s.joined = true
	}
	if err := s.store.Renew(ctx, s.replica, leaseTTL); err != nil {
		return err
	}
	if complete, err := s.distribute(ctx); complete || err != nil {
		return err
	}
	if err := s.store.Register(ctx, s.source.Name, s.source.Endpoint.Vhost(), s.source.Queues); err != nil {
		return err
	}
	_, err := s.distribute(ctx)
	return err
}

// distribute reports whether the store knew every DLQ.
func (s *Service) distribute(ctx context.Context) (bool, error) {
	statuses, err := s.store.DLQs(ctx)
	known := 0
	for _, status := range statuses {
		if d, ours := s.drainers[status.DLQ]; ours {
			d.update(status)
			known++
		}
	}
	return known == len(s.drainers), err
}

func (s *Service) connectionName(dlq triage.DLQ) string {
	return fmt.Sprintf("coroner %s: %s", s.replica.Name, dlq.Queue)
}
