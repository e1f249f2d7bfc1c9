package topology

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Role is what a queue is for, as far as the topology shows.
type Role uint8

// The roles.
const (
	Origin Role = iota // applications consume it
	Delay              // its messages are alive, and wait to expire into another queue
	DLQ
)

// targets is the queues that some dead letters reach, in sum.
type targets struct {
	working  *Queue // one that applications evidently consume
	notDead  bool   // one is not named like a DLQ
	anyQueue bool
}

// feeders is the queues whose dead letters take a route or reach a queue, in sum.
type feeders struct {
	// origins are up to two that are no delay queues, so that one is left when a queue feeds itself.
	origins []*Queue
	delay   *Queue
	// idle is one that is declared like a delay queue, and has no consumer to show that it is none.
	idle *Queue
	// certain is true if one could not be a delay queue under another name.
	certain bool
}

func (f *feeders) add(other feeders) {
	for _, q := range other.origins {
		if len(f.origins) < 2 && !slices.Contains(f.origins, q) {
			f.origins = append(f.origins, q)
		}
	}
	f.delay, f.idle, f.certain = cmp.Or(f.delay, other.delay), cmp.Or(f.idle, other.idle), f.certain || other.certain
}

// IsPublishedTo reports whether the queue is bound to an exchange that no dead letter passes.
func (q *Queue) IsPublishedTo() bool {
	return slices.ContainsFunc(q.Bindings, func(b *Binding) bool { return !b.Source.carriesDead })
}

func (q *Queue) looksDead() bool {
	return nameOf(q) == deadName || nameOf(q) == failureName && !q.IsPublishedTo()
}

func (q *Queue) couldDelay() bool {
	return q.DLX.IsSet() && (q.TTL.IsSet() || nameOf(q) == delayName) && !q.HasOtherConsumers()
}

// isSurelyOrigin does not go by the lack of a TTL, since publishers can give each message its own.
// Nor does it go by a limit that may be meant for all queues.
func (q *Queue) isSurelyOrigin() bool {
	isOwn := func(limit Setting[int64]) bool {
		return limit.By == ByArgument || limit.By == ByPolicy && q.DLX.By == ByPolicy
	}
	return q.HasOtherConsumers() || !q.couldDelay() && (isOwn(q.MaxLength) || isOwn(q.MaxBytes) || isOwn(q.DeliveryLimit))
}

func (v *Vhost) assignRoles() {
	reached := map[*Route]targets{}
	for _, route := range v.Routes {
		var t targets
		for _, q := range route.Queues {
			t.anyQueue, t.notDead = true, t.notDead || nameOf(q) != deadName
			if !q.looksDead() && !q.couldDelay() && (q.HasOtherConsumers() || q.IsPublishedTo() || q.DLX.IsSet() && (q.Cycle == nil || q.circles())) {
				t.working = q
			}
		}
		reached[route] = t
	}
	namedDelay := map[*Cycle]bool{}
	for _, q := range v.Queues {
		if q.circles() && q.couldDelay() && nameOf(q) != plainName {
			namedDelay[q.Cycle] = true
		}
	}
	for _, q := range v.Queues {
		var t targets
		for _, path := range q.Paths {
			more := reached[path.Route]
			t = targets{cmp.Or(t.working, more.working), t.notDead || more.notDead, t.anyQueue || more.anyQueue}
		}
		if q.Why = q.whyDelay(t, namedDelay[q.Cycle]); q.Why != "" {
			q.Role = Delay
		}
	}
	fed, uses := v.feeders(), exchangeUses{}
	for _, q := range v.Queues {
		if q.Role == Origin {
			v.judgeAsDLQ(q, fed[q], uses)
		}
	}
	v.doubtRelays()
}

// whyDelay returns "" for a queue that is none.
func (q *Queue) whyDelay(t targets, cycleHasNamedDelay bool) string {
	switch {
	case strings.HasSuffix(q.Name, ".DQ"):
		return "Dramatiq keeps delayed messages in it"
	case nameOf(q) == delayName && q.TTL.IsSet() && q.circles():
		return "its messages expire back towards the queue that they came from"
	case !q.couldDelay():
		return ""
	case t.working != nil && t.working != q:
		return fmt.Sprintf("its messages expire into %q, which applications consume", t.working.Name)
	case q.circles() && t.notDead && (nameOf(q) != plainName || !cycleHasNamedDelay):
		return "its messages expire back towards the queue that they came from"
	case nameOf(q) == delayName && (t.notDead || !t.anyQueue):
		return "it is named like one, has a DLX and has no consumer"
	}
	return ""
}

func (v *Vhost) feeders() map[*Queue]*feeders {
	byRoute := map[*Route]*feeders{}
	for _, route := range v.Routes {
		byRoute[route] = &feeders{}
	}
	byQueue := map[*Queue]*feeders{}
	for _, q := range v.Queues {
		byQueue[q] = &feeders{}
		own := feeders{origins: []*Queue{q}, certain: q.isSurelyOrigin() && (q.Cycle == nil || q.circles())}
		if q.Role == Delay {
			own = feeders{delay: q}
		} else if q.couldDelay() && nameOf(q) != deadName {
			own.idle = q
		}
		for _, path := range q.Paths {
			byRoute[path.Route].add(own)
		}
	}
	for _, route := range v.Routes {
		for _, q := range route.Queues {
			byQueue[q].add(*byRoute[route])
		}
	}
	return byQueue
}

func (v *Vhost) judgeAsDLQ(q *Queue, fed *feeders, uses exchangeUses) {
	var origin *Queue
	if at := slices.IndexFunc(fed.origins, func(other *Queue) bool { return other != q }); at >= 0 {
		origin = fed.origins[at]
	} else if nameOf(q) == deadName && !q.circles() {
		origin = fed.delay
	}
	q.IsTarget = origin != nil || fed.delay != nil
	switch framework := v.framework(q); {
	case origin != nil && (q.looksDead() || !q.circles() && !q.IsPublishedTo()):
		q.Role, q.Why = DLQ, fmt.Sprintf("%q dead-letters to it", origin.Name)
	case framework != "":
		q.Role, q.Why, origin = DLQ, "it is an error queue of "+framework, nil
	default:
		return
	}
	if q.Doubt = v.doubt(q, fed, uses); q.Doubt != "" {
		return
	}
	if idle := q.idleFeeder(origin, fed, uses); idle != nil {
		q.Doubt, q.OriginIsIdle = fmt.Sprintf("%q has no consumer, so that may be a delay queue and these messages alive", idle.Name), true
	}
}

// doubtRelays marks each DLQ whose messages may expire into anything but another DLQ.
func (v *Vhost) doubtRelays() {
	onlyToDLQs := map[*Route]bool{}
	for _, route := range v.Routes {
		onlyToDLQs[route] = !route.Loses && route.Opaque == nil &&
			!slices.ContainsFunc(route.Queues, func(q *Queue) bool { return q.Role != DLQ || !q.looksDead() })
	}
	for _, q := range v.Queues {
		if q.Role == DLQ && q.TTL.IsSet() && slices.ContainsFunc(q.Paths, func(p Path) bool { return !onlyToDLQs[p.Route] }) {
			q.Doubt, q.OriginIsIdle = "it has a TTL and a DLX, so it may be a delay queue", false
		}
	}
}
