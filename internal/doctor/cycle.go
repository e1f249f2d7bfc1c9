package doctor

import (
	"fmt"
	"slices"
	"strings"

	"coroner/internal/topology"
)

// cycleMembers counts the queues of a cycle by role.
type cycleMembers struct{ origins, delays, dlqs int }

type cycleRoute struct {
	cycle *topology.Cycle
	route *topology.Route
}

const (
	cycleRule   = "the broker drops a message that returns to a queue where it died, unless it was rejected on the way"
	endlessRule = "a rejection lets a message go round again, so one that is always rejected circles without end"
)

func (e *exam) members(c *topology.Cycle) cycleMembers {
	m, known := e.cycles[c]
	for i := 0; !known && i < len(c.Queues); i++ {
		switch q := c.Queues[i]; {
		case e.isDLQ(q):
			m.dlqs++
		case q.Role == topology.Delay:
			m.delays++
		default:
			m.origins++
		}
	}
	e.cycles[c] = m
	return m
}

// neverRests reports whether some of the queue's dead letters reach only queues that send them round by themselves.
func (e *exam) neverRests(q *topology.Queue) bool {
	return slices.ContainsFunc(q.Paths, func(p topology.Path) bool {
		key, keepers := cycleRoute{q.Cycle, p.Route}, p.Keepers
		if _, known := e.circular[key]; !known {
			e.circular[key] = len(keepers) > 0 && !slices.ContainsFunc(keepers, func(next *topology.Queue) bool {
				return next.Cycle != q.Cycle || !next.TTL.IsSet() && next.Role != topology.Delay
			})
		}
		return e.circular[key] || len(keepers) == 1 && keepers[0] == q
	})
}

func (e *exam) checkCycle(q *topology.Queue) {
	if q.Cycle == nil {
		return
	}
	m, limits := e.members(q.Cycle), killers(q)
	evidence := append(citeDLX(q), describeCycle(q.Cycle))
	switch {
	case q.Role == topology.Delay && m.origins+m.dlqs > 0:
		e.find(Hint, RetryLoop, q, "It is a retry delay queue, which Coroner does not drain.", append(evidence, endlessRule)...).
			advise("Have the consumer count the rounds in x-death, and publish to a DLQ after the last.")
	case len(limits) > 0 && (e.isDLQ(q) || e.neverRests(q)):
		f := e.find(Loss, Cycle, q, "Its dead letters are led back to it, so those that die by its limits are dropped as a cycle.",
			slices.Concat(evidence, citeAll(q, limits), []string{cycleRule, endlessRule})...)
		e.mendCycle(f, q, limits)
	case e.isDLQ(q) || m.delays+m.dlqs == 0:
		f := e.find(Warning, Cycle, q, "Its dead letters are led back to it, with no delay.", append(evidence, endlessRule)...)
		e.mendCycle(f, q, limits)
	}
}

func describeCycle(c *topology.Cycle) string {
	if len(c.Queues) == 1 {
		return "it dead-letters to itself"
	}
	var names []string
	for _, q := range c.Queues[:min(len(c.Queues), maxExamples)] {
		names = append(names, fmt.Sprintf("%q", q.Name))
	}
	if more := len(c.Queues) - maxExamples; more > 0 {
		names = append(names, fmt.Sprintf("%d more", more))
	}
	return "these dead-letter to each other: " + strings.Join(names, ", ")
}

func (e *exam) mendCycle(f *Finding, q *topology.Queue, limits []limit) {
	keys, liftable := lifting(q, limits)
	switch canRedirect := !isFixed(q, "dead-letter-exchange"); {
	case e.isDLQ(q) && canRedirect && liftable:
		keys["dead-letter-exchange"], keys["dead-letter-routing-key"], keys["dead-letter-strategy"] = nil, nil, nil
		e.fixByPolicy(keys, "Take the DLX and the limits off the DLQ.")
	case canRedirect && (e.isDLQ(q) || e.members(q.Cycle).delays == 0):
		e.giveDLX(q)
	case liftable && len(limits) > 0 && q.Role == topology.Origin && e.members(q.Cycle).delays > 0:
		e.fixByPolicy(keys, "Lift its limits, so that only a rejection sends a message round.")
		f.advise("Or dead-letter it to a DLQ, and have the consumer publish to the delay queue itself.")
	default:
		f.advise("%s with no DLX, or with one that leads to a DLQ outside the cycle.", redeclare)
	}
}
