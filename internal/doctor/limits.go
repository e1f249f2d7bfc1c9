package doctor

import (
	"fmt"
	"time"

	"coroner/internal/topology"
	"coroner/triage"
)

const (
	// endlessLimit is a delivery limit that counts as none, and liftedLimit is what fixes set, since RabbitMQ 3 has no way to say none.
	endlessLimit = 10_000
	liftedLimit  = 1_000_000
)

// limit is a setting by which the broker itself ends a message's stay in a queue.
type limit struct {
	key  string // in a policy
	text string
	by   topology.Giver
}

// killers returns the limits that dead-letter a message, or drop it if there is no DLX.
func killers(q *topology.Queue) (limits []limit) {
	if q.TTL.IsSet() {
		limits = append(limits, timeToLive(q))
	}
	if q.Overflow.Value != topology.RejectPublish {
		limits = append(limits, lengthLimits(q)...)
	}
	// Nothing is delivered from a delay queue.
	if l := q.DeliveryLimit; l.IsSet() && l.Value < endlessLimit && q.Role != topology.Delay {
		limits = append(limits, limit{"delivery-limit", "delivery limit " + triage.FormatCount(l.Value), l.By})
	}
	return limits
}

func lengthLimits(q *topology.Queue) (limits []limit) {
	if q.MaxLength.IsSet() {
		limits = append(limits, limit{"max-length", "length limit " + triage.FormatCount(q.MaxLength.Value), q.MaxLength.By})
	}
	if q.MaxBytes.IsSet() {
		limits = append(limits, limit{"max-length-bytes", "length limit " + triage.Plural(q.MaxBytes.Value, "byte"), q.MaxBytes.By})
	}
	return limits
}

func timeToLive(q *topology.Queue) limit {
	return limit{"message-ttl", "TTL " + formatMillis(q.TTL.Value), q.TTL.By}
}

func expiry(q *topology.Queue) limit {
	return limit{"expires", "deleted after " + formatMillis(q.Expires.Value) + " unused", q.Expires.By}
}

func formatMillis(ms int64) string {
	const century = 100 * 365 * 24 * time.Hour
	return triage.FormatDuration(time.Duration(min(ms, century.Milliseconds())) * time.Millisecond)
}

// cite says where a setting comes from.
func cite(q *topology.Queue, l limit) string {
	switch l.by {
	case topology.ByArgument:
		return fmt.Sprintf("%s, from the argument x-%s", l.text, l.key)
	case topology.ByPolicy:
		return fmt.Sprintf("%s, from the policy %q", l.text, q.Policy.Name)
	case topology.ByOperatorPolicy:
		return fmt.Sprintf("%s, from the operator policy %q", l.text, q.OperatorPolicy.Name)
	}
	return l.text + ", the default of a quorum queue since RabbitMQ 4.0"
}

func citeAll(q *topology.Queue, limits []limit) (evidence []string) {
	for _, l := range limits {
		evidence = append(evidence, cite(q, l))
	}
	return evidence
}

func citeOverflow(q *topology.Queue) string {
	return cite(q, limit{"overflow", "overflow " + q.Overflow.Value, q.Overflow.By})
}

func citeDLX(q *topology.Queue) []string {
	evidence := []string{cite(q, limit{"dead-letter-exchange", "DLX " + exchangeName(q.DLX.Value), q.DLX.By})}
	if key := q.DeadLetterKey; key.IsSet() {
		evidence = append(evidence, cite(q, limit{"dead-letter-routing-key", fmt.Sprintf("dead-letter routing key %q", key.Value), key.By}))
	}
	return evidence
}

func exchangeName(name string) string {
	if name == "" {
		return `"" (the default exchange)`
	}
	return fmt.Sprintf("%q", name)
}

// isFixed reports whether a key is given where no policy can overrule it.
func isFixed(q *topology.Queue, key string) bool {
	return q.Arguments["x-"+key] != nil || q.OperatorPolicy != nil && q.OperatorPolicy.Definition[key] != nil
}

// imposed returns the keys of the limits that the queue's operator policy sets.
func imposed(q *topology.Queue, limits []limit) (keys []string) {
	for _, l := range limits {
		if q.OperatorPolicy != nil && q.OperatorPolicy.Definition[l.key] != nil {
			keys = append(keys, l.key)
		}
	}
	return keys
}

// lifting returns the keys that take the limits off, or false if a policy cannot.
func lifting(q *topology.Queue, limits []limit) (topology.Table, bool) {
	keys := topology.Table{}
	for _, l := range limits {
		if isFixed(q, l.key) {
			return nil, false
		}
		if keys[l.key] = nil; l.key == "delivery-limit" {
			keys[l.key] = liftedLimit
		}
	}
	return keys, true
}

const redeclare = "A policy cannot overrule an argument or an operator policy. Change the operator policy, or move the queue's messages and declare it again"
