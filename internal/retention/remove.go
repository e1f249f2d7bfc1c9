package retention

import (
	"context"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"coroner/archive"
)

const (
	// roundLetters bounds the ids that are in memory, or in one statement.
	roundLetters = 500_000
	batchLetters = 1000
)

// InBatches cancels the deliveries of letters, and then calls change with a few of them at a time,
// atOnce calls together. It returns the sum of what those return, also with an error.
func InBatches(ctx context.Context, store *archive.Store, ids []int64, atOnce int, change func(context.Context, []int64) (int, error)) (int, error) {
	for round := range slices.Chunk(ids, roundLetters) {
		if err := store.DropDeliveries(ctx, round); err != nil {
			return 0, err
		}
	}
	var changed atomic.Int64
	batches, ctx := errgroup.WithContext(ctx)
	batches.SetLimit(atOnce)
	for batch := range slices.Chunk(ids, batchLetters) {
		batches.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			n, err := change(ctx, batch)
			changed.Add(int64(n))
			return err
		})
	}
	err := batches.Wait()
	return int(changed.Load()), err
}
