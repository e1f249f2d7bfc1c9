package webhook

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"coroner/archive"
	"coroner/triage"
)

const (
	// A feeder reads another page when it has no more than one in hand.
	feedPage      = 500
	feedPageBytes = 4 << 20
	// recordWithin bounds how long a result waits for others.
	recordWithin = 200 * time.Millisecond
	// Deliveries become due out of order, so reading goes back to the first this often.
	rewindInterval = time.Second
	// longestFeedRest is short, since it may be one letter that is refused.
	longestFeedRest = 5 * time.Minute
)

// feeder works one turn at a webhook that gets each letter.
type feeder struct {
	poster
	jobs    chan *archive.Delivery
	results chan fed
	halted  atomic.Bool // the senders skip what they have not started

	inHand    map[int64]int // the size of each letter that has been read and not recorded
	bytes     int
	cursor    *archive.Delivery
	rewoundAt time.Time
	failures  int // in a row
}

// fed is what became of a delivery.
type fed struct {
	*archive.Delivery
	skipped bool
	failure *Failure
}

func (f *feeder) run() (err error) {
	f.jobs, f.results, f.inHand = make(chan *archive.Delivery, 2*feedPage), make(chan fed, 2*feedPage), map[int64]int{}
	calls, endCalls := context.WithCancel(f.Calls())
	defer endCalls()
	var senders sync.WaitGroup
	for range f.hook.Concurrency {
		senders.Go(func() { f.send(calls) })
	}
	for more := true; more && err == nil && !f.halted.Load() && f.isCurrent(); {
		more, err = f.step()
	}
	if f.halted.Store(true); errors.Is(err, triage.ErrLeaseLost) {
		endCalls() // what is in hand may have been erased
	}
	close(f.jobs)
	senders.Wait()
	close(f.results)
	var last []fed
	for result := range f.results {
		last = append(last, result)
	}
	return cmp.Or(f.record(last), err)
}

func (f *feeder) send(calls context.Context) {
	for d := range f.jobs {
		result := fed{Delivery: d, skipped: f.halted.Load() || f.Stopping(), failure: unrenderable}
		if !result.skipped {
			if id, payload, err := renderLetter(&d.Letter, "letter.received"); err == nil {
				result.failure = f.client.send(calls, id, payload)
			}
		}
		if d.Content = nil; !result.skipped && result.failure.concernsAll() {
			f.halted.Store(true)
		}
		f.results <- result
	}
}

// step tops up the senders' work and records some results. It reports false when the turn is over.
func (f *feeder) step() (bool, error) {
	if len(f.inHand) <= feedPage && f.bytes <= feedPageBytes {
		fromStart, err := f.read()
		if err != nil {
			return false, err
		}
		if len(f.inHand) == 0 {
			return !fromStart || f.AwaitWork(), nil
		}
	}
	var results []fed
	deadline := time.NewTimer(recordWithin)
	defer deadline.Stop()
	for enough := min((len(f.inHand)+1)/2, feedPage); len(results) < enough || len(f.results) > 0; {
		select {
		case result := <-f.results:
			results = append(results, result)
		case <-deadline.C:
			enough = 0
		}
	}
	return true, f.record(results)
}

func (f *feeder) read() (fromStart bool, err error) {
	var except []int64
	if fromStart = f.cursor == nil || time.Since(f.rewoundAt) > rewindInterval; fromStart {
		f.cursor, f.rewoundAt = nil, time.Now()
		except = slices.Collect(maps.Keys(f.inHand))
	}
	var due []*archive.Delivery
	err = f.Query(func(ctx context.Context) (err error) {
		due, err = f.worker.store.DueDeliveries(ctx, f.Lease, f.cursor, except, feedPage, feedPageBytes, f.hook.IncludeBody)
		return err
	})
	f.cursor = nil
	for _, d := range due {
		f.cursor = &archive.Delivery{DueAt: d.DueAt, Letter: archive.Letter{ID: d.ID}}
		if _, isInHand := f.inHand[d.ID]; isInHand {
			continue
		}
		if f.inHand[d.ID] = 0; f.hook.IncludeBody {
			f.inHand[d.ID], f.bytes = d.BodySize, f.bytes+d.BodySize
		}
		f.jobs <- d
	}
	return fromStart, err
}

// record also checks the lease, so it is called even with no results.
func (f *feeder) record(results []fed) error {
	var done []*archive.Delivery
	var undone []archive.Undelivered
	for _, r := range results {
		f.bytes -= f.inHand[r.ID]
		if delete(f.inHand, r.ID); r.skipped {
			continue
		}
		switch f.count(r.failure); {
		case r.failure == nil:
			done, f.failures, f.Faults = append(done, r.Delivery), 0, 0
			if f.Rest == 0 {
				f.succeed()
			}
		case r.failure.IsAboutPayload(), r.failure.IsRefusal() && r.Tries > 1 && f.Faults == 0 && f.Rest == 0:
			// The second is refused again although others have been taken since.
			undone = append(undone, archive.Undelivered{Delivery: r.Delivery, Error: r.failure.Error()})
		default:
			// One letter that the receiver keeps failing on must not hold up the rest.
			undone = append(undone, archive.Undelivered{Delivery: r.Delivery, Error: r.failure.Error(), Retry: backOff(r.Tries, &Failure{})})
			f.SetProblem(r.failure.Error())
			if f.failures++; f.Rest == 0 && (f.failures >= f.hook.Concurrency || r.failure.concernsAll()) {
				f.rest(r.failure)
				f.Rest = max(min(f.Rest, longestFeedRest), r.failure.RetryAfter)
				f.halted.Store(true)
			}
		}
	}
	tally := f.tally
	f.tally = archive.Tally{}
	return f.Persist(func(ctx context.Context) error {
		return f.worker.store.RecordDeliveries(ctx, f.Lease, done, undone, tally)
	})
}
