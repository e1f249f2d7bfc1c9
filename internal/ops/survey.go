package ops

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"coroner/consumer"
	"coroner/internal/broker"
	"coroner/triage"
)

// Finding is what `serve` would meet at one DLQ.
type Finding struct {
	Status  triage.DLQStatus // blank but for the name if the store does not know it
	Depth   *broker.Depth    // nil if the queue cannot be seen
	Type    string           // classic or quorum; empty if it cannot be consumed
	Refusal error            // why the broker would not let it be consumed
}

// Survey looks at each of a source's DLQs and takes no message. known is what
// the store says of them. It fails only if the broker cannot be asked.
func Survey(ctx context.Context, source consumer.Source, known []triage.DLQStatus) ([]Finding, error) {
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
	return findings, tasks.Wait()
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
