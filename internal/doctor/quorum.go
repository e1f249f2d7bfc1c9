package doctor

import (
	"fmt"

	"coroner/internal/topology"
)

// checkQuorum looks for settings that do not do what they say for the queue's type.
func (e *exam) checkQuorum(q *topology.Queue) {
	e.checkAtLeastOnce(q)
	if q.Type != topology.Classic && q.Type != topology.Quorum && q.Type != topology.Stream && !isTemporary(q) {
		e.find(Warning, CannotTell, q, "Coroner cannot tell what becomes of its messages.", fmt.Sprintf("its type is %q", q.Type)).
			advise("Correct the type, unless a plugin provides it.")
	}
	if q.Type != topology.Quorum {
		return
	}
	if q.Overflow.Value == topology.RejectPublishDLX {
		f := e.find(Warning, OverflowIgnored, q, "A quorum queue ignores reject-publish-dlx: when full it drops its oldest message, not the newest.", citeOverflow(q))
		e.setOverflow(f, q, "Refuse the newest message instead, which its publisher then hears of.")
	}
	switch l := q.DeliveryLimit; {
	case l.IsSet() && l.Value < 0:
		e.find(warningIf(q.DLX.IsSet(), Loss), NegativeLimit, q,
			"On RabbitMQ 3 a negative delivery limit does not mean none: a message dies when it is first returned.",
			cite(q, limit{"delivery-limit", fmt.Sprintf("delivery limit %d", l.Value), l.By})).
			advise("%s with a limit such as %d.", redeclare, liftedLimit)
	case !l.IsSet() && !e.version.AtLeast(4, 0) && q.Role == topology.Origin && !e.isDLQ(q):
		f := e.find(warningIf(q.Cycle == nil, Hint), NoDeliveryLimit, q,
			"It is a quorum queue with no delivery limit, so a message that is always returned never dies, and the queue's log grows.",
			"RabbitMQ 3 has no default limit")
		if q.Cycle != nil {
			f.advise("Have the consumer reject what it cannot handle. In a cycle, the broker would drop what died by a limit.")
			return
		}
		summary := "Give it a delivery limit."
		if !q.DLX.IsSet() {
			summary = fmt.Sprintf("Give it a delivery limit, and a DLX that leads to the DLQ %q.", e.addDLX(q))
		}
		e.fixByPolicy(topology.Table{"delivery-limit": topology.DefaultDeliveryLimit}, "%s", summary)
	}
}

func (e *exam) checkAtLeastOnce(q *topology.Queue) {
	if q.Strategy.Value != topology.AtLeastOnce || q.IsAtLeastOnce() || e.isDLQ(q) && !q.DLX.IsSet() {
		return
	}
	f := e.find(Warning, AtLeastOnceOff, q, "It asks for at-least-once dead-lettering, and gets at-most-once.",
		cite(q, limit{"dead-letter-strategy", "at-least-once", q.Strategy.By}))
	if q.Type != topology.Quorum {
		f.Evidence = append(f.Evidence, "only a quorum queue can do that")
		f.advise("Move its messages, and declare it again as a quorum queue.")
		return
	}
	summary := "Set overflow to reject-publish. With a length limit, it then refuses new messages when full."
	if q.Overflow.Value != topology.RejectPublish {
		f.Evidence = append(f.Evidence, "that needs overflow to be reject-publish")
	}
	if !q.DLX.IsSet() {
		f.Evidence = append(f.Evidence, "that needs a DLX")
		summary = fmt.Sprintf("Give it a DLX that leads to the DLQ %q. %s", e.addDLX(q), summary)
	}
	e.setOverflow(f, q, summary)
}

// setOverflow relies on a quorum queue's policy overruling its argument.
func (e *exam) setOverflow(f *Finding, q *topology.Queue, summary string) {
	if q.Overflow.By == topology.ByOperatorPolicy && q.Overflow.Value != topology.RejectPublish {
		f.advise("Set overflow to reject-publish in the operator policy %q.", q.OperatorPolicy.Name)
		return
	}
	e.fixByPolicy(topology.Table{"overflow": topology.RejectPublish}, "%s", summary)
}

var deadLetterKeys = []string{
	"dead-letter-exchange", "dead-letter-routing-key", "dead-letter-strategy", "message-ttl", "max-length", "max-length-bytes", "delivery-limit", "overflow",
}

// checkPolicies looks for a policy about dead letters that matches the queue and may not apply.
func (e *exam) checkPolicies(q *topology.Queue) {
	if p := q.Passed; p != nil && p.Definition["dead-letter-exchange"] != nil && !q.DLX.IsSet() && !e.isDLQ(q) && !isTemporary(q) {
		key := p.Unsupported(q.Type, e.version)
		e.find(Warning, PolicyIgnored, q, fmt.Sprintf("The policy %q would give it a DLX, and does not apply to it at all.", p.Name),
			fmt.Sprintf("the policy has %s, which a %s queue does not support", key, q.Type)).
			advise("Add a policy of lower priority with the same pattern, and without %s.", key)
	}
	for _, key := range deadLetterKeys {
		if q.Rival != nil && fmt.Sprint(q.Rival.Definition[key]) != fmt.Sprint(q.Policy.Definition[key]) {
			e.find(Warning, PolicyTie, q, "Two policies match it with the same priority, and the broker may apply either.",
				fmt.Sprintf("%q and %q have priority %d, and differ in %s", q.Policy.Name, q.Rival.Name, q.Policy.Priority, key),
				fmt.Sprintf("the other findings go by %q", q.Policy.Name)).advise("Give the one that is meant a higher priority.")
			return
		}
	}
}
