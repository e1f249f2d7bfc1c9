package triage

import (
	"math"
	"strconv"
	"time"

	"coroner/triage/wire"
)

// Reason is why a letter died.
type Reason string

// The four reasons that RabbitMQ gives, and one for letters that carry none of them.
const (
	Expired       Reason = "expired"
	Maxlen        Reason = "maxlen"
	Rejected      Reason = "rejected"
	DeliveryLimit Reason = "delivery_limit"
	Unknown       Reason = "unknown"
)

// Reasons lists every Reason.
var Reasons = []Reason{Expired, Maxlen, Rejected, DeliveryLimit, Unknown}

func parseReason(s string) Reason {
	for _, reason := range Reasons {
		if s == string(reason) {
			return reason
		}
	}
	return Unknown
}

// death is one entry of x-death. Any client can write that header, so a field
// may be missing or have any type.
type death struct {
	Mark
	exchange      string
	hasExchange   bool // "" is the default exchange
	routingKey    string
	hasRoutingKey bool
	time          time.Time
	count         int64
}

// record is the death headers of one message.
type record struct {
	deaths      wire.Value // x-death, most recent first
	first, last deathHeaders
	send        SendID
}

// deathHeaders is x-first-death-* or x-last-death-*.
type deathHeaders struct {
	Mark
	exchange    string
	hasExchange bool
}

func readRecord(headers wire.Table) record {
	var r record
	for name, value := range headers.Fields() {
		text, isText := value.Text()
		switch name {
		case "x-death":
			r.deaths = value
		case "x-first-death-reason":
			r.first.Reason = text
		case "x-first-death-queue":
			r.first.Queue = text
		case "x-first-death-exchange":
			r.first.exchange, r.first.hasExchange = text, isText
		case "x-last-death-exchange":
			r.last.exchange, r.last.hasExchange = text, isText
		case "x-last-death-reason":
			r.last.Reason = text
		case "x-last-death-queue":
			r.last.Queue = text
		case SendHeader:
			r.send = ParseSendID(text)
		}
	}
	return r
}

// readDeath reports false for an entry that names neither a reason nor a queue.
func readDeath(entry wire.Value) (death, bool) {
	var d death
	table, _ := entry.Table()
	for name, value := range table.Fields() {
		switch name {
		case "reason":
			d.Reason, _ = value.Text()
		case "queue":
			d.Queue, _ = value.Text()
		case "exchange":
			d.exchange, d.hasExchange = value.Text()
		case "routing-keys":
			for key := range value.Elements() {
				d.routingKey, d.hasRoutingKey = key.Text()
				break // the rest are CC keys
			}
		case "time":
			d.time = readTime(value)
		case "count":
			d.count = readCount(value)
		}
	}
	if d.count == 0 && d.Reason != "" {
		d.count = 1
	}
	return d, d.Mark != Mark{}
}

// readNumber also takes the floats and strings that a client leaves behind
// when it passes headers through JSON.
func readNumber(v wire.Value) (int64, bool) {
	if f, ok := v.Float(); ok && math.Abs(f) < 1<<62 {
		return int64(f), true
	}
	if text, ok := v.Text(); ok {
		n, err := strconv.ParseInt(text, 10, 64)
		return n, err == nil
	}
	return v.Int()
}

// maxCount keeps the sum of a forged history inside an int64.
const maxCount = math.MaxInt32

func readCount(v wire.Value) int64 {
	if n, ok := readNumber(v); ok {
		return min(max(n, 0), maxCount)
	}
	return 0
}

// readTime returns the zero time unless v is a time from 1970 to 9999.
func readTime(v wire.Value) time.Time {
	seconds, ok := readNumber(v)
	if text, isText := v.Text(); !ok && isText {
		parsed, err := time.Parse(time.RFC3339, text)
		seconds, ok = parsed.Unix(), err == nil
	}
	if !ok || !isCalendarTime(seconds) {
		return time.Time{}
	}
	return time.Unix(seconds, 0).UTC()
}

// isCalendarTime is false for milliseconds sent in place of seconds, which
// would be dates that neither JSON nor most database drivers accept.
func isCalendarTime(seconds int64) bool {
	const year10000 = 253402300800
	return seconds >= 0 && seconds < year10000
}
