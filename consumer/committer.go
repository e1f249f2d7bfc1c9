package consumer

import (
	"context"
	"time"

	"coroner/triage"
)

const (
	// With two workers, one slow transaction does not stop the other DLQs.
	commitWorkers = 2

	// A commit may take saveTimeout, and a further second for each MiB.
	saveTimeout = 10 * time.Second
)

// committer joins the batches that are waiting into one transaction, so that
// many small DLQs cost little more than one large one.
type committer struct {
	store    Store
	metrics  *metrics
	requests chan commitRequest
}

type commitRequest struct {
	batch *triage.Batch
	reply chan<- commitResult
}

type commitResult struct {
	receipt triage.Receipt
	err     error
}

func newCommitter(store Store, metrics *metrics) *committer {
	return &committer{store: store, metrics: metrics, requests: make(chan commitRequest)}
}

// save makes one attempt. After an error the batch may or may not be stored.
func (c *committer) save(ctx context.Context, batch *triage.Batch) (triage.Receipt, error) {
	reply := make(chan commitResult, 1)
	select {
	case c.requests <- commitRequest{batch, reply}:
		result := <-reply
		return result.receipt, result.err
	case <-ctx.Done():
		return triage.Receipt{}, ctx.Err()
	}
}

func (c *committer) run(ctx context.Context) {
	for {
		select {
		case first := <-c.requests:
			c.commit(ctx, first)
		case <-ctx.Done():
			return
		}
	}
}

func (c *committer) commit(ctx context.Context, first commitRequest) {
	requests, size := c.gather(first)
	batches := make([]*triage.Batch, len(requests))
	for i, request := range requests {
		batches[i] = request.batch
	}

	ctx, cancel := context.WithTimeout(ctx, saveTimeout+time.Duration(size>>20)*time.Second)
	defer cancel()
	started := time.Now()
	receipts, err := c.store.Save(ctx, batches)
	if err != nil {
		c.metrics.commitErrors.Inc()
		receipts = make([]triage.Receipt, len(batches))
	} else {
		c.metrics.commitSeconds.Observe(time.Since(started).Seconds())
	}
	for i, request := range requests {
		request.reply <- commitResult{receipts[i], err}
	}
}

// gather adds the requests that are already waiting, up to the size of a full batch.
func (c *committer) gather(first commitRequest) (requests []commitRequest, size int) {
	requests, size = []commitRequest{first}, first.batch.Size()
	for size < batchBytes {
		select {
		case next := <-c.requests:
			requests, size = append(requests, next), size+next.batch.Size()
		default:
			return requests, size
		}
	}
	return requests, size
}
