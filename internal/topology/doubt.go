package topology

import (
	"fmt"
	"slices"
	"strings"
)

// doubt says why what looks like a DLQ may be a work queue whose consumers are down, or returns "".
func (v *Vhost) doubt(q *Queue, fed *feeders, uses exchangeUses) string {
	switch {
	case nameOf(q) == delayName:
		return "it is named like a delay queue"
	case q.circles():
		return "it dead-letters back towards its origin, so it may be part of a retry loop"
	case fed.delay != nil && (nameOf(q) != deadName || len(fed.origins) == 0 && uses.shared(q) != nil):
		return fmt.Sprintf("the delay queue %q feeds it, so its messages may be alive", fed.delay.Name)
	case nameOf(q) == deadName:
		return ""
	case uses.shared(q) != nil:
		return fmt.Sprintf("publishers may use its exchange %q too, so its messages may be alive", uses.shared(q).Name)
	case q.DLX.By == ByArgument && !q.TTL.IsSet(), v.queues[q.Name+"_error"] != nil, v.queues[q.Name+"_skipped"] != nil:
		return "it has a place for its own failures, so an application may consume it"
	}
	return ""
}

// idleFeeder returns a queue that dead-letters to it and may be a delay queue, unless the names settle that.
// origin is nil for a framework's error queue.
func (q *Queue) idleFeeder(origin *Queue, fed *feeders, uses exchangeUses) *Queue {
	switch {
	case nameOf(q) == deadName && (fed.certain || uses.shared(q) == nil):
		return nil
	case fed.idle != nil && fed.idle != q:
		return fed.idle
	case origin == nil || fed.certain || nameOf(q) == deadName:
		return nil
	}
	onlyDLXs := len(q.Bindings) > 0 && !slices.ContainsFunc(q.Bindings, func(b *Binding) bool { return !uses.of(b.Source).isNamedDead })
	if q.looksDead() && (onlyDLXs || strings.Contains(q.Name, origin.Name)) {
		return nil
	}
	return origin
}

// exchangeUse is the signs that publishers use an exchange which dead letters pass.
type exchangeUse struct {
	isNamedDead bool
	// plain is up to two bindings, to different places that are not named for failures.
	plain []*Binding
	// isFed is true if another exchange may hand it live messages.
	isFed bool
}

type exchangeUses map[*Exchange]*exchangeUse

// shared returns an exchange of the queue's that carries dead letters and seemingly live messages too, or nil.
func (uses exchangeUses) shared(q *Queue) *Exchange {
	for _, b := range q.Bindings {
		if b.Source.carriesDead && uses.mayCarryLive(b) {
			return b.Source
		}
	}
	return nil
}

func (uses exchangeUses) mayCarryLive(b *Binding) bool {
	use := uses.of(b.Source)
	return !use.isNamedDead && (use.isFed || !b.carriesDead || slices.ContainsFunc(use.plain, b.leadsElsewhere))
}

func (b *Binding) leadsElsewhere(other *Binding) bool {
	return b.Queue != other.Queue || b.Exchange != other.Exchange
}

func (uses exchangeUses) of(x *Exchange) *exchangeUse {
	if uses[x] != nil {
		return uses[x]
	}
	use := &exchangeUse{isNamedDead: kindOf(x.Name) == deadName}
	uses[x] = use // ends a cycle of exchanges
	if use.isNamedDead {
		return use
	}
	for _, b := range x.Bindings {
		isPlain := b.Queue != nil && nameOf(b.Queue) == plainName && !b.Queue.IsShadow() || b.Exchange != nil && kindOf(b.Exchange.Name) == plainName
		if isPlain && (len(use.plain) == 0 || len(use.plain) == 1 && b.leadsElsewhere(use.plain[0])) {
			use.plain = append(use.plain, b)
		}
	}
	use.isFed = slices.ContainsFunc(x.inbound, uses.mayCarryLive)
	return use
}
