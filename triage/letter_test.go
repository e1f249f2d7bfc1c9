package triage_test

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"coroner/triage"
	"coroner/triage/wire"
	"coroner/triage/wire/wiretest"
)

var (
	dlq  = triage.DLQ{Source: "default", Vhost: "/", Queue: "dlq"}
	noon = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)
)

func examine(headers wire.Table) *triage.Letter {
	return triage.Examine(dlq, triage.Message{RoutingKey: "delivered", Header: wiretest.Frame(headers, "", 0)})
}

func withHistory(entries ...any) *triage.Letter {
	return examine(wiretest.Encode(amqp.Table{"x-death": entries}))
}

func death(reason, queue string, count int64) amqp.Table {
	return amqp.Table{"reason": reason, "queue": queue, "count": count, "time": noon}
}

func TestVerdicts(t *testing.T) {
	type summary struct {
		reason  triage.Reason
		origin  string
		deaths  int64
		looping bool
	}
	for name, c := range map[string]struct {
		history []any
		want    summary
	}{
		"empty":                  {nil, summary{triage.Unknown, "", 0, false}},
		"strings":                {[]any{"a", "b"}, summary{triage.Unknown, "", 0, false}},
		"junk before an entry":   {[]any{nil, amqp.Table{}, death("maxlen", "q", 1)}, summary{triage.Maxlen, "q", 1, false}},
		"reason of the future":   {[]any{death("evicted", "q", 1)}, summary{triage.Unknown, "q", 1, false}},
		"no count":               {[]any{amqp.Table{"reason": []byte("expired")}}, summary{triage.Expired, "", 1, false}},
		"count through JSON":     {[]any{amqp.Table{"reason": "rejected", "count": 3.0}}, summary{triage.Rejected, "", 3, false}},
		"nine times":             {[]any{death("rejected", "q", 9), death("expired", "w", 9)}, summary{triage.Rejected, "q", 18, false}},
		"ten times":              {[]any{death("rejected", "q", 1), death("expired", "w", 10)}, summary{triage.Rejected, "q", 11, true}},
		"been in the DLQ":        {[]any{death("rejected", "q", 1), death("expired", "dlq", 1)}, summary{triage.Rejected, "q", 2, true}},
		"retry delay":            {[]any{death("expired", "w", 1), death("rejected", "q", 1)}, summary{triage.Rejected, "q", 2, false}},
		"expired where rejected": {[]any{death("expired", "q", 1), death("rejected", "q", 1)}, summary{triage.Expired, "q", 2, false}},
		"expired after waiting": {
			[]any{death("expired", "q", 1), death("expired", "w", 1), death("rejected", "q", 1)},
			summary{triage.Expired, "q", 3, false},
		},
		"forged": {
			[]any{death("rejected", strings.Repeat("q", 9000), math.MaxInt64), death("maxlen", "q", math.MaxInt64)},
			summary{triage.Rejected, strings.Repeat("q", 255), 2 * math.MaxInt32, true},
		},
	} {
		l := withHistory(c.history...)
		assert.Equal(t, c.want, summary{l.Reason, l.Origin, l.DeathCount, l.Looping}, name)
	}
}

func TestFirstAndLastDeathFallBackOnTheHistory(t *testing.T) {
	history := []any{death("maxlen", "c", 1), death("rejected", "b", 1), death("expired", "a", 1)}
	l := withHistory(history...)
	assert.Equal(t, []triage.Mark{{"expired", "a"}, {"maxlen", "c"}}, []triage.Mark{l.First, l.Last})

	l = examine(wiretest.Encode(amqp.Table{"x-death": history, "x-first-death-reason": "rejected", "x-first-death-queue": "b"}))
	assert.Equal(t, triage.Mark{Reason: "rejected", Queue: "b"}, l.First)
}

func TestRatesGoByTheDeathWhereItsTimeIsPlausible(t *testing.T) {
	received := noon.Add(48 * time.Hour)
	for name, c := range map[string]struct {
		time            any
		count           int64
		died, countedAt time.Time
	}{
		"backlog":      {noon, 1, noon, noon},
		"as text":      {"2026-03-01T13:00:00+01:00", 1, noon, noon},
		"repeat":       {noon, 2, noon, received},
		"future":       {received.Add(time.Hour), 1, received.Add(time.Hour), received},
		"1970":         {time.Unix(5, 0), 1, time.Unix(5, 0).UTC(), received},
		"milliseconds": {time.Unix(noon.UnixMilli(), 0), 1, time.Time{}, received},
		"missing":      {nil, 1, time.Time{}, received},
	} {
		l := withHistory(amqp.Table{"reason": "expired", "time": c.time, "count": c.count})
		assert.Equal(t, []time.Time{c.died, c.countedAt}, []time.Time{l.DiedAt, l.CountedAt(received)}, name)
	}
}

func TestHeadersAsJSON(t *testing.T) {
	l := examine(wiretest.Encode(amqp.Table{
		"text": "\"é\"\\\n\x00", "utf8 bytes": []byte("hi"), "bytes": []byte{0xff}, "void": nil, "bool": true,
		"int": int8(-8), "uint": uint32(math.MaxUint32), "float": float32(1.1), "nan": math.NaN(),
		"decimal": amqp.Decimal{Scale: 2, Value: -12345}, "time": noon, "array": []any{[]any{}, amqp.Table{}, "["},
	}))
	assert.JSONEq(t, `{
		"text": "\"é\"\\\n\ufffd", "utf8 bytes": "hi", "bytes": {"base64": "/w=="}, "void": null, "bool": true,
		"int": -8, "uint": 4294967295, "float": 1.1, "nan": "NaN",
		"decimal": -123.45, "time": "2026-03-01T12:00:00Z", "array": [[], {}, "["]}`, l.Headers)
}

func TestHugeHeadersAreCutFromTheJSONOnly(t *testing.T) {
	table := amqp.Table{"huge": strings.Repeat("x", 2<<20)}
	assert.JSONEq(t, `{"huge": "(omitted: see header_frame)"}`, examine(wiretest.Encode(table)).Headers)

	many := make([]any, 100)
	for i := range many {
		many[i] = strings.Repeat("\x01", 100_000)
	}
	l := examine(wiretest.Encode(amqp.Table{"many": many}))
	assert.True(t, json.Valid([]byte(l.Headers)))
	assert.Less(t, len(l.Headers), 5<<20)
}

func TestDigestIgnoresOnlyOrderAndDeliveryCounters(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var forwards, backwards wire.Table
		for name, value := range wiretest.Tables().Draw(t, "headers") {
			field := wiretest.Encode(amqp.Table{name: value})
			forwards, backwards = forwards+field, field+backwards
		}
		counters := wiretest.Encode(amqp.Table{"x-delivery-count": int64(3), "x-acquired-count": int64(4)})
		first := triage.Message{Exchange: "x", RoutingKey: "k", Header: wiretest.Frame(forwards, "id", 1), Body: []byte("a")}
		want := triage.Examine(dlq, first).Digest
		changed := func(change func(*triage.Message)) triage.Digest {
			m := first
			change(&m)
			return triage.Examine(dlq, m).Digest
		}

		require.Equal(t, want, changed(func(m *triage.Message) {
			m.Redelivered, m.Header = true, wiretest.Frame(counters+backwards, "id", 1)
		}))
		require.NotContains(t, []triage.Digest{
			changed(func(m *triage.Message) { m.Body = []byte("b") }),
			changed(func(m *triage.Message) { m.Exchange, m.RoutingKey = "xk", "" }),
			changed(func(m *triage.Message) { m.Header = wiretest.Frame(forwards, "other", 1) }),
			changed(func(m *triage.Message) { m.Header = wiretest.Frame(forwards+"\x01zV", "id", 1) }),
			triage.Examine(triage.DLQ{Source: "eu", Vhost: "/", Queue: "dlq"}, first).Digest,
		}, want)
	})
}

func FuzzExamine(f *testing.F) {
	f.Add(withHistory(death("expired", "w", 1), death("rejected", "q", 1)).Message.Header, "key")
	for seed := range 20 {
		f.Add(wiretest.Frame(wiretest.Encode(wiretest.Tables().Example(seed)), "id", 0), "\xff")
	}
	f.Fuzz(func(t *testing.T, header, routingKey string) {
		l := triage.Examine(dlq, triage.Message{Header: header, RoutingKey: routingKey})
		require.Equal(t, header, l.Message.Header)
		require.Contains(t, triage.Reasons, l.Reason)
		require.GreaterOrEqual(t, l.DeathCount, int64(0))
		require.Less(t, l.DiedAt.Year(), 10000)
		require.True(t, json.Valid([]byte(l.Headers)) && json.Valid([]byte(l.Properties)))
		for _, text := range []string{
			l.Origin, l.Exchange, l.RoutingKey, l.First.Reason, l.First.Queue, l.Last.Reason, l.Last.Queue,
			l.MessageID, l.CorrelationID, l.MessageType, l.ContentType, l.Headers, l.Properties,
		} {
			require.True(t, utf8.ValidString(text) && !strings.Contains(text, "\x00"), text)
		}
	})
}

func BenchmarkExamine(b *testing.B) {
	headers := amqp.Table{"x-death": []any{amqp.Table{
		"count": int64(1), "exchange": "shop", "queue": "orders", "reason": "rejected", "routing-keys": []any{"order.placed"}, "time": noon,
	}}}
	for _, which := range []string{"x-first-death-", "x-last-death-"} {
		headers[which+"exchange"], headers[which+"queue"], headers[which+"reason"] = "shop", "orders", "rejected"
	}
	m := triage.Message{Header: wiretest.Frame(wiretest.Encode(headers), "order-1", 1024), Body: []byte(strings.Repeat("x", 1024))}
	b.ReportAllocs()
	for b.Loop() {
		triage.Examine(dlq, m)
	}
}
