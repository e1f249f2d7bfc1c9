package topology

import (
	"cmp"
	"fmt"
	"slices"
)

// maxSteps bounds the routing of one vhost. 10,000 queues with 30,000 bindings take about 430,000.
const maxSteps = 10_000_000

// Path is where one kind of a queue's dead letters goes.
type Path struct {
	Traffic Traffic // as it is sent to the DLX
	*Route
	// IsAssumed is true if a delay queue's bindings admit this traffic, and no origin is known to send it.
	IsAssumed bool
}

// tracer finds what reaches each queue that has a DLX, and where it goes from there.
type tracer struct {
	*Vhost
	seen     map[arrival]bool
	relayed  map[*Route]bool
	upstream map[*Exchange][]Traffic
}

func (v *Vhost) trace() error {
	t := tracer{v, map[arrival]bool{}, map[*Route]bool{}, map[*Exchange][]Traffic{}}
	dlxs := map[string]bool{}
	for _, q := range v.Queues {
		if q.DLX.IsSet() {
			dlxs[q.DLX.Value] = true
		}
	}
	// What reaches a delay queue is what dies elsewhere, however wide its binding, so such queues come last.
	lateness := map[*Queue]int{}
	for _, q := range v.Queues {
		onlyDLXs := !slices.ContainsFunc(q.Bindings, func(b *Binding) bool { return !dlxs[b.Source.Name] })
		takesAll := slices.ContainsFunc(q.Bindings, func(b *Binding) bool { return b.pattern == anyKey && dlxs[b.Source.Name] })
		lateness[q] = count(q.keepsKey()) * (1 + count(onlyDLXs, takesAll, q.TTL.IsSet(), nameOf(q) != plainName, !q.HasOtherConsumers()))
	}
	for _, q := range slices.SortedStableFunc(slices.Values(v.Queues), func(a, b *Queue) int { return cmp.Compare(lateness[a], lateness[b]) }) {
		if q.DLX.IsSet() {
			t.feed(q)
		}
	}
	if v.steps > maxSteps {
		return fmt.Errorf("following every dead letter takes over %d steps; thousands of keys each reach thousands of bindings", maxSteps)
	}
	return nil
}

// feed kills in the queue each kind of message that publishers can send it.
func (t *tracer) feed(q *Queue) {
	fedByDeaths := len(q.Paths) > 0 && (q.TTL.IsSet() || nameOf(q) != plainName)
	if len(q.Bindings) == 0 && !fedByDeaths {
		t.kill(arrival{q, Traffic{Key: Key(q.Name)}})
	}
	for _, b := range q.Bindings {
		if b.carriesDead && fedByDeaths {
			continue
		}
		for _, traffic := range t.through(b) {
			t.kill(arrival{q, traffic})
		}
	}
}

// through returns what passes a binding. Where its exchange is bound to others, that is taken to come from them.
func (t *tracer) through(b *Binding) (passed []Traffic) {
	if b.Source.Type != Direct && b.Source.Type != Headers {
		for _, traffic := range t.into(b.Source) {
			if t.steps++; t.steps <= maxSteps && traffic.Key.overlaps(b.pattern) {
				passed = append(passed, traffic.past(b, b.pattern.narrow(traffic.Key)))
			}
		}
	}
	if len(passed) == 0 {
		for _, headers := range b.headers.kinds() {
			passed = append(passed, Traffic{headers: headers}.past(b, b.pattern))
		}
	}
	return passed
}

func (t *tracer) into(x *Exchange) []Traffic {
	all, known := t.upstream[x]
	if known {
		return all
	}
	t.upstream[x] = nil // ends a cycle of exchanges
	seen := map[Traffic]bool{}
	for _, b := range x.inbound {
		for _, traffic := range t.through(b) {
			if !seen[traffic] {
				seen[traffic], all = true, append(all, traffic)
			}
		}
	}
	t.upstream[x] = all
	return all
}

// kill follows a dead letter through every further death.
func (t *tracer) kill(start arrival) {
	for pending := []arrival{start}; len(pending) > 0 && t.steps <= maxSteps; pending = pending[1:] {
		q, sent := pending[0].queue, pending[0].traffic
		if q.DeadLetterKey.IsSet() {
			sent.Key, sent.Filter = Key(q.DeadLetterKey.Value), nil
		}
		if t.steps++; t.seen[arrival{q, sent}] {
			continue
		}
		t.seen[arrival{q, sent}] = true
		route := t.sharedRoute(t.exchanges[q.DLX.Value], sent)
		q.Paths = append(q.Paths, Path{Traffic: sent, Route: route})
		if !t.relayed[route] {
			t.relayed[route], pending = true, append(pending, route.relays...)
		}
	}
}

// markAssumed must follow the roles. It follows the dead letters of all but delay queues, and marks the paths that they leave untrodden.
func (v *Vhost) markAssumed() {
	delayed, known, seen := map[arrival]*Route{}, map[arrival]bool{}, map[*Route]bool{}
	var pending []*Route
	for _, q := range v.Queues {
		for _, path := range q.Paths {
			if q.Role == Delay {
				delayed[arrival{q, path.Traffic}] = path.Route
			} else {
				pending = append(pending, path.Route)
			}
		}
	}
	for ; len(pending) > 0; pending = pending[1:] {
		route := pending[0]
		for i := 0; !seen[route] && i < len(route.relays); i++ {
			if next := delayed[route.relays[i]]; next != nil {
				known[route.relays[i]], pending = true, append(pending, next)
			}
		}
		seen[route] = true
	}
	for _, q := range v.Queues {
		for i, path := range q.Paths {
			q.Paths[i].IsAssumed = q.Role == Delay && q.keepsKey() && !known[arrival{q, path.Traffic}]
		}
	}
}
