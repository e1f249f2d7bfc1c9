package consumer

import (
	"context"
	"time"

	"coroner/internal/broker"
)

// lookInterval is how often the pump may read the DLQ's depth. It does so only
// while suspects remain or a canary waits, and once after a resize when deliveries stop.
const lookInterval = 250 * time.Millisecond

// pump decides when a subscription commits, acknowledges and calls the broker.
//
// A call runs on a goroutine of its own, because its reply can be queued behind
// bodies that will not be read until a commit frees memory. There is one at a
// time, and nothing is acknowledged during it.
type pump struct {
	*subscription
	started time.Time

	call   <-chan error // nil unless a call is in progress
	onDone func()       // runs if it succeeds

	consuming bool // the broker has accepted a consumer
	cancelled bool

	looks        *time.Ticker
	resized      bool // and not looked since
	lastReceived int  // at the last tick of looks
	question     question
}

// run returns nil once the consumer is cancelled and all its deliveries are in the inbox.
func (p *pump) run(ctx context.Context, stop <-chan struct{}) error {
	p.started, p.looks = time.Now(), time.NewTicker(lookInterval)
	defer p.looks.Stop()
	p.resize(1)
	for stopping := false; !p.cancelled; {
		select {
		case <-p.inbox.wake:
			p.inbox.linger(min((p.window+1)/2, batchLetters)) // half, so that the broker has room to send more
			if window := p.commit(ctx); p.call == nil && window != p.window {
				p.resize(window)
			}
		case askedAt := <-p.drainer.asked:
			if p.question.ask(askedAt) {
				p.looks.Reset(answerInterval)
			}
		case <-p.looks.C:
			p.lookIfDue(ctx)
		case err := <-p.call:
			if err != nil {
				return err
			}
			p.call = nil
			p.onDone()
		case <-stop:
			stop, stopping = nil, true
		case <-p.conn.Done():
			return p.whyClosed()
		}

		switch {
		case p.dropped != nil:
			return p.dropped
		case p.call != nil || p.cancelled:
		case stopping:
			p.start(p.conn.Cancel, func() { p.cancelled = true })
		default:
			if err := p.ack(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pump) start(call func() error, onDone func()) {
	result := make(chan error, 1)
	go func() { result <- call() }()
	p.call, p.onDone = result, onDone
}

func (p *pump) whyClosed() error {
	if !p.consuming {
		if err := <-p.call; err != nil {
			return err // the first call knows whether the broker refused
		}
	}
	return p.conn.Err()
}

func (p *pump) resize(window int) {
	p.window = window
	p.start(func() error { return p.conn.Consume(p.Queue, window) }, func() {
		p.resized, p.consuming = p.consuming, true
		p.looks.Reset(lookInterval)
		p.drainer.reporter.set(Draining, "")
	})
}

func (p *pump) lookIfDue(ctx context.Context) {
	received := p.received()
	quiet := p.resized && received == p.lastReceived && received == p.acked
	p.lastReceived = received
	switch {
	case !p.resized && !p.suspects.remain && !p.question.isOpen():
		p.looks.Stop()
	case p.call == nil && (quiet || p.suspects.remain || p.question.isOpen()):
		var depth broker.Depth
		wasAsked := p.question.isOpen() // a depth from before the question proves nothing
		p.start(func() (err error) {
			depth, err = p.conn.Depth(p.Queue)
			return err
		}, func() {
			p.reconsiderSuspects(ctx, depth)
			if wasAsked {
				p.answer(ctx, depth)
			}
			if quiet && p.received() == received {
				p.resized = false
				p.nudgeIfStuck(depth)
			}
		})
	}
}

func (p *pump) nudgeIfStuck(depth broker.Depth) {
	if depth.Ready > 0 {
		p.start(func() error { return p.conn.Nudge(p.Queue) }, func() {})
	}
}

// reconsiderSuspects commits an empty batch if none is left and no letter is waiting to say so.
func (p *pump) reconsiderSuspects(ctx context.Context, depth broker.Depth) {
	// A consumer that outlasts any dead connection is someone else's.
	if depth.Consumers <= 1 || time.Since(p.started) > p.endpoint.DetectionTime() {
		p.suspects.locate(p.received(), depth.Ready)
	}
	if p.suspects.remain && !p.suspects.after(p.committed, nil).remain {
		p.save(ctx, nil)
	}
}
