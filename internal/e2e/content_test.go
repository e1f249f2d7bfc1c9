package e2e

import (
	"bytes"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"

	"coroner/internal/harness"
	"coroner/internal/rig"
)

const dirty = "a\x00b\xff\xfec"

func nested(depth int) amqp.Table {
	table := amqp.Table{"leaf": "found"}
	for range depth {
		table = amqp.Table{"in": table}
	}
	return table
}

func TestAwkwardMessagesAreStoredAmongHealthyOnes(t *testing.T) {
	long := make([]any, 10_000)
	for i := range long {
		long[i] = int32(i)
	}
	// Each has a condition on its row that must hold.
	awkward := map[string]struct {
		message   amqp.Publishing
		condition string
	}{
		"dirty body": {
			amqp.Publishing{Body: []byte(dirty)},
			`body = '\x610062fffe63' AND body_text IS NULL AND body_json IS NULL`,
		},
		"dirty headers": {
			amqp.Publishing{Headers: amqp.Table{dirty: dirty}, Type: dirty, CorrelationId: dirty, ContentType: dirty, AppId: dirty},
			`headers ->> 'a�b�c' = 'a�b�c' AND message_type = 'a�b�c' AND properties ->> 'app_id' = 'a�b�c'
			 AND position('\x06610062fffe635300000006610062fffe63' IN header_frame) > 0`,
		},
		"empty body": {amqp.Publishing{}, `body = '' AND body_text = '' AND body_json IS NULL AND body_size = 0`},
		"milliseconds": {
			amqp.Publishing{Timestamp: time.Unix(1790000000000, 0), Headers: amqp.Table{"at": time.Unix(1790000000000, 0)}},
			`properties -> 'timestamp' = '1790000000000' AND headers -> 'at' = '1790000000000'`,
		},
		"100 kB header": {
			amqp.Publishing{Headers: amqp.Table{"trace": strings.Repeat("x", 100_000)}},
			`length(headers ->> 'trace') = 100000`,
		},
		"outgrows frame_max": {
			amqp.Publishing{Headers: amqp.Table{"trace": strings.Repeat("x", 130_950)}},
			`length(header_frame) > 131072 AND length(headers ->> 'trace') = 130950`,
		},
		"nested 40 deep": {
			amqp.Publishing{Headers: nested(40)},
			`headers #>> (array_fill('in'::text, ARRAY[40]) || '{leaf}') = 'found'`,
		},
		"nested 5,000 deep": {amqp.Publishing{Headers: nested(5000)}, `position('found' IN header_frame) > 0`},
		"array of 10,000":   {amqp.Publishing{Headers: amqp.Table{"ids": long}}, `headers -> 'ids' -> 9999 = '9999'`},
		"JSON with NUL":     {amqp.Publishing{Body: []byte(`{"a":"\u0000"}`)}, `body_text IS NOT NULL AND body_json IS NULL`},
		"JSON too deep":     {amqp.Publishing{Body: bytes.Repeat([]byte("["), 500_000)}, `body_json IS NULL`},
		"JSON out of range": {amqp.Publishing{Body: []byte(`[1e999999, "\ud800"]`)}, `body_json IS NULL`},
		"JSON after a BOM":  {amqp.Publishing{Body: []byte("\ufeff{\"a\":1}")}, `body_json -> 'a' = '1' AND body_size = 10`},
	}

	onEachQueueType(t, func(t *testing.T, s *site) {
		const healthy = 300
		s.fill(healthy)
		for id, c := range awkward {
			c.message.MessageId = id
			s.kill(dlq, 1, func(int) amqp.Publishing { return c.message })
		}
		s.must(s.Client.ExchangeDeclare("shop", amqp.ExchangeFanout, true, false, false, false, nil))
		s.must(s.Client.QueueBind("into."+dlq, "", "shop", false, nil))
		s.must(s.Client.PublishWithContext(t.Context(), "shop", dirty, false, false, amqp.Publishing{MessageId: "dirty key"}))
		s.kill(dlq, healthy, harness.Orders("after", 100))
		s.must(s.Client.Send(t.Context(), dlq, 1, func(int) amqp.Publishing {
			return amqp.Publishing{MessageId: "malformed", Headers: amqp.Table{"x-death": "twice"}}
		}))
		total := 2*healthy + len(awkward) + 2
		s.awaitDepth(dlq, total)

		p := s.serve()
		s.drainDry(p)
		assert.NotContains(t, p.Output(), "level=ERROR")
		assert.Equal(t, total, value[int](s, `SELECT count(DISTINCT message_id) FROM coroner.dead_letters WHERE last_error IS NULL`))
		holds := func(id, condition string) {
			assert.True(t, value[bool](s, `SELECT coalesce(`+condition+`, false) FROM coroner.dead_letters WHERE message_id = $1`, id), id)
		}
		for id, c := range awkward {
			holds(id, c.condition+` AND reason = 'maxlen'`)
		}
		holds("dirty key", `routing_key = 'a�b�c' AND origin_exchange = 'shop' AND position('\x610062fffe63' IN header_frame) > 0`)
		holds("malformed", `reason = 'unknown' AND origin_queue IS NULL AND deaths = '[]'`)
		for _, view := range []string{"dead_letters", "groups", "deaths_per_minute", "dlqs"} {
			assert.NotEmpty(t, column[string](s, `SELECT to_jsonb(v)::text FROM coroner.`+view+` v`), view)
		}
	})
}

func TestIdenticalMessagesStaySeparateLetters(t *testing.T) {
	onEachQueueType(t, func(t *testing.T, s *site) {
		s.must(s.Client.Send(t.Context(), dlq, 1000, func(int) amqp.Publishing { return amqp.Publishing{Body: []byte("twin")} }))
		s.must(s.Client.Send(t.Context(), dlq, 3, func(i int) amqp.Publishing {
			return amqp.Publishing{MessageId: "reused", Body: []byte{byte(min(i, 1))}}
		}))
		s.drainDry(s.serve())
		assert.Equal(t, 1000, value[int](s, `SELECT count(*) FROM coroner.dead_letters WHERE body = 'twin' AND duplicate_of IS NULL`))
		assert.Equal(t, [][]byte{{0}, {1}, {1}}, column[[]byte](s, `SELECT body FROM coroner.dead_letters WHERE message_id = 'reused' ORDER BY 1`))
	})
}

func TestLetterCommittedButNotAcknowledged(t *testing.T) {
	onEachQueueType(t, func(t *testing.T, s *site) {
		proxy := s.proxyBroker()
		for _, id := range []string{"has-id", ""} {
			ack := proxy.FreezeAt(rig.ToServer, ackFrame)
			s.must(s.Client.Send(t.Context(), dlq, 1, func(int) amqp.Publishing {
				return amqp.Publishing{MessageId: id, Body: []byte("order"), Headers: amqp.Table{"z": "1", "a": "2", "y": "3"}}
			}))
			p := s.serve()
			s.awaitClosed("the ack", ack)
			p.Kill()
			proxy.Cut()
			s.awaitDepth(dlq, 1)
			s.drainDry(s.serve())
		}
		assert.Equal(t, 1, value[int](s, `SELECT count(*) FROM coroner.dead_letters WHERE message_id = 'has-id'`))
		rows := column[[]*int](s, `SELECT ARRAY[id, duplicate_of] FROM coroner.dead_letters WHERE message_id IS NULL ORDER BY id`)
		if assert.Len(t, rows, 2) {
			assert.Nil(t, rows[0][1])
			assert.Equal(t, rows[0][0], rows[1][1])
		}
	})
}
