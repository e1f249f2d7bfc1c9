package consumer

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"coroner/internal/broker"
	"coroner/triage"
)

// drainer keeps one DLQ drained for as long as the service runs.
type drainer struct {
	service  *Service
	dlq      triage.DLQ
	log      *slog.Logger
	metrics  *dlqMetrics
	reporter *reporter
	updates  chan triage.DLQStatus // holds the latest

	mu      sync.Mutex
	epoch   int64              // of the latest subscription
	stopSub context.CancelFunc // asks that subscription to finish
}

// storeError marks a failure of the database, as opposed to the broker.
type storeError struct{ error }

func newDrainer(service *Service, dlq triage.DLQ, log *slog.Logger) *drainer {
	log = log.With("source", dlq.Source, "dlq", dlq.Queue)
	metrics := service.metrics.forDLQ(dlq)
	return &drainer{
		service:  service,
		dlq:      dlq,
		log:      log,
		metrics:  metrics,
		reporter: newReporter(dlq, log, metrics),
		updates:  make(chan triage.DLQStatus, 1),
		stopSub:  func() {},
	}
}

// update passes on what the store says of the DLQ. Only one goroutine calls it.
func (d *drainer) update(status triage.DLQStatus) {
	d.mu.Lock()
	if status.Paused || status.Epoch > d.epoch || d.isAnothers(status) {
		d.stopSub()
	}
	d.mu.Unlock()
	select {
	case <-d.updates:
	default:
	}
	d.updates <- status
}

func (d *drainer) isAnothers(status triage.DLQStatus) bool {
	return status.Holder.Token != "" && status.Holder != d.service.replica
}

// run starts nothing new once ctx ends, and abandons what it has in hand when finishing does.
func (d *drainer) run(ctx, finishing context.Context) {
	delays := newBackOff()
	for {
		status, ok := d.awaitTurn(ctx)
		if !ok {
			return
		}
		started := time.Now()
		err := d.drain(ctx, finishing, status)
		if err == nil || ctx.Err() != nil {
			continue
		}
		d.reportFailure(ctx, status, err)
		if time.Since(started) > time.Minute {
			delays.Reset()
		}
		select {
		case <-time.After(delays.NextBackOff()):
		case <-ctx.Done():
		}
	}
}

// awaitTurn returns when the DLQ is free to take, or false when ctx ends. While
// the database is down there are no updates, so the broker is left alone.
func (d *drainer) awaitTurn(ctx context.Context) (triage.DLQStatus, bool) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case status := <-d.updates:
			switch {
			case status.Held != "":
				d.reporter.set(Held, status.Held)
			case status.Paused:
				d.reporter.set(Paused, "")
			case d.isAnothers(status):
				d.reporter.set(Standby, "")
			default:
				return status, true
			}
		}
	}
	return triage.DLQStatus{}, false
}

func (d *drainer) reportFailure(ctx context.Context, status triage.DLQStatus, err error) {
	kind := Failing
	if errors.As(err, new(storeError)) {
		kind = Stalled
	} else if errors.Is(err, broker.ErrUnreachable) {
		kind = Unreachable
	}
	d.reporter.set(kind, err.Error())

	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	_ = d.service.store.ReportProblem(ctx, status.ID, max(status.Epoch, d.epoch), err.Error()) // the log has it
}

// drain runs one connection. A nil error means that the DLQ was given up on
// purpose, or was not free after all.
func (d *drainer) drain(ctx, finishing context.Context, status triage.DLQStatus) error {
	inbox := newInbox(d.dlq, d.service.memory)
	defer inbox.close()
	conn, err := broker.Dial(ctx, d.service.source.Endpoint, d.service.connectionName(d.dlq), inbox)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(finishing, func() { conn.Close() })()
	depth, err := conn.Depth(d.dlq.Queue)
	if err != nil || ctx.Err() != nil {
		return err
	}

	subscribing, cancel := context.WithTimeout(finishing, storeTimeout)
	defer cancel()
	sub, taken, err := d.service.store.Subscribe(subscribing, d.service.replica, status, depth == broker.Depth{})
	if err != nil {
		return storeError{err}
	}
	if !taken {
		return nil
	}
	stop := d.begin(ctx, sub)
	defer d.end()
	if hold := uncleanHold(sub, d.service.source.DeliveryLimit); hold != "" {
		d.unsubscribe(finishing, sub, triage.Ending{Clean: true, Hold: hold})
		return nil
	}

	s := &subscription{Subscription: sub, drainer: d, conn: conn, inbox: inbox, suspects: newSuspects(sub, depth)}
	ending, err := s.run(finishing, stop)
	d.unsubscribe(finishing, sub, ending)
	return err
}

// begin returns a channel that is closed when the subscription should finish.
func (d *drainer) begin(ctx context.Context, sub triage.Subscription) <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	ctx, d.stopSub = context.WithCancel(ctx)
	d.epoch = sub.Epoch
	return ctx.Done()
}

func (d *drainer) end() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stopSub()
}

// unsubscribe keeps trying, since a clean end that goes unrecorded counts towards a hold.
func (d *drainer) unsubscribe(ctx context.Context, sub triage.Subscription, ending triage.Ending) {
	_, _ = retryStore(ctx, d.reporter, func() (struct{}, error) {
		ctx, cancel := context.WithTimeout(ctx, storeTimeout)
		defer cancel()
		return struct{}{}, d.service.store.Unsubscribe(ctx, sub, ending)
	})
}

func newBackOff() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval: 100 * time.Millisecond, MaxInterval: 3 * time.Second, Multiplier: 2, RandomizationFactor: 0.3,
	}
}

// retryStore calls the store until it succeeds or ctx ends.
func retryStore[T any](ctx context.Context, reporter *reporter, call func() (T, error)) (T, error) {
	return backoff.Retry(ctx, call, backoff.WithBackOff(newBackOff()), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) { reporter.set(Stalled, err.Error()) }))
}
