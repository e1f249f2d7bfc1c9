package doctor

import (
	"fmt"

	"coroner/internal/topology"
	"coroner/triage"
)

func isTemporary(q *topology.Queue) bool { return q.Exclusive || q.AutoDelete }

// checkOrigin looks at the limits of a queue that applications consume.
func (e *exam) checkOrigin(q *topology.Queue) {
	limits := killers(q)
	// Such a queue tells the publisher of each message that it has no room for.
	refuses := q.IsBounded() && (q.Overflow.Value == topology.RejectPublish || q.Overflow.Value == topology.RejectPublishDLX && q.Type == topology.Classic)
	switch {
	case q.DLX.IsSet():
		if q.Expires.IsSet() && !isTemporary(q) {
			e.find(Warning, OriginExpires, q, "The broker deletes it when it is unused, and does not dead-letter what it holds.", cite(q, expiry(q)))
			e.lift(q, []limit{expiry(q)})
		}
	case refuses && !q.TTL.IsSet() && (len(limits) == 0 || limits[len(limits)-1].key != "delivery-limit"):
		e.find(Hint, NoDLX, q, "It has no DLX, and when full refuses messages, which is safe only if publishers wait for confirms.",
			append(citeAll(q, lengthLimits(q)), citeOverflow(q))...).advise("See that its publishers use confirms.")
	case len(limits) > 0 && isTemporary(q):
		e.find(Hint, NoDLX, q, "It has a limit and no DLX, which is usually meant in a temporary queue.", citeAll(q, limits)...).
			advise("Give it a DLX if its messages matter.")
	case len(limits) > 0:
		e.find(Loss, NoDLX, q, "It has a limit and no DLX, so the broker drops the messages that die by it.", citeAll(q, limits)...)
		if e.giveDLX(q); len(imposed(q, limits)) > 0 {
			e.findings[len(e.findings)-1].advise("Or narrow the pattern of the operator policy %q. It must leave out the DLQ in any case.", q.OperatorPolicy.Name)
		}
	}
}

// checkLoad looks at what an origin is doing.
func (e *exam) checkLoad(q *topology.Queue) {
	load := q.Load
	if load == nil || isTemporary(q) {
		return
	}
	waiting := fmt.Sprintf("%s ready, %s unacknowledged, %s",
		triage.FormatCount(load.Ready), triage.FormatCount(load.Unacked), triage.Plural(load.Consumers, "consumer"))
	nearly := func(used int64, most topology.Setting[int64]) bool {
		return most.Value > 0 && used >= most.Value-most.Value/20
	}
	if nearly(load.Ready, q.MaxLength) || nearly(load.ReadyBytes, q.MaxBytes) {
		e.find(Warning, OriginFull, q, "It is at its length limit, so each new message displaces another or is refused.",
			append(citeAll(q, lengthLimits(q)), waiting)...).advise("Add or speed up consumers, or raise the limit.")
	}
	if load.Consumers == 0 && q.Type != topology.Stream && (q.DLX.IsSet() || len(killers(q)) > 0) {
		e.find(warningIf(load.Ready > 0, Hint), OriginUnconsumed, q, "It has no consumer.", waiting).
			advise("Start the application that consumes it, or delete the queue if there is none.")
	}
	if load.RedeliverRate >= 1 && load.RedeliverRate > 2*load.AckRate {
		e.find(Warning, OriginRedelivers, q, "Its consumers return far more messages than they acknowledge.", waiting,
			fmt.Sprintf("%s redeliveries and %s acks a second", triage.FormatRate(load.RedeliverRate), triage.FormatRate(load.AckRate))).
			advise("Have the consumer reject without requeueing what it cannot handle, or use a quorum queue with a delivery limit.")
	}
}
