package e2e

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"

	"coroner/consumer"
	"coroner/internal/harness"
	"coroner/internal/rig"
	"coroner/internal/rig/rigtest"
)

// sendUUID publishes over AMQP 1.0 a message that RabbitMQ 4 cannot convert to 0-9-1.
func (s *site) sendUUID(address string) {
	ctx := s.t.Context()
	conn, err := amqp10.Dial(ctx, rigtest.Broker(s.t).URL, &amqp10.ConnOptions{HostName: "vhost:" + s.Vhost.Name})
	s.must(err)
	defer conn.Close()
	session, err := conn.NewSession(ctx, nil)
	s.must(err)
	sender, err := session.NewSender(ctx, address, nil)
	s.must(err)
	message := amqp10.NewMessage([]byte("poison"))
	message.ApplicationProperties = map[string]any{"id": amqp10.UUID{1}}
	s.must(sender.Send(ctx, message, nil))
}

// sendFloatCount dead-letters a message whose x-death RabbitMQ 3.10 then cannot encode.
func (s *site) sendFloatCount() {
	s.must(s.Client.DeclareOrigin("work", harness.Classic, dlq, nil))
	s.must(s.Client.Send(s.t.Context(), "work", 1, func(int) amqp.Publishing {
		return amqp.Publishing{Body: []byte("poison"), Headers: amqp.Table{"x-death": []any{
			amqp.Table{"count": 1.0, "queue": "work", "reason": "rejected", "exchange": "", "routing-keys": []any{"work"}},
		}}}
	}))
	s.must(s.Client.RejectNext(s.t.Context(), "work", 1, false))
}

// removeHead does what the hold's message advises.
func (s *site) removeHead() {
	type get struct {
		Count    int    `json:"count"`
		AckMode  string `json:"ackmode"`
		Encoding string `json:"encoding"`
	}
	path := "/api/queues/" + url.PathEscape(s.Vhost.Name) + "/" + dlq + "/get"
	err := rigtest.Broker(s.t).API(s.t.Context(), http.MethodPost, path, get{1, "ack_requeue_false", "auto"}, nil)
	if failed, ok := errors.AsType[*rig.APIError](err); !ok || failed.Status != http.StatusInternalServerError {
		s.must(err)
	}
}

func TestUndeliverableMessageHoldsOnlyItsDLQ(t *testing.T) {
	onEachQueueType(t, func(t *testing.T, s *site) {
		const before, after = 300, 300
		version := rigtest.Broker(t).Version
		s.must(s.AddDLQ("other.dlq", harness.Quorum))
		s.fill(before)
		switch {
		case strings.HasPrefix(version, "3.10."):
			s.sendFloatCount()
		case strings.HasPrefix(version, "3."):
			s.sendUUID("/amq/queue/" + dlq)
		default:
			s.sendUUID("/queues/" + dlq)
		}
		s.awaitDepth(dlq, before+1)
		orders := harness.Orders("m", 200)
		s.kill(dlq, after, func(i int) amqp.Publishing { return orders(before + i) })
		s.awaitDepth(dlq, before+1+after)
		p := s.serve()

		if strings.HasPrefix(version, "3.13.") { // which can deliver both kinds
			s.drainDry(p)
			assert.Equal(t, before+1+after, value[int](s, `SELECT count(DISTINCT body) FROM coroner.dead_letters`))
			return
		}
		problem := s.awaitStatus(p, dlq, consumer.Held)
		for _, part := range []string{"541 INTERNAL_ERROR", "UUID", "malformed x-death", "Automatic ack", "coroner resume --source default orders.dlq"} {
			assert.Contains(t, problem, part)
		}
		assert.Equal(t, problem, value[string](s, `SELECT problem FROM coroner.dlqs WHERE status = 'held'`))
		assert.True(t, p.Readiness().Ready)
		s.kill("other.dlq", 1, func(int) amqp.Publishing { return orders(before + after) })
		s.await("the other DLQ to drain", func() bool {
			return value[bool](s, `SELECT EXISTS (SELECT FROM coroner.dead_letters WHERE dlq = 'other.dlq')`)
		})

		s.removeHead()
		s.run(0, "resume", dlq)
		s.requireEachOnce(p, before+after+1)
		assert.LessOrEqual(t, value[int](s, `SELECT coalesce(max((headers -> 'x-delivery-count')::int), 0) FROM coroner.dead_letters`), 2,
			"its neighbours were used up")
	})
}
