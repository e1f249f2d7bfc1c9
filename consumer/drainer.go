package consumer

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"coroner/internal/broker"
	"coroner/internal/outage"
	"coroner/triage"
)

// drainer keeps one DLQ drained for as long as the service runs.
type drainer struct {
	service  *Service
	source   atomic.Pointer[source] // nil while the DLQ is not configured
	dlq      triage.DLQ
	log      *slog.Logger
	metrics  *dlqMetrics
	reporter *reporter
	updates  chan triage.DLQStatus // holds the latest
	asked    chan time.Time        // a canary's question, until a subscription takes it

	mu      sync.Mutex
	epoch   int64              // of the latest subscription
	dialled broker.Endpoint    // by that subscription
	stopSub context.CancelFunc // asks that subscription to finish
}

// storeError marks a failure of the database, as opposed to the broker.
type storeError struct{ error }

func newDrainer(service *Service, dlq triage.DLQ) *drainer {
	log := service.Log.With("source", dlq.Source, "dlq", dlq.Queue)
	return &drainer{
		service:  service,
		dlq:      dlq,
		log:      log,
		metrics:  service.metrics.forDLQ(dlq),
		reporter: newReporter(dlq, log),
		updates:  make(chan triage.DLQStatus, 1),
		asked:    make(chan time.Time, 1),
		stopSub:  func() {},
	}
}

// update passes on what the store says of the DLQ. Only one goroutine calls it.
func (d *drainer) update(status triage.DLQStatus) {
	d.mu.Lock()
	source := d.source.Load()
	if source == nil || !source.Endpoint.Equal(d.dialled) || status.Paused || status.Epoch > d.epoch || d.isAnothers(status) {
		d.stopSub()
	}
	d.mu.Unlock()
	select {
	case <-d.updates:
	default:
	}
	d.updates <- status
	if !status.AskedAt.IsZero() && len(d.asked) == 0 {
		d.asked <- status.AskedAt
	}
}

func (d *drainer) isAnothers(status triage.DLQStatus) bool {
	return status.Holder.Token != "" && status.Holder != d.service.Replica
}

// run starts nothing new once ctx ends, and abandons what it has in hand when finishing does.
func (d *drainer) run(ctx, finishing context.Context) {
	delays := outage.NewBackOff()
	for {
		status, source := d.awaitTurn(ctx)
		if source == nil {
			return
		}
		started := time.Now()
		err := d.drain(ctx, finishing, source, status)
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

// awaitTurn returns when the DLQ is free to take, or no source when ctx ends. While
// the database is down there are no updates, so the broker is left alone.
func (d *drainer) awaitTurn(ctx context.Context) (triage.DLQStatus, *source) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case status := <-d.updates:
			switch source := d.source.Load(); {
			case source == nil:
				d.reporter.forget()
			case status.Held != "":
				d.reporter.set(Held, status.Held)
			case status.Paused:
				d.reporter.set(Paused, "")
			case d.isAnothers(status):
				d.reporter.set(Standby, "")
			default:
				return status, source
			}
		}
	}
	return triage.DLQStatus{}, nil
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
	_ = d.service.Store.ReportProblem(ctx, status.ID, max(status.Epoch, d.epoch), err.Error()) // the log has it
}

// drain runs one connection. A nil error means that the DLQ was given up on
// purpose, or was not free after all.
func (d *drainer) drain(ctx, finishing context.Context, source *source, status triage.DLQStatus) error {
	inbox := newInbox(d.dlq, d.service.memory, &d.service.rules)
	defer inbox.close()
	conn, err := broker.Dial(ctx, source.Endpoint, d.service.connectionName(d.dlq), inbox)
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
	sub, taken, err := d.service.Store.Subscribe(subscribing, d.service.Replica, status, depth == broker.Depth{})
	if err != nil {
		return storeError{err}
	}
	if !taken {
		return nil
	}
	stop := d.begin(ctx, sub, source.Endpoint)
	defer d.end()
	if hold := uncleanHold(sub, source.limitOf(d.dlq.Queue)); hold != "" {
		d.unsubscribe(finishing, sub, triage.Ending{Clean: true, Hold: hold})
		return nil
	}

	s := &subscription{Subscription: sub, drainer: d, conn: conn, endpoint: source.Endpoint, stop: stop, inbox: inbox, suspects: newSuspects(sub, depth)}
	ending, err := s.run(finishing)
	d.unsubscribe(finishing, sub, ending)
	return err
}

// begin returns a channel that is closed when the subscription should finish.
func (d *drainer) begin(ctx context.Context, sub triage.Subscription, endpoint broker.Endpoint) <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	ctx, d.stopSub = context.WithCancel(ctx)
	d.epoch, d.dialled = sub.Epoch, endpoint
	return ctx.Done()
}

func (d *drainer) end() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stopSub()
}

// unsubscribe keeps trying, since a clean end that goes unrecorded counts towards a hold.
func (d *drainer) unsubscribe(ctx context.Context, sub triage.Subscription, ending triage.Ending) {
	_ = outage.Retry(ctx, d.reporter.stall, func() error {
		ctx, cancel := context.WithTimeout(ctx, storeTimeout)
		defer cancel()
		return d.service.Store.Unsubscribe(ctx, sub, ending)
	})
}
