package consumer

import (
	"cmp"
	"context"
	"errors"

	"coroner/internal/broker"
	"coroner/triage"
)

var errFenced = errors.New("another replica has taken over")

// subscription moves letters from one connection to the store, under one epoch.
type subscription struct {
	triage.Subscription
	drainer  *drainer
	conn     *broker.Conn
	inbox    *inbox
	suspects suspects

	window    int
	consuming bool // the broker has accepted a consumer
	batches   int64
	committed int // every delivery up to this tag is stored
	acked     int
	// dropped says why a batch was given up. No later one may be committed,
	// since acknowledging it would acknowledge that one too.
	dropped error
}

// run drains until stop is closed or something fails, and closes the connection.
// Ending ctx abandons the letters in hand.
func (s *subscription) run(ctx context.Context, stop <-chan struct{}) (triage.Ending, error) {
	err := s.pump(ctx, stop)
	// Commit what has arrived even if the connection is gone: the broker may no longer have it.
	for s.dropped == nil && s.inbox.waiting() > 0 {
		s.commit(ctx)
	}
	err = cmp.Or(s.dropped, err)
	ackErr := s.ack()
	closeErr := s.conn.Close()

	ending := triage.Ending{
		Clean: errors.Join(err, ackErr, closeErr) == nil || !s.consuming && errors.Is(err, broker.ErrRefused),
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

// pump returns nil once the consumer is cancelled and all its deliveries are in the inbox.
//
// Calls to the broker run on a goroutine of their own, because a reply can be
// queued behind bodies that will not be read until a commit frees memory.
// Nothing is acknowledged during one.
func (s *subscription) pump(ctx context.Context, stop <-chan struct{}) error {
	call := s.resize(1)
	stopping, cancelling := false, false
	for {
		select {
		case <-s.inbox.wake:
			s.inbox.linger(min((s.window+1)/2, batchLetters)) // half, so that the broker has room to send more
			window := s.commit(ctx)
			if s.dropped != nil {
				return s.dropped
			}
			if call == nil && window != s.window {
				call = s.resize(window)
			}
		case err := <-call:
			if err != nil || cancelling {
				return err
			}
			call, s.consuming = nil, true
			s.drainer.reporter.set(Draining, "")
		case <-stop:
			stop, stopping = nil, true
		case <-s.conn.Done():
			if call != nil && !s.consuming {
				if err := <-call; err != nil {
					return err // it knows whether the broker refused
				}
			}
			return s.conn.Err()
		}

		switch {
		case call != nil:
		case stopping:
			call, cancelling = inBackground(s.conn.Cancel), true
		default:
			if err := s.ack(); err != nil {
				return err
			}
		}
	}
}

func (s *subscription) resize(window int) <-chan error {
	s.window = window
	return inBackground(func() error { return s.conn.Consume(s.Queue, window) })
}

func inBackground(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

// commit stores the next batch, however long the database takes to come back,
// and returns the window to go on with. If it cannot, it sets dropped.
func (s *subscription) commit(ctx context.Context) (window int) {
	letters := s.inbox.take()
	if len(letters) == 0 {
		return s.window
	}
	s.batches++
	suspects := s.suspects.after(letters)
	batch := &triage.Batch{Subscription: s.Subscription, Number: s.batches, Letters: letters, Cleared: !suspects.remain()}
	receipt, err := retryStore(ctx, s.drainer.reporter, func() (triage.Receipt, error) {
		return s.drainer.service.committer.save(ctx, batch)
	})
	s.inbox.release(letters)
	if receipt.Fenced {
		err = errFenced
	}
	if err != nil {
		s.dropped = err
		return s.window
	}
	s.committed += len(letters)
	s.suspects = suspects
	s.drainer.metrics.count(letters, receipt)
	s.drainer.reporter.set(Draining, "")

	if s.Faults > 0 && suspects.remain() {
		return 1 // the broker may crash on one of them, and would return the others with it
	}
	return nextWindow(s.window, growth(s.Subscription), s.committed-s.acked+s.inbox.waiting(), batch.Size()/len(letters))
}

// ack is the only place that acknowledges, and it goes no further than committed.
func (s *subscription) ack() error {
	if s.acked == s.committed {
		return nil
	}
	s.acked = s.committed
	return s.conn.Ack(uint64(s.committed))
}
