package doctor

import (
	"fmt"
	"slices"

	"coroner/internal/topology"
)

// maxExamples bounds a list in the evidence.
const maxExamples = 5

// checkRouting looks at the way from a queue's DLX to a queue.
func (e *exam) checkRouting(q *topology.Queue) {
	if !q.DLX.IsSet() {
		return
	}
	var lost, assumed []topology.Path
	var opaque *topology.Exchange
	for _, path := range q.Paths {
		switch someArrive := len(path.Keepers) > 0 || path.ByName; {
		case !path.Loses:
		case someArrive && path.IsAssumed:
			assumed = append(assumed, path)
		case someArrive && path.Traffic.Filter != nil:
			opaque = path.Traffic.Filter
		default:
			lost = append(lost, path)
		}
		if path.Opaque != nil {
			opaque = path.Opaque
		}
	}
	if opaque != nil {
		e.cannotTell(q, opaque)
	}
	if len(assumed) > 0 && len(lost) == 0 {
		f := e.find(Hint, DLXUnrouted, q, "It is a delay queue whose bindings admit more than its DLX routes.", append(citeDLX(q), describeLoss(assumed[0]))...)
		f.Exchange = q.DLX.Value
		f.advise("Nothing, if its publishers use only keys that lead back to a queue.")
	}
	if len(lost) > 0 {
		e.unrouted(q, lost)
	} else if !q.DeadLetterKey.IsSet() && q.Role == topology.Origin && len(q.Bindings) > 0 && e.Loses(q.DLX.Value, q.Name) {
		f := e.find(Hint, DLXNameUnrouted, q, "A message sent straight to it, through the default exchange, would be lost when it dies.",
			append(citeDLX(q), fmt.Sprintf("such a message has the key %q, for which the DLX has no route", q.Name))...)
		f.Exchange = q.DLX.Value
		f.advise("Nothing, if all its publishers use its bindings. Otherwise bind a DLQ with that key too.")
	}
}

func (e *exam) cannotTell(q *topology.Queue, x *topology.Exchange) {
	why := fmt.Sprintf("%q has the type %q, which a plugin provides", x.Name, x.Type)
	switch x.Type {
	case "":
		why = fmt.Sprintf("the export has bindings of %q, and not its type", x.Name)
	case topology.Headers:
		why = fmt.Sprintf("%q routes by headers that start with x-, which depend on the death", x.Name)
	}
	advice := "dead-letter through a direct, fanout or topic exchange"
	if !slices.ContainsFunc(q.Paths, func(p topology.Path) bool { return p.Opaque == x }) {
		why, advice = why+", so the keys that it passes to the queue are not known", "give the queue a dead-letter routing key"
	}
	f := e.find(Warning, CannotTell, q, "Coroner cannot tell where its dead letters go.", append(citeDLX(q), why)...)
	f.Exchange = x.Name
	f.advise("Reject a test message and see where it lands, or %s.", advice)
}

// checkExchanges looks for one on the way of a queue's dead letters that the broker deletes, and the queue outlives.
func (e *exam) checkExchanges(q *topology.Queue) {
	var worst *topology.Exchange
	isNeeded := false
	for _, path := range q.Paths {
		for _, x := range path.Fleeting {
			switch outlived := x.Transient && q.Durable; {
			case outlived && path.NeedsTransient && !isNeeded:
				worst, isNeeded = x, true
			case worst == nil && (outlived || x.AutoDelete):
				worst = x
			}
		}
	}
	if worst == nil || isTemporary(q) {
		return
	}
	severity, evidence := warningIf(!isNeeded || q.IsAtLeastOnce(), Loss), citeDLX(q)
	if worst.Transient && e.version.AtLeast(4, 2) {
		severity = Warning
		evidence = append(evidence, fmt.Sprintf("%q is not durable, so it survives a restart only if the broker uses Khepri, as a new one does since 4.2", worst.Name))
	} else if worst.Transient {
		evidence = append(evidence, fmt.Sprintf("%q is not durable, so it goes with its bindings when the broker restarts", worst.Name))
	}
	if worst.AutoDelete {
		evidence = append(evidence, fmt.Sprintf("%q is auto-delete, so it goes with its last binding, as when a DLQ is declared again", worst.Name))
	}
	f := e.find(severity, DLXTransient, q, fmt.Sprintf("Its dead letters pass the exchange %q, which the broker can delete.", worst.Name), evidence...)
	f.Exchange = worst.Name
	f.advise("Delete the exchange, declare it again as durable and not auto-delete, and restore its bindings. Change the applications that declare it too.")
}

func (e *exam) unrouted(q *topology.Queue, lost []topology.Path) {
	severity, fate, evidence := Loss, "are lost", citeDLX(q)
	if q.IsAtLeastOnce() {
		severity, fate = Warning, "pile up in it"
		evidence = append(evidence, "it dead-letters at least once, so it keeps what it cannot route")
	} else if e.isDLQ(q) && len(killers(q)) == 0 {
		severity, fate = Hint, "would be lost, but it has no limit and Coroner rejects nothing"
	}
	x := e.Exchange(q.DLX.Value)
	if x != nil && x.Alternate.IsSet() && e.Exchange(x.Alternate.Value) == nil {
		evidence = append(evidence, fmt.Sprintf("the DLX's alternate exchange %q does not exist", x.Alternate.Value))
	}
	var f *Finding
	switch {
	case x == nil:
		f = e.find(severity, DLXMissing, q, fmt.Sprintf("Its DLX %q does not exist, so its dead letters %s.", q.DLX.Value, fate), evidence...)
	case len(x.Bindings) == 0 && x.Name != "" && !slices.ContainsFunc(q.Paths, func(p topology.Path) bool { return len(p.Queues) > 0 }):
		f = e.find(severity, DLXUnbound, q, fmt.Sprintf("Its DLX %q has no binding, so its dead letters %s.", x.Name, fate), evidence...)
	default:
		for _, path := range lost[:min(len(lost), maxExamples)] {
			evidence = append(evidence, describeLoss(path))
		}
		if more := len(lost) - maxExamples; more > 0 {
			evidence = append(evidence, fmt.Sprintf("and %d more like these", more))
		}
		f = e.find(severity, DLXUnrouted, q, fmt.Sprintf("Its DLX %s routes some or all of its dead letters to no queue, so they %s.", exchangeName(x.Name), fate), evidence...)
	}
	f.Exchange = q.DLX.Value
	e.mendRouting(f, q, lost)
}

func describeLoss(path topology.Path) string {
	switch {
	case path.ByName:
		return fmt.Sprintf("a dead letter with %s reaches a queue only if its key is that queue's name", path.Traffic)
	case len(path.Keepers) == 0:
		return fmt.Sprintf("a dead letter with %s reaches no queue", path.Traffic)
	case path.Traffic.Key.IsLiteral():
		return fmt.Sprintf("a dead letter with %s reaches a queue only if it has the right headers", path.Traffic)
	}
	return fmt.Sprintf("a dead letter can have %s, and not all are routed: %q is not", path.Traffic, path.LostKey)
}

func (e *exam) mendRouting(f *Finding, q *topology.Queue, lost []topology.Path) {
	x, c := e.Exchange(q.DLX.Value), change{}
	allLiteral := !slices.ContainsFunc(lost, func(p topology.Path) bool { return !p.Traffic.Key.IsLiteral() })
	switch {
	case q.Role == topology.Delay:
		f.advise("Bind the queue that these messages should return to, with their keys.")
	case x == nil:
		dlq := e.newDLQ(&c, q.DLX.Value)
		c.exchanges, c.bindings = []string{q.DLX.Value}, []binding{{q.DLX.Value, dlq, "", nil}}
		e.fix(f, c, "Declare the DLX as a fanout and bind the DLQ %q, unless an application should declare it, or its name is misspelt.", dlq)
	case x.Name == "" && q.DeadLetterKey.IsSet() && q.DeadLetterKey.Value != "":
		e.declareDLQ(&c, q.DeadLetterKey.Value)
		e.fix(f, c, "Declare the DLQ %q, unless its name is misspelt.", q.DeadLetterKey.Value)
	case x.Name == "" && isFixed(q, "dead-letter-routing-key"):
		f.advise("%s with the name of a DLQ as its dead-letter routing key.", redeclare)
	case x.Name == "":
		dlq := e.newDLQ(&e.own, q.Name)
		e.fixByPolicy(topology.Table{"dead-letter-routing-key": dlq}, "Dead-letter to the DLQ %q by its name.", dlq)
	case x.Type == topology.Topic || x.Type == topology.Fanout || x.Type == topology.Direct && allLiteral:
		dlq := e.dlqOf(&c, x)
		for _, path := range lost {
			b := binding{x.Name, dlq, path.Traffic.Key.String(), nil}
			if x.Type == topology.Fanout {
				b.Key = ""
			}
			if !slices.ContainsFunc(c.bindings[max(len(c.bindings)-1, 0):], func(last binding) bool { return last.Key == b.Key }) {
				c.bindings = append(c.bindings, b)
			}
		}
		e.fix(f, c, "Bind the DLQ %q for them.", dlq)
	default:
		e.catchTheRest(f, q, x)
	}
}

// catchTheRest is for a DLX on which no binding can name just the letters that are lost.
func (e *exam) catchTheRest(f *Finding, q *topology.Queue, x *topology.Exchange) {
	c := change{}
	switch {
	case x.Arguments["alternate-exchange"] == nil && !leadsToExchanges(x) && (!x.Alternate.IsSet() || e.Exchange(x.Alternate.Value) == nil):
		dlq, alternate := e.dlqOf(&c, x), e.freeExchange(x.Name, ".unrouted")
		c.exchanges, c.bindings = []string{alternate}, []binding{{alternate, dlq, "", nil}}
		c.policies = append(c.policies, e.policyFor("exchanges", x.Name, x.Policy, topology.Table{"alternate-exchange": alternate}))
		e.fix(f, c, "Give the DLX an alternate exchange that leads to the DLQ %q. That also gets what is published to the DLX and has no route.", dlq)
	case x.Type == topology.Headers:
		dlq := e.dlqOf(&c, x)
		c.bindings = []binding{{x.Name, dlq, "", topology.Table{"x-match": "all"}}}
		e.fix(f, c, "Bind the DLQ %q for every message of the DLX.", dlq)
	default: // a direct one, and the queue has no dead-letter routing key
		dlq := e.dlqOf(&e.own, x)
		e.own.bindings = append(e.own.bindings, binding{x.Name, dlq, q.Name, nil})
		e.fixByPolicy(topology.Table{"dead-letter-routing-key": q.Name}, "Send all its dead letters to the DLQ %q, under one key.", dlq)
	}
}

func leadsToExchanges(x *topology.Exchange) bool {
	return slices.ContainsFunc(x.Bindings, func(b *topology.Binding) bool { return b.Exchange != nil })
}

// dlqOf returns the only DLQ that is bound to an exchange, or else adds one to c.
func (e *exam) dlqOf(c *change, x *topology.Exchange) string {
	sole, known := e.soleDLQs[x]
	for i := 0; !known && i < len(x.Bindings); i++ {
		if q := x.Bindings[i].Queue; q != nil && q.IsShadow() {
			continue
		} else if sole != nil && q != sole {
			sole, known = nil, true
		} else if sole = q; q == nil {
			known = true
		}
	}
	if e.soleDLQs[x] = sole; sole != nil && sole.Role == topology.DLQ && !sole.DLX.IsSet() {
		return sole.Name
	}
	return e.newDLQ(c, x.Name)
}
