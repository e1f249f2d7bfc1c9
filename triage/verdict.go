package triage

import (
	"cmp"
	"time"
)

// Verdict says why and where a letter died.
type Verdict struct {
	Reason      Reason
	Origin      string // the queue where it failed
	Exchange    string // the exchange it was published to, if HasExchange
	HasExchange bool
	RoutingKey  string    // the key it was published with
	DiedAt      time.Time // zero if not recorded
	Repeat      bool      // it died this way more than once, and DiedAt is the first time
	DeathCount  int64     // the sum over the whole history
	Looping     bool
	First, Last Mark
}

// Mark is the broker's note of a letter's first or last death.
type Mark struct {
	Reason string
	Queue  string
}

// loopingCount is how often a letter must die one way to count as looping.
const loopingCount = 10

// history sums up the entries of x-death.
type history struct {
	cause, latest, oldest death

	count   int64
	looping bool
}

func (r *record) history(dlq string) (h history) {
	entries := 0
	for entry := range r.deaths.Elements() {
		d, ok := readDeath(entry)
		if !ok {
			continue
		}
		if entries++; entries == 1 {
			h.cause, h.latest = d, d
		} else if entries == 2 && waitedForRetry(h.latest, d) {
			h.cause = d
		}
		h.oldest = d
		h.count += d.count
		h.looping = h.looping || d.Queue == dlq || d.count >= loopingCount
	}
	return h
}

func classify(dlq, deliveryKey string, record *record) Verdict {
	h := record.history(dlq)
	v, cause := Verdict{DeathCount: h.count, Looping: h.looping}, h.cause
	v.Reason = parseReason(cause.Reason)
	v.Origin = cleanName(cause.Queue)
	v.Exchange, v.HasExchange = cleanName(cause.exchange), cause.hasExchange
	v.RoutingKey = cleanName(deliveryKey)
	if cause.hasRoutingKey {
		v.RoutingKey = cleanName(cause.routingKey)
	}
	v.DiedAt, v.Repeat = cause.time, cause.count > 1
	// The history is reordered by repeats, so only the header knows the first death.
	// But RabbitMQ 3.10 does not maintain x-last-death, and passes on a stale one.
	v.First, v.Last = record.first.or(h.oldest.Mark), h.latest.or(record.last.Mark)
	return v
}

// waitedForRetry reports whether the latest death only ended a wait in a retry
// delay queue, which the letter entered by being rejected from another.
func waitedForRetry(latest, previous death) bool {
	return Reason(latest.Reason) == Expired && Reason(previous.Reason) == Rejected &&
		previous.Queue != "" && previous.Queue != latest.Queue
}

// or returns a clean copy of m, or of fallback if m is blank.
func (m Mark) or(fallback Mark) Mark {
	m = cmp.Or(m, fallback)
	return Mark{Reason: cleanName(m.Reason), Queue: cleanName(m.Queue)}
}

// firstRabbitMQ precedes any real death.
var firstRabbitMQ = time.Date(2007, time.January, 1, 0, 0, 0, 0, time.UTC)

// CountedAt is the time that rates go by: when the letter died, or else when it
// was received. The broker does not record the time of a repeated death.
func (v *Verdict) CountedAt(received time.Time) time.Time {
	if v.Repeat {
		return received
	}
	return v.plausibleDeath(received)
}

func (v *Verdict) plausibleDeath(received time.Time) time.Time {
	if v.DiedAt.Before(firstRabbitMQ) || v.DiedAt.After(received) {
		return received
	}
	return v.DiedAt
}
