package scout

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"

	"coroner/archive"
	"coroner/consumer"
	"coroner/internal/broker"
	"coroner/internal/doctor"
	"coroner/internal/topology"
	"coroner/triage"
)

// Verdict says whether a queue is drained, and why. Why completes a sentence about it.
type Verdict struct {
	archive.Choice
	Named bool // in the source's queues

	isMissing      bool
	awaitsConsumer bool // it is left only because its origin has none
	ours           int  // consumers that the API showed to be Coroner's
	// uncounted is the choice to take it, if it is left only because its consumers could not be counted.
	uncounted *archive.Choice
}

// Choose judges the queues that a source names, then those that it could discover and the other DLQs.
func Choose(source consumer.Source, v *topology.Vhost) (verdicts []Verdict) {
	named := map[string]bool{}
	for _, name := range source.Queues {
		named[name] = true
		verdicts = append(verdicts, judgeNamed(source, name, v.Queue(name)))
	}
	taken := len(source.Queues)
	for _, q := range v.Queues {
		if named[q.Name] || q.Role != topology.DLQ && !matchesAny(source.Discover, q.Name) {
			continue
		}
		verdict := newVerdict(q)
		switch objection := objectionTo(q); {
		case !matchesAny(source.Discover, q.Name):
			verdict.Why = "it is a DLQ that neither queues nor discover matches"
		case matchesAny(source.Exclude, q.Name):
			verdict.Why = "exclude matches it"
		case objection != "":
			verdict.Why, verdict.awaitsConsumer = objection, q.OriginIsIdle && strings.HasPrefix(objection, q.Doubt)
		case taken >= consumer.MaxQueues:
			verdict.Why = fmt.Sprintf("the source has %d queues already; divide them among several processes", consumer.MaxQueues)
		default:
			verdict.Taken, verdict.Why, taken = true, q.Why, taken+1
		}
		verdicts = append(verdicts, verdict)
	}
	return verdicts
}

// Candidates judges each DLQ and delay queue as discovery would if it matched. One that is taken has no Why.
func Candidates(v *topology.Vhost) (verdicts []Verdict) {
	for _, q := range v.Queues {
		if q.Role != topology.Origin && !q.IsShadow() {
			verdict := newVerdict(q)
			verdict.Why = objectionTo(q)
			verdict.Taken = verdict.Why == ""
			verdicts = append(verdicts, verdict)
		}
	}
	return verdicts
}

func matchesAny(globs []triage.Glob, name string) bool {
	return slices.ContainsFunc(globs, func(g triage.Glob) bool { return g.Matches(name) })
}

func newVerdict(q *topology.Queue) Verdict {
	v := Verdict{Choice: archive.Choice{Queue: q.Name}}
	if q.DeliveryLimit.IsSet() {
		v.DeliveryLimit = new(int(min(max(q.DeliveryLimit.Value, 0), math.MaxInt32)))
	}
	if q.Load != nil {
		v.ours = q.Load.Ours
	}
	return v
}

func judgeNamed(source consumer.Source, name string, q *topology.Queue) Verdict {
	if q == nil { // were it tried, it could be taken as soon as it is declared, and before it is judged
		return Verdict{Choice: archive.Choice{Queue: name, Why: "the queue does not exist; create it, or check its name and the vhost"}, Named: true, isMissing: true}
	}
	v := newVerdict(q)
	v.Named, v.Why = true, unfit(q)
	if v.Why == "" && q.Role == topology.Delay {
		v.IsDelay, v.Why = true, delayObjection(q)+"; to drain it all the same, give its source allow_delay_queues: true in the config file"
	}
	v.Taken = v.Why == "" || v.IsDelay && source.AllowDelayQueues
	return v
}

// unfit says why a queue must not be drained whatever it is for, or returns "".
func unfit(q *topology.Queue) string {
	switch {
	case q.Type == topology.Stream:
		return "it is a stream, which keeps acknowledged messages; dead-letter to a classic or quorum queue"
	case q.Exclusive:
		return "it is exclusive to another connection"
	case q.AutoDelete:
		return "it is auto-delete, so the broker would delete it with its backlog when Coroner disconnects; declare it again without that"
	}
	return ""
}

func delayObjection(q *topology.Queue) string {
	return "it is a retry delay queue, whose messages are alive: " + q.Why
}

// objectionTo says why discovery would leave a queue that matches, or returns "".
func objectionTo(q *topology.Queue) string {
	switch {
	case q.IsShadow():
		return "it holds a trial's copies of another DLQ's letters; name it in queues to drain it"
	case q.Role == topology.Delay:
		return delayObjection(q)
	case unfit(q) != "":
		return unfit(q)
	case q.HasOtherConsumers():
		return otherConsumers
	case q.Role != topology.DLQ && q.IsTarget:
		return "it gets dead letters, but also messages that are alive"
	case q.Role != topology.DLQ:
		return "no queue dead-letters to it, and it is no known framework's error queue"
	case q.Doubt != "":
		return q.Doubt + "; name it in queues if it is a DLQ"
	case strings.ContainsFunc(q.Name, unicode.IsControl):
		return "its name has a control character"
	}
	return ""
}

const otherConsumers = "it has consumers that are not Coroner's"

// Vet asks the broker itself about each queue that is about to be discovered, since the
// API learns of a consumer seconds late. It leaves those that have one it cannot account for.
// isNew picks the queues, and known is what the store says of the DLQs.
func Vet(ctx context.Context, source consumer.Source, verdicts []Verdict, known []triage.DLQStatus, isNew func(queue string) bool) {
	held := map[triage.DLQ]int{}
	for _, status := range known {
		if status.Holder.Token != "" {
			held[status.DLQ] = 1
		}
	}
	var conn *broker.Conn
	var err error
	for i := range verdicts {
		v := &verdicts[i]
		if v.Named || !v.Taken || !isNew(v.Queue) {
			continue
		}
		if conn == nil && (err == nil || errors.Is(err, broker.ErrRefused)) {
			if conn, err = broker.Dial(ctx, source.Endpoint, "coroner discovery", nil); err == nil {
				opened := conn
				defer opened.Close()
				defer context.AfterFunc(ctx, func() { opened.Close() })()
			}
		}
		var depth broker.Depth
		if conn != nil {
			if depth, err = conn.Depth(v.Queue); err != nil {
				conn.Close()
				conn = nil
			}
		}
		if err != nil {
			v.uncounted = new(v.Choice)
			v.Taken, v.Why = false, "its consumers cannot be counted: "+err.Error()
		} else if depth.Consumers > max(v.ours, held[source.DLQ(v.Queue)]) {
			v.Taken, v.Why = false, "it has consumers that are not known to be Coroner's"
		}
	}
}

// Recall is Choose for when the API cannot be asked. It goes by earlier choices,
// as far as the source still wants them, and takes a named queue of which nothing is known.
func Recall(source consumer.Source, earlier []archive.Choice) (verdicts []Verdict) {
	byName := map[string]archive.Choice{}
	for _, c := range earlier {
		byName[c.Queue] = c
	}
	for _, name := range source.Queues {
		c, known := byName[name]
		if delete(byName, name); !known || c.IsDelay {
			c.Queue, c.Taken = name, !known || source.AllowDelayQueues
		}
		verdicts = append(verdicts, Verdict{Choice: c, Named: true})
	}
	for _, c := range earlier {
		// Only a discovered queue is taken with a reason.
		if _, unnamed := byName[c.Queue]; unnamed && c.Taken && c.Why != "" && !c.IsDelay &&
			matchesAny(source.Discover, c.Queue) && !matchesAny(source.Exclude, c.Queue) {
			verdicts = append(verdicts, Verdict{Choice: c})
		}
	}
	return verdicts
}

// recallable returns the choices to go by while the API is down. Those that are not in force must be vetted again.
func recallable(verdicts []Verdict) []archive.Choice {
	choices := lasting(verdicts)
	for _, v := range verdicts {
		if v.uncounted != nil {
			choices = append(choices, *v.uncounted)
		}
	}
	return choices
}

// lasting returns the choices that are in force.
func lasting(verdicts []Verdict) (choices []archive.Choice) {
	for _, v := range verdicts {
		if v.Taken || v.Named && !v.isMissing {
			choices = append(choices, v.Choice)
		}
	}
	return choices
}

// Plan tells the doctor of the verdicts.
func Plan(verdicts []Verdict, rules *triage.Rules) *doctor.Plan {
	plan := &doctor.Plan{Drained: map[string]bool{}, Refused: map[string]string{}, Unreadable: map[string]bool{}, Republishes: len(rules.Republishing()) > 0}
	for _, v := range verdicts {
		if v.Taken {
			plan.Drained[v.Queue] = true
		} else if v.Named {
			plan.Refused[v.Queue] = v.Why
		}
	}
	return plan
}

// Claims keeps two sources of one broker and vhost from draining the same queue.
type Claims map[place]string

type place struct{ broker, vhost, queue string }

func placeOf(source consumer.Source, queue string) place {
	return place{source.Endpoint.String(), source.Endpoint.Vhost(), queue}
}

// NewClaims gives each source the queues that it names.
func NewClaims(sources []consumer.Source) Claims {
	claims := Claims{}
	for _, source := range sources {
		for _, queue := range source.Queues {
			claims[placeOf(source, queue)] = source.Name
		}
	}
	return claims
}

// Settle returns the verdicts without the queues that another source has, and claims the rest.
func (c Claims) Settle(source consumer.Source, verdicts []Verdict) []Verdict {
	verdicts = slices.Clone(verdicts)
	for i, v := range verdicts {
		if other, claimed := c[placeOf(source, v.Queue)]; claimed && other != source.Name {
			verdicts[i].Taken, verdicts[i].Why = false, "the source "+other+" has it"
		} else if v.Taken {
			c[placeOf(source, v.Queue)] = source.Name
		}
	}
	return verdicts
}

// Apply returns the source with just the queues that are taken.
func Apply(source consumer.Source, verdicts []Verdict) consumer.Source {
	source.Queues, source.OwnLimits = nil, map[string]int{}
	for _, v := range verdicts {
		if !v.Taken {
			continue
		}
		if source.Queues = append(source.Queues, v.Queue); v.DeliveryLimit != nil {
			source.OwnLimits[v.Queue] = *v.DeliveryLimit
		}
	}
	return source
}
