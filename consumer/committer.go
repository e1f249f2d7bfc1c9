package consumer

import (
	"context"
	"maps"
	"sync"
	"time"

	"coroner/triage"
)

const (
	// With two at once, one slow transaction does not stop the other DLQs.
	maxTransactions = 2

	// A DLQ is busy for busyPeriod after it asks for a commit.
	busyPeriod     = 500 * time.Millisecond
	waitPerBusyDLQ = 250 * time.Microsecond
	maxGatherWait  = 10 * time.Millisecond

	// A commit may take saveTimeout, and a further second for each MiB.
	saveTimeout = 10 * time.Second
)

// committer joins the batches that are waiting into one transaction, so that
// many small DLQs cost little more than one large one.
type committer struct {
	store    Store
	metrics  *metrics
	requests chan commitRequest
	lastSeen map[int32]time.Time // by DLQ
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
	return &committer{store: store, metrics: metrics, requests: make(chan commitRequest), lastSeen: map[int32]time.Time{}}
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
	var transactions sync.WaitGroup
	defer transactions.Wait()
	slots := make(chan struct{}, maxTransactions)
	for {
		slots <- struct{}{}
		select {
		case first := <-c.requests:
			requests := c.gather(first)
			transactions.Go(func() {
				c.commit(ctx, requests)
				<-slots
			})
		case <-ctx.Done():
			return
		}
	}
}

func (c *committer) commit(ctx context.Context, requests []commitRequest) {
	size := 0
	batches := make([]*triage.Batch, len(requests))
	for i, request := range requests {
		batches[i], size = request.batch, size+request.batch.Size()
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

// gather returns first and the requests that join it, up to the size of a full
// batch. It waits a little for the other DLQs that are busy, and not at all if there are none.
func (c *committer) gather(first commitRequest) []commitRequest {
	now := time.Now()
	maps.DeleteFunc(c.lastSeen, func(_ int32, at time.Time) bool { return now.Sub(at) > busyPeriod })
	c.lastSeen[first.batch.Subscription.ID] = now
	busy := len(c.lastSeen)
	timeout := time.NewTimer(min(time.Duration(busy)*waitPerBusyDLQ, maxGatherWait))
	defer timeout.Stop()

	requests, letters, size := []commitRequest{first}, len(first.batch.Letters), first.batch.Size()
	for size < batchBytes {
		var next commitRequest
		select {
		case next = <-c.requests:
		default:
			if len(requests) >= busy || letters >= batchLetters {
				return requests
			}
			select {
			case next = <-c.requests:
			case <-timeout.C:
				return requests
			}
		}
		c.lastSeen[next.batch.Subscription.ID] = now
		requests, letters, size = append(requests, next), letters+len(next.batch.Letters), size+next.batch.Size()
	}
	return requests
}
