package consumer

import (
	"context"
	"time"

	"coroner/internal/broker"
)

// answerInterval is how often the DLQ's depth is read while a canary waits.
const answerInterval = 100 * time.Millisecond

// question is a canary's: has all that the DLQ held at askedAt been committed?
type question struct {
	askedAt  time.Time
	answered time.Time
	// The DLQ is drained to a look once the delivery tag until is committed. It
	// takes two rounds, since a quorum queue's depth can overtake its deliveries.
	until  int
	rounds int
}

func (q *question) isOpen() bool { return q.askedAt.After(q.answered) }

// ask reports whether it starts a question. One that is open comes first, and the other is asked again.
func (q *question) ask(at time.Time) bool {
	if q.isOpen() || !at.After(q.answered) {
		return false
	}
	q.askedAt, q.until, q.rounds = at, -1, 0
	return true
}

// look takes what has been received and what is ready, and reports whether the answer is now yes.
func (q *question) look(committed, received, ready int) bool {
	if q.until >= 0 && committed >= q.until {
		q.until = -1
		q.rounds++
	}
	if q.until < 0 || received+ready < q.until { // another consumer may take some
		q.until = received + ready
	}
	return q.rounds >= 2
}

func (p *pump) answer(ctx context.Context, depth broker.Depth) {
	if !p.question.look(p.committed, p.received(), depth.Ready) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if p.drainer.service.Store.ReportDrained(ctx, p.Subscription, p.question.askedAt) == nil { // or else at the next look
		p.question.answered = p.question.askedAt
	}
}
