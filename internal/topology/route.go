package topology

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Traffic is a kind of message, as far as routing goes.
type Traffic struct {
	Key     Key
	headers *headerTest
	// Filter, unless nil, is a plugin's exchange that it came through, which may pass only some of these keys.
	Filter *Exchange
}

// past returns the part of it, with these keys, that has passed a binding.
func (t Traffic) past(b *Binding, key Key) Traffic {
	switch t.Key = key; {
	case key.IsLiteral() || b.pattern != anyKey:
		t.Filter = nil
	case !b.Source.HasKnownType():
		t.Filter = b.Source
	}
	return t
}

// String names its keys and headers.
func (t Traffic) String() string {
	text := fmt.Sprintf("the key %q", t.Key)
	if t.Key == anyKey {
		text = "any key"
	} else if !t.Key.IsLiteral() {
		text = fmt.Sprintf("keys like %q", t.Key)
	}
	var headers []string
	for _, h := range t.headers.list() {
		headers = append(headers, h.name+"="+h.value)
	}
	if headers != nil {
		text += " and the headers " + strings.Join(headers, ", ")
	}
	return text
}

// Route is what becomes of some traffic at an exchange. Queues share it.
type Route struct {
	Exchange *Exchange // nil if it does not exist
	Queues   []*Queue  // that some or all of the traffic reaches
	Keepers  []*Queue  // those of them that are not the copies of a trial
	// Bindings and Alternates are what it passes on the way. The latter are exchanges that hand it to their alternate.
	Bindings   []*Binding
	Alternates []*Exchange
	// Loses is true if some of it reaches no queue. LostKey is then one such key.
	Loses   bool
	LostKey Key
	// ByName is true if keys that are not known meet the default exchange. Each then reaches
	// the queue of that name, if there happens to be one. Queues leaves those out.
	ByName bool
	// Opaque is an exchange on the way whose routing cannot be told, or nil.
	Opaque *Exchange
	// Fleeting is the exchanges on the way that are not durable, or are auto-delete.
	Fleeting []*Exchange
	// NeedsTransient is true if some of it would reach no queue without those that are not durable.
	NeedsTransient bool

	relays []arrival // at queues that would pass the key on
}

type arrival struct {
	queue   *Queue
	traffic Traffic
}

type routeKey struct {
	exchange *Exchange
	traffic  Traffic
}

// Route follows some traffic from the exchange of that name. It is not safe for concurrent use.
func (v *Vhost) Route(exchange string, t Traffic) *Route {
	return v.follow(v.exchanges[exchange], t, false)
}

// Loses reports whether a message with one key and no headers surely reaches no queue. It is not safe for concurrent use.
func (v *Vhost) Loses(exchange, key string) bool {
	return !v.delivers(v.exchanges[exchange], Traffic{Key: Key(key)}, map[*Exchange]bool{})
}

// sharedRoute returns the same route for all traffic that fares the same, and notes that dead letters take it.
func (v *Vhost) sharedRoute(x *Exchange, t Traffic) *Route {
	if x == nil {
		t = Traffic{Key: anyKey}
	} else if x.Type == Fanout && t != (Traffic{Key: anyKey}) && !slices.ContainsFunc(x.Bindings, needsKey) && len(x.Bindings) > 0 {
		t = Traffic{Key: anyKey}
	}
	key := routeKey{x, t}
	if v.routes[key] == nil {
		v.routes[key] = v.follow(x, t, true)
		v.Routes = append(v.Routes, v.routes[key])
	}
	return v.routes[key]
}

func needsKey(b *Binding) bool { return b.Queue == nil || b.Queue.keepsKey() }

// keepsKey reports whether the queue dead-letters under the key that a message came with.
func (q *Queue) keepsKey() bool { return q.DLX.IsSet() && !q.DeadLetterKey.IsSet() }

func (v *Vhost) follow(x *Exchange, t Traffic, isDead bool) *Route {
	w := walk{vhost: v, route: &Route{Exchange: x}, seen: map[routeKey]bool{}, reached: map[*Queue]bool{}, isDead: isDead}
	w.visit(x, t)
	w.route.LostKey, w.route.Loses = w.lostKey(t, nil)
	gone := map[*Exchange]bool{}
	for _, x := range w.route.Fleeting {
		if x.Transient {
			gone[x] = true
		}
	}
	if len(gone) > 0 {
		_, w.route.NeedsTransient = w.lostKey(t, gone)
	}
	return w.route
}

// lostKey finds one that reaches no queue if some exchanges are gone.
// Any traffic that is lost is lost for one of the keys that the exchanges on the way tell apart.
func (w *walk) lostKey(t Traffic, gone map[*Exchange]bool) (_ Key, found bool) {
	for _, key := range append([]Key{t.Key}, w.keys...) {
		for _, sample := range key.samples() {
			seen := map[*Exchange]bool{}
			maps.Copy(seen, gone)
			if t.Key.overlaps(sample) && !w.vhost.delivers(w.route.Exchange, Traffic{Key: sample, headers: t.headers}, seen) {
				return sample, true
			}
		}
	}
	return "", false
}

// match returns the bindings that some of the traffic matches. isKnown is false if there may be more.
func (v *Vhost) match(x *Exchange, t Traffic) (found []*Binding, isKnown bool) {
	if x.index == nil {
		x.index = newBindingIndex(x)
	}
	steps := 0
	switch isKnown = true; x.Type {
	case Fanout:
		found = x.Bindings
	case Direct, Topic:
		found, steps = x.index.byKey.find(t.Key)
	case Headers:
		found, steps = x.index.findByHeaders(t.headers.list())
		isKnown = !x.index.usesX || len(found) > 0
	default:
		isKnown = false
	}
	v.steps += 1 + steps + len(found)
	return found, isKnown
}

// alternate returns nil if the exchange has none that exists.
func (v *Vhost) alternate(x *Exchange) *Exchange {
	if !x.Alternate.IsSet() {
		return nil
	}
	return v.exchanges[x.Alternate.Value]
}

// delivers is false if one message surely reaches no queue but the copies of a trial.
func (v *Vhost) delivers(x *Exchange, message Traffic, seen map[*Exchange]bool) bool {
	if x == nil || seen[x] {
		return false
	}
	if seen[x] = true; x.Name == "" {
		return v.queues[string(message.Key)] != nil
	}
	found, isKnown := v.match(x, message)
	if len(found) == 0 {
		return !isKnown || v.delivers(v.alternate(x), message, seen)
	}
	return slices.ContainsFunc(found, func(b *Binding) bool {
		return b.Queue != nil && !b.Queue.IsShadow() || v.delivers(b.Exchange, message, seen)
	})
}

// walk visits all that some traffic can reach.
type walk struct {
	vhost   *Vhost
	route   *Route
	isDead  bool
	seen    map[routeKey]bool
	reached map[*Queue]bool
	keys    []Key // with which it enters further exchanges
}

func (w *walk) visit(x *Exchange, t Traffic) {
	if x == nil || w.seen[routeKey{x, t}] || w.vhost.steps > maxSteps {
		return
	}
	w.seen[routeKey{x, t}], x.carriesDead = true, x.carriesDead || w.isDead
	if (x.Transient || x.AutoDelete) && !slices.Contains(w.route.Fleeting, x) {
		w.route.Fleeting = append(w.route.Fleeting, x)
	}
	if x.Name == "" {
		w.route.ByName = w.route.ByName || !t.Key.IsLiteral()
		w.arrive(w.vhost.queues[string(t.Key)], t)
		return
	}
	found, isKnown := w.vhost.match(x, t)
	if !isKnown {
		w.route.Opaque = x
	}
	if x.Type == Headers && len(found) == 0 { // a message may have more headers than are known
		found, w.vhost.steps = x.Bindings, w.vhost.steps+len(x.Bindings)
	}
	for _, b := range found {
		w.route.Bindings, b.carriesDead = append(w.route.Bindings, b), b.carriesDead || w.isDead
		passed := t.past(b, t.Key.narrow(b.pattern))
		if b.Queue != nil {
			w.arrive(b.Queue, passed)
			continue
		}
		w.keys = append(w.keys, passed.Key)
		w.visit(b.Exchange, passed)
	}
	if alternate := w.vhost.alternate(x); alternate != nil && isKnown && slices.ContainsFunc(t.Key.samples(), func(sample Key) bool {
		found, _ := w.vhost.match(x, Traffic{Key: sample, headers: t.headers})
		return len(found) == 0
	}) {
		w.route.Alternates = append(w.route.Alternates, x)
		w.visit(alternate, t)
	}
}

func (w *walk) arrive(q *Queue, t Traffic) {
	if q == nil {
		return
	}
	if !w.reached[q] {
		w.reached[q], w.route.Queues = true, append(w.route.Queues, q)
		if !q.IsShadow() {
			w.route.Keepers = append(w.route.Keepers, q)
		}
	}
	if q.keepsKey() {
		w.route.relays = append(w.route.relays, arrival{q, t})
	}
}
