package doctor

import (
	"fmt"
	"strings"

	"coroner/internal/topology"
	"coroner/triage"
)

func (e *exam) checkDLQ(q *topology.Queue) {
	if q.Type == topology.Stream {
		severity, summary := Warning, "It is a DLQ and a stream, which Coroner cannot drain and which drops some headers."
		if !e.version.AtLeast(3, 11) {
			severity, summary = Loss, "It is a DLQ and a stream, and on this version dead letters do not arrive in a stream."
		}
		e.find(severity, DLQStream, q, summary, "its type is stream").advise("Bind a classic or quorum queue in its place.")
		return
	}
	e.checkLifetime(q)
	e.checkDiscards(q)
	e.checkConsumers(q)
}

func (e *exam) checkLifetime(q *topology.Queue) {
	if evidence := transience(q); len(evidence) > 0 {
		isTap := q.IsTarget && !e.intakes[q].isReliedOn
		if isTap {
			evidence = append(evidence, "its origins also reach a lasting DLQ, so it may only be a listener")
		}
		e.find(warningIf(isTap, Loss), DLQTransient, q, "It is a DLQ that the broker deletes, with the letters that it holds.", evidence...).
			advise(declareLasting)
	}
	if q.Expires.IsSet() {
		e.find(Loss, DLQTransient, q, "It is a DLQ that the broker deletes, with the letters that it holds, if Coroner is down for long.", cite(q, expiry(q)))
		e.lift(q, []limit{expiry(q)})
	}
}

func (e *exam) checkDiscards(q *topology.Queue) {
	if limits := killers(q); len(limits) > 0 && !q.DLX.IsSet() {
		summary := "It is a DLQ whose own limits discard letters while Coroner is down or behind."
		if len(limits) == 1 && limits[0].key == "delivery-limit" {
			summary = "It is a DLQ that discards a letter which is returned too often, as by a consumer that keeps crashing, or by peeking at it."
		}
		e.find(Loss, DLQDiscards, q, summary, citeAll(q, limits)...)
		// An operator policy would limit a further DLQ too.
		if _, liftable := lifting(q, limits); liftable || len(imposed(q, limits)) > 0 {
			e.lift(q, limits)
		} else {
			e.giveDLX(q)
		}
	}
	evidence := citeAll(q, lengthLimits(q))
	switch refuses := q.Overflow.Value == topology.RejectPublish; {
	case !q.IsBounded() && !q.TTL.IsSet():
		e.find(Hint, DLQUnbounded, q, "It is a DLQ with no limit: it loses nothing, and while undrained can fill the broker.", "it has no length limit or TTL").
			advise("Keep it drained, and alert on its depth. A limit would discard letters.")
	case !q.IsBounded() || !refuses || !e.intakes[q].isLoose:
	case q.Type == topology.Quorum:
		e.find(Warning, DLQOverrun, q, "It is a quorum DLQ that refuses messages when full, which dead-lettering ignores, so its limit does not hold.",
			append(evidence, citeOverflow(q))...)
		e.lift(q, lengthLimits(q))
	default:
		e.find(Loss, DLQDiscards, q, "It is a DLQ that refuses letters when full, and the broker then drops them.", append(evidence, citeOverflow(q))...)
		e.lift(q, lengthLimits(q))
	}
}

func (e *exam) checkConsumers(q *topology.Queue) {
	const name = "Name it in CORONER_QUEUES or a source's queues, or match it with discover."
	why := "it is a DLQ because " + q.Why
	if q.Role != topology.DLQ {
		why = "the settings name it"
	}
	switch load := q.Load; {
	case e.plan != nil && e.plan.Refused[q.Name] != "":
	case load == nil:
		if e.plan != nil && !e.isDrained(q) {
			e.find(Hint, DLQUndrained, q, "It is a DLQ that the settings do not drain.", why).advise(name)
		}
	case q.HasOtherConsumers() && (e.isDrained(q) || load.Ours > 0):
		tags := load.Others[:min(len(load.Others), maxExamples)]
		e.find(Warning, DLQShared, q, "Other consumers compete with Coroner for its letters, so each gets only some.",
			fmt.Sprintf("%s with tags such as %q", triage.Plural(len(load.Others), "consumer"), strings.Join(tags, ", "))).
			advise("Stop them, or bind a second queue to the DLX so that each side gets every letter.")
	case load.Consumers > 0:
	case e.isDrained(q):
		if load.Ready > 0 {
			e.find(Warning, DLQUndrained, q, "It is a DLQ of the settings, and has no consumer.", triage.Plural(load.Ready, "letter")+" waiting").
				advise("Start `coroner serve`, or see `coroner status` for a pause or a hold.")
		}
	default:
		e.find(warningIf(load.Ready > 0 || e.plan != nil, Hint), DLQUndrained, q, "It is a DLQ that nothing drains.",
			why, triage.Plural(load.Ready, "letter")+" waiting, and no consumer").advise(name)
	}
}
