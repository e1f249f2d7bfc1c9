package ops

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"coroner/archive"
	"coroner/consumer"
	"coroner/internal/broker"
	"coroner/internal/scout"
	"coroner/internal/topology"
	"coroner/triage"
)

// Finding is what `serve` would meet at one DLQ.
type Finding struct {
	Status  triage.DLQStatus // blank but for the name if the store does not know it
	Depth   *broker.Depth    // nil if the queue cannot be seen
	Type    string           // classic or quorum; empty if it cannot be consumed
	Refusal error            // why the broker would not let it be consumed
	// Discovered says why discovery takes it, and Left why it is not to be drained.
	Discovered, Left string
}

// Survey says what `serve` would do with each queue of some sources. It takes no message.
type Survey struct {
	Known  []triage.DLQStatus // what the store says of the DLQs
	Claims scout.Claims
	// Recall returns the choices that the store has for a source.
	Recall func(consumer.Source) []archive.Choice
}

// Of fails if the broker cannot be asked. If the management API cannot, it returns
// that error with what `serve` would do meanwhile.
func (s Survey) Of(ctx context.Context, source consumer.Source) ([]Finding, error) {
	if !source.Management.IsSet() {
		return inspect(ctx, source, s.Known)
	}
	var verdicts []scout.Verdict
	b, apiErr := source.Management.Look(ctx, source.Endpoint.Vhost())
	if apiErr == nil {
		verdicts = scout.Choose(source, b.Vhosts[0])
	} else {
		verdicts = scout.Recall(source, s.Recall(source))
	}
	scout.Vet(ctx, source, verdicts, s.Known, func(string) bool { return true })
	verdicts = s.Claims.Settle(source, verdicts)
	taken, err := inspect(ctx, scout.Apply(source, verdicts), s.Known)
	if err != nil {
		return nil, errors.Join(apiErr, err)
	}
	var left []Finding
	for i, v := range verdicts {
		if v.Taken {
			if !v.Named {
				taken[i-len(left)].Discovered = v.Why
			}
			continue
		}
		f := Finding{Status: triage.DLQStatus{DLQ: source.DLQ(v.Queue)}, Left: v.Why}
		if apiErr == nil {
			f.describe(b.Vhosts[0].Queue(v.Queue))
		}
		left = append(left, f)
	}
	return append(taken, left...), apiErr
}

func (f *Finding) describe(q *topology.Queue) {
	if q == nil {
		return
	}
	if f.Type = string(q.Type); q.Load != nil {
		f.Depth = &broker.Depth{Ready: int(q.Load.Ready), Consumers: q.Load.Consumers}
	}
}

// inspect looks at each of a source's queues over AMQP.
func inspect(ctx context.Context, source consumer.Source, known []triage.DLQStatus) ([]Finding, error) {
	findings := make([]Finding, len(source.Queues))
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.SetLimit(8)
	for i, queue := range source.Queues {
		f := &findings[i]
		f.Status.DLQ = source.DLQ(queue)
		if at := slices.IndexFunc(known, func(d triage.DLQStatus) bool { return d.DLQ == f.Status.DLQ }); at >= 0 {
			f.Status = known[at]
		}
		tasks.Go(func() error {
			err := f.inspect(ctx, source.Endpoint)
			if errors.Is(err, broker.ErrRefused) {
				f.Refusal, err = err, nil
			}
			return err
		})
	}
	if err := tasks.Wait(); err != nil {
		return nil, err
	}
	return findings, nil
}

func (f *Finding) inspect(ctx context.Context, endpoint broker.Endpoint) error {
	conn, err := broker.Dial(ctx, endpoint, "coroner serve --dry-run", nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	depth, err := conn.Depth(f.Status.Queue)
	if err != nil {
		return err
	}
	f.Depth = &depth
	f.Type, err = conn.TryConsume(f.Status.Queue)
	return err
}
