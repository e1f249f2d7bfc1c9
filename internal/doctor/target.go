package doctor

import (
	"slices"

	"coroner/internal/topology"
)

// intake is how dead letters reach a queue.
type intake struct {
	isFed bool
	// isLoose is true if a sender does not wait for its confirm.
	isLoose bool
	// isReliedOn is true if some reach no lasting DLQ, and isLastResort if some reach no lasting queue at all.
	isReliedOn, isLastResort bool
	// isLastForDead is isLastResort for letters that have not just ended a delay.
	isLastForDead bool
}

func isLasting(q *topology.Queue) bool { return q.Durable && !isTemporary(q) && !q.Expires.IsSet() }

func (e *exam) findIntakes() {
	type senders struct{ loose, undelayed bool }
	routes := map[*topology.Route]senders{}
	for _, q := range e.Queues {
		for _, path := range q.Paths {
			s := routes[path.Route]
			routes[path.Route] = senders{s.loose || !q.IsAtLeastOnce(), s.undelayed || q.Role != topology.Delay}
		}
	}
	for route, s := range routes {
		noDLQ := !slices.ContainsFunc(route.Keepers, func(q *topology.Queue) bool { return q.Role == topology.DLQ && isLasting(q) })
		noQueue := !slices.ContainsFunc(route.Keepers, isLasting)
		for _, q := range route.Keepers {
			in := e.intakes[q]
			e.intakes[q] = intake{
				isFed: true, isLoose: in.isLoose || s.loose, isReliedOn: in.isReliedOn || noDLQ,
				isLastResort: in.isLastResort || noQueue, isLastForDead: in.isLastForDead || noQueue && s.undelayed,
			}
		}
	}
}

const declareLasting = "Move its messages, and declare it again as durable, and neither exclusive nor auto-delete."

// transience gives each flag by which the broker deletes a queue.
func transience(q *topology.Queue) (evidence []string) {
	if q.Exclusive {
		evidence = append(evidence, "it is exclusive, so it goes with the connection that declared it")
	}
	if q.AutoDelete && q.Role != topology.Delay { // which never has a consumer
		evidence = append(evidence, "it is auto-delete, so it goes when its last consumer disconnects")
	}
	if !q.Durable {
		evidence = append(evidence, "it is not durable, so it goes when its node restarts")
	}
	return evidence
}

// checkRefusal is for a queue that is no DLQ. Dead letters overrun the limit of a quorum queue, and so are safe there.
func (e *exam) checkRefusal(q *topology.Queue) {
	in := e.intakes[q]
	if in.isLoose && in.isReliedOn && q.Type == topology.Classic && q.IsBounded() && q.Overflow.Value == topology.RejectPublish {
		e.find(Loss, TargetRefuses, q, "Other queues dead-letter to it, and the broker drops what it refuses when full.",
			append(citeAll(q, lengthLimits(q)), citeOverflow(q))...)
		e.lift(q, lengthLimits(q))
	}
}

func (e *exam) checkDelayLifetime(q *topology.Queue) {
	const summary = "It is a delay queue that the broker deletes, with the messages that wait in it."
	in := e.intakes[q]
	if evidence := transience(q); len(evidence) > 0 {
		e.find(warningIf(!in.isReliedOn, Loss), TargetTransient, q, summary, evidence...).advise(declareLasting)
	}
	// A publisher that declares the queue before each message, as Symfony does, starts its expiry afresh.
	switch {
	case !q.Expires.IsSet():
		return
	case q.TTL.IsSet() && q.Expires.Value <= q.TTL.Value:
		e.find(Loss, TargetTransient, q, summary, citeAll(q, []limit{expiry(q), timeToLive(q)})...)
	case in.isFed:
		e.find(Warning, TargetTransient, q, summary, cite(q, expiry(q)), "a dead letter does not count as use, so it can arrive just before that")
	default:
		return
	}
	e.lift(q, []limit{expiry(q)})
}

// checkTargetLifetime is for a queue that applications consume. One that only gets its own retries back loses no more than it would anyway.
func (e *exam) checkTargetLifetime(q *topology.Queue) {
	const summary = "Dead letters reach it and no lasting queue, and the broker deletes it with what it holds."
	in := e.intakes[q]
	if !in.isLastResort || !in.isLastForDead && isTemporary(q) {
		return
	}
	severity := warningIf(!in.isLastForDead, Loss)
	if evidence := transience(q); len(evidence) > 0 {
		e.find(severity, TargetTransient, q, summary, evidence...).advise(declareLasting)
	}
	if q.Expires.IsSet() && (severity == Loss || !q.DLX.IsSet()) { // or else origin-expires has said it
		e.find(severity, TargetTransient, q, summary, cite(q, expiry(q)))
		e.lift(q, []limit{expiry(q)})
	}
}
