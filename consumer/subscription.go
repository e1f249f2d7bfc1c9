package consumer

import (
	"cmp"
	"context"
	"errors"

	"coroner/internal/broker"
	"coroner/internal/outage"
	"coroner/triage"
)

var errFenced = errors.New("another replica has taken over")

// subscription moves letters from one connection to the store, under one epoch.
type subscription struct {
	triage.Subscription
	drainer  *drainer
	conn     *broker.Conn
	endpoint broker.Endpoint
	stop     <-chan struct{} // closed when it should finish
	inbox    *inbox
	suspects suspects

	window    int
	batches   int64
	committed int // every delivery up to this tag is stored
	acked     int
	// dropped says why a batch was given up. No later one may be committed,
	// since acknowledging it would acknowledge that one too.
	dropped error
}

// run drains until stop is closed or something fails, and closes the connection.
// Ending ctx abandons the letters in hand.
func (s *subscription) run(ctx context.Context) (triage.Ending, error) {
	p := &pump{subscription: s}
	err := p.run(ctx, s.stop)
	// Commit what has arrived even if the connection is gone: the broker may no longer have it.
	for s.dropped == nil && s.inbox.waiting() > 0 {
		s.commit(ctx)
	}
	err = cmp.Or(s.dropped, err)
	ackErr := s.ack()
	closeErr := s.conn.Close()

	ending := triage.Ending{
		Clean: errors.Join(err, ackErr, closeErr) == nil || !p.consuming && errors.Is(err, broker.ErrRefused),
		Fault: errors.Is(err, broker.ErrFault),
	}
	if ending.Fault && s.committed == 0 && s.Faults+1 >= maxFaults {
		ending.Hold = faultHold(s.DLQ)
	}
	switch {
	case errors.Is(err, errFenced):
		s.drainer.log.Warn("another replica has taken over; what was in hand goes back to the DLQ")
		return ending, nil
	case ctx.Err() != nil:
		s.drainer.log.Warn("stopped without finishing; what was not acknowledged stays in the DLQ")
	}
	return ending, err
}

// commit saves the next batch, and returns the window to go on with.
func (s *subscription) commit(ctx context.Context) (window int) {
	letters := s.inbox.take()
	if len(letters) == 0 {
		return s.window
	}
	source := s.drainer.source.Load()
	source.throttle(len(letters), s.stop)
	size := s.save(ctx, letters)
	if s.dropped != nil {
		return s.window
	}
	if s.Faults > 0 && s.suspects.remain {
		return 1 // the broker may crash on one of them, and would return the others with it
	}
	return min(nextWindow(s.window, growth(s.Subscription), s.received()-s.acked, size/len(letters)), source.widestWindow())
}

// save stores letters, however long the database takes to come back, and
// returns their size. If it cannot, it sets dropped.
func (s *subscription) save(ctx context.Context, letters []*triage.Letter) (size int) {
	s.batches++
	suspects := s.suspects.after(s.committed, letters)
	service, source := s.drainer.service, s.drainer.source.Load()
	batch := &triage.Batch{
		Subscription: s.Subscription, Number: s.batches, Letters: letters, Cleared: !suspects.remain,
		HasSiblings: source == nil || len(source.Queues) > 1,
	}
	var receipt triage.Receipt
	err := s.adoptAndRoute(ctx, letters)
	if err == nil {
		err = outage.Retry(ctx, s.drainer.reporter.stall, func() (err error) {
			receipt, err = service.committer.save(ctx, batch)
			return err
		})
	}
	s.inbox.release(letters)
	if receipt.Fenced {
		err = errFenced
	}
	if err != nil {
		s.dropped = err
		return 0
	}
	if receipt.Scheduled {
		service.OnScheduled()
	}
	s.committed += len(letters)
	s.suspects = suspects
	s.drainer.metrics.count(letters, receipt)
	s.drainer.reporter.set(Draining, "")
	return batch.Size()
}

// adoptAndRoute routes the letters that say they were re-published. That waits
// for their parents, since a rule may ask for the first exchange or the attempt.
func (s *subscription) adoptAndRoute(ctx context.Context, letters []*triage.Letter) error {
	var children []*triage.Letter
	var sends []triage.SendID
	for _, letter := range letters {
		if letter.Sent != (triage.SendID{}) {
			children, sends = append(children, letter), append(sends, letter.Sent)
		}
	}
	if len(sends) == 0 {
		return nil
	}
	var parents map[triage.SendID]triage.Parent
	err := outage.Retry(ctx, s.drainer.reporter.stall, func() (err error) {
		ctx, cancel := context.WithTimeout(ctx, storeTimeout)
		defer cancel()
		parents, err = s.drainer.service.Store.Parents(ctx, sends)
		return err
	})
	for _, letter := range children {
		if parent, found := parents[letter.Sent]; found && parent.IsParentOf(s.Source, letter) {
			letter.Adopt(parent)
		}
		if err == nil {
			letter.Routing = s.drainer.service.rules.Load().Apply(s.DLQ, letter)
			err = ctx.Err()
		}
	}
	return err
}

func (s *subscription) received() int { return s.committed + s.inbox.waiting() }

// ack is the only place that acknowledges, and it goes no further than committed.
func (s *subscription) ack() error {
	if s.acked == s.committed {
		return nil
	}
	s.acked = s.committed
	return s.conn.Ack(uint64(s.committed))
}
