package e2e

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"coroner/internal/harness"
	"coroner/internal/rig"
	"coroner/triage"
	"coroner/triage/wire/wiretest"
)

// The permissions that docs/operations.md gives for re-publishing to billing and orders.
var republisher = rig.Permissions{
	Configure: `^coroner\.replay\.`,
	Write:     `^(coroner\.replay\..*|billing|orders)$`,
	Read:      `^coroner\.replay\.|\.dlq$`,
}

func (s *site) logInWith(p rig.Permissions) *rig.User {
	user, err := s.Vhost.NewUser(s.t.Context(), p)
	s.must(err)
	s.Settings.AMQPURL = user.URL
	return user
}

func (s *site) declareExchange(name, kind string, bindings map[string]string) {
	s.must(s.Client.ExchangeDeclare(name, kind, true, false, false, false, nil))
	for queue, key := range bindings {
		s.must(s.Client.QueueBind(queue, key, name, false, nil))
	}
}

func (s *site) publish(exchange, key string, message amqp.Publishing) {
	confirm, err := s.Client.PublishWithDeferredConfirmWithContext(s.t.Context(), exchange, key, true, false, message)
	s.must(err)
	confirm.Wait()
}

func TestOnlyTheQueueThatFailedGetsTheMessageAgain(t *testing.T) {
	onEachQueueType(t, func(t *testing.T, s *site) {
		s.must(s.Client.DeclareOrigin("billing", harness.Quorum, dlq, nil))
		s.must(s.Client.Declare("email", harness.Classic, nil))
		s.must(s.Client.Declare("order.placed", harness.Classic, nil)) // named like the key
		s.declareExchange("shop", "topic", map[string]string{"billing": "order.*", "email": "order.*"})
		s.logInWith(republisher)
		s.retryAll("delay: 0s")
		billing, p := s.consume("billing", acceptResent), s.serve()

		s.publish("shop", "order.placed", amqp.Publishing{MessageId: "plain"})
		s.publish("shop", "order.placed", amqp.Publishing{MessageId: "cc", Headers: amqp.Table{"CC": []any{"email", "order.paid"}}})
		s.awaitState(triage.Republished, 2)
		s.await("the metric", func() bool { return p.Metric(`coroner_republishes_total{outcome="confirmed"`) == 2 })
		s.must(p.Stop())

		assert.Equal(t, map[string]int{"plain": 2, "cc": 2}, copies(billing.finish("billing")))
		assert.Equal(t, 2, s.look("email").Messages)
		assert.Zero(t, s.look("order.placed").Messages)
		assert.Equal(t, []string{"billing confirmed retry", "billing confirmed retry"},
			column[string](s, `SELECT concat_ws(' ', target, outcome, route, problem) FROM coroner.republishes`))
		s.requireCountsAgree()
	})
}

// The route matches on the first exchange, and the DLX is bound on the first key alone.
func TestMessageThatAlwaysFailsIsSeenOncePlusMaxAttempts(t *testing.T) {
	t.Parallel()
	for _, kind := range []harness.QueueType{harness.Classic, harness.Quorum} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			s := newSiteWithDLQ(t, kind)
			s.must(s.Client.Declare("orders", kind, amqp.Table{"x-dead-letter-exchange": "dlx"}))
			s.declareExchange("dlx", "direct", map[string]string{dlq: "order.placed"})
			s.declareExchange("shop", "direct", map[string]string{"orders": "order.placed"})
			s.logInWith(republisher)
			s.configure(`routes: [{name: retry, match: {exchange: shop}, republish: {delay: 200ms, backoff: 2, max_attempts: 3}}]`)
			orders := s.consume("orders", reject)
			s.publish("shop", "order.placed", amqp.Publishing{MessageId: "m"})
			for stored := 1; stored <= 4; stored++ {
				p := s.serve()
				s.awaitStored(stored)
				s.must(p.Stop())
			}

			deliveries := orders.finish("orders")
			require.Len(t, deliveries, 4)
			for i, d := range deliveries {
				assert.Equal(t, "order.placed", d.RoutingKey)
				assert.NotContains(t, d.Headers, "x-death")
				if i > 0 {
					assert.GreaterOrEqual(t, orders.times[i].Sub(orders.times[i-1]), 100*time.Millisecond<<i)
				}
			}
			assert.Equal(t, []string{
				"0 republished shop order.placed retry t",
				"1 republished shop order.placed retry t",
				"2 republished shop order.placed retry t",
				"3 open shop order.placed retry t not re-published: it died again after max_attempts (3)",
			}, column[string](s, `
				SELECT concat_ws(' ', attempt, state, origin_exchange, routing_key, route,
				                 parent_id IS NOT DISTINCT FROM lag(id) OVER (ORDER BY id), last_error)
				FROM coroner.dead_letters ORDER BY id`))
			assert.Equal(t, "coroner.replay.orders", value[string](s, `SELECT deaths -> 0 ->> 'exchange' FROM coroner.dead_letters WHERE attempt = 3`))
			s.requireCountsAgree()
		})
	}
}

func publishings(user string) *rapid.Generator[amqp.Publishing] {
	text := wiretest.Text()
	return rapid.Custom(func(t *rapid.T) amqp.Publishing {
		headers := wiretest.Tables().Draw(t, "headers")
		if rapid.Bool().Draw(t, "cc") {
			headers["CC"] = []any{"nowhere"}
		}
		return amqp.Publishing{
			Headers: headers, ContentType: text.Draw(t, "type"), ContentEncoding: text.Draw(t, "encoding"),
			DeliveryMode: rapid.Uint8Max(2).Draw(t, "mode"), Priority: rapid.Uint8().Draw(t, "priority"),
			CorrelationId: text.Draw(t, "correlation"), ReplyTo: text.Draw(t, "reply"), MessageId: text.Draw(t, "id"),
			Expiration: rapid.SampledFrom([]string{"", "600000"}).Draw(t, "expiration"),
			Timestamp:  time.Unix(rapid.Int64Range(0, 1<<42).Draw(t, "timestamp"), 0),
			Type:       text.Draw(t, "type"), AppId: text.Draw(t, "app"),
			UserId: rapid.SampledFrom([]string{"", user}).Draw(t, "user"),
			Body: append(rapid.SliceOf(rapid.Byte()).Draw(t, "body"),
				make([]byte, rapid.SampledFrom([]int{0, 0, 0, 131064, 300_000}).Draw(t, "padding"))...),
		}
	})
}

func TestAnyMessageComesBackTheSameButForTheDocumentedChanges(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Quorum)
	uri, err := amqp.ParseURI(s.Vhost.URL)
	s.must(err)
	s.must(s.Client.DeclareOrigin("orders", harness.Classic, dlq, nil))
	s.declareExchange("shop", "fanout", map[string]string{"orders": ""})
	s.logInWith(republisher)
	s.retryAll("delay: 0s, rate: 0")
	orders, delivered := s.consume("orders", acceptResent), 0
	s.serve()

	rapid.Check(t, func(t *rapid.T) {
		s.publish("shop", wiretest.Text().Draw(t, "key"), publishings(uri.Username).Draw(t, "message"))
		delivered += 2
		deliveries := orders.await(delivered)
		want, got := deliveries[delivered-2], deliveries[delivered-1]

		want.Headers = maps.Clone(want.Headers)
		if want.Headers == nil {
			want.Headers = amqp.Table{}
		}
		delete(want.Headers, "CC")
		want.Headers[triage.SendHeader] = got.Headers[triage.SendHeader]
		if want.UserId != "" {
			want.Headers[triage.UserIDHeader] = want.UserId
		}
		want.UserId, want.Expiration, want.Exchange, want.DeliveryTag = "", "", "coroner.replay.orders", got.DeliveryTag
		require.Equal(t, want, got)
	})
}

func TestLettersGoToAnotherQueueAndToOnesWithAwkwardNames(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	long := strings.Repeat("é", 127)
	s.must(s.Client.Declare("repair", harness.Classic, nil))
	s.configure(`routes:
  - {name: repair, match: {origin: ["", orders]}, republish: {delay: 0s, to: repair}}
  - {name: retry, republish: {delay: 0s}}`)
	apps := map[string]*app{"repair": s.consume("repair", accept)}
	s.must(s.Client.Send(t.Context(), dlq, 1, harness.Orders("no origin", 100)))
	for _, origin := range []string{"orders", long + "a", long + "b", `it's a "queue" %s`} {
		s.rejected(origin, harness.Classic, 1, harness.Orders("m", 100))
		if origin != "orders" {
			apps[origin] = s.consume(origin, accept)
		}
	}
	s.serve()
	s.awaitState(triage.Republished, 5)
	assert.Equal(t, map[string]int{"no origin-0": 1, "m-0": 1}, copies(apps["repair"].finish("repair")))
	assert.Zero(t, s.look("orders").Messages)
	delete(apps, "repair")
	for origin, a := range apps {
		a.requireEachOnce(origin, 1)
	}
}

func TestWithoutThePermissionsLettersStayOpenAndSayWhatToGrant(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		rig.Permissions
		madeBeforehand, bound bool
		want                  string
	}{
		"draining only":    {Permissions: rig.Permissions{Read: `\.dlq$`}, want: `configure, write and read permission on the exchange "coroner.replay.orders"`},
		"not the queue":    {Permissions: rig.Permissions{Configure: "^coroner", Write: "^coroner", Read: "^coroner|dlq"}, want: `write permission on the queue "orders"`},
		"not the exchange": {rig.Permissions{Read: `\.dlq$`}, true, true, "write permission on the exchange"},
		"left unbound":     {rig.Permissions{Write: `^coroner\.replay\.`, Read: `\.dlq$`}, true, false, `write permission on the queue "orders"`},
		"made beforehand":  {rig.Permissions{Write: `^coroner\.replay\.`, Read: `\.dlq$`}, true, true, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSiteWithDLQ(t, harness.Classic)
			s.rejected("orders", harness.Classic, 600, harness.Orders("m", 100))
			if c.madeBeforehand {
				s.declareExchange("coroner.replay.orders", "fanout", nil)
			}
			if c.bound {
				s.must(s.Client.QueueBind("orders", "", "coroner.replay.orders", false, nil))
			}
			s.logInWith(c.Permissions)
			s.retryAll("delay: 0s, rate: 0")
			orders := s.consume("orders", accept)
			s.serve()
			s.awaitStored(600)
			s.awaitState(triage.Scheduled, 0)
			if c.want == "" {
				orders.requireEachOnce("orders", 600)
				return
			}
			assert.Contains(t, value[string](s, `SELECT min(last_error) FROM coroner.dead_letters`), c.want)
			assert.Equal(t, 600, value[int](s, `SELECT count(*) FROM coroner.republishes WHERE outcome = 'failed'`))
			assert.Empty(t, orders.finish("orders"))
			if !c.madeBeforehand {
				require.Error(t, s.Client.ExchangeDeclarePassive("coroner.replay.orders", "fanout", true, true, false, false, nil), "left unbound")
			}
			s.requireCountsAgree()
		})
	}
}

func TestQueueThatIsMadeAgainIsBoundAgain(t *testing.T) {
	t.Parallel()
	for _, madeBeforehand := range []bool{false, true} { // the exchange goes with the queue, or stays and returns messages
		t.Run(fmt.Sprint(madeBeforehand), func(t *testing.T) {
			t.Parallel()
			s := newSiteWithDLQ(t, harness.Classic)
			if madeBeforehand {
				s.declareExchange("coroner.replay.orders", "fanout", nil)
			}
			s.retryAll("delay: 0s")
			s.serve()
			for round := 1; round <= 2; round++ {
				s.must(s.Client.DeclareOrigin("orders", harness.Classic, dlq, nil))
				orders := s.consume("orders", acceptResent)
				s.must(s.Client.Send(t.Context(), "orders", 1, harness.Orders("m", 100)))
				s.awaitState(triage.Republished, round)
				assert.Len(t, orders.finish("orders"), 2)
				_, err := s.Client.QueueDelete("orders", false, false, false)
				s.must(err)
			}
		})
	}
}

func TestOldLoopingAndUntraceableLettersAreNotSent(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.must(s.Client.Declare("orders", harness.Classic, nil))
	for id, death := range map[string]amqp.Table{
		"fresh":   {"time": time.Now().Add(-50 * time.Minute), "count": int64(1)},
		"old":     {"time": time.Now().Add(-70 * time.Minute), "count": int64(1)},
		"looping": {"time": time.Now(), "count": int64(10)},
	} {
		maps.Copy(death, amqp.Table{"queue": "orders", "reason": "rejected", "exchange": "", "routing-keys": []any{"orders"}})
		s.publish("", dlq, amqp.Publishing{MessageId: id, Headers: amqp.Table{"x-death": []any{death}}})
	}
	s.publish("", dlq, amqp.Publishing{MessageId: "untraceable"})
	s.retryAll("")
	s.serve()
	s.awaitStored(4)
	assert.Equal(t, []string{
		"fresh scheduled",
		"looping open not re-published: it is looping",
		"old open not re-published: it would be older than max_age (1h)",
		"untraceable open not re-published: its origin is not known",
	}, column[string](s, `SELECT concat_ws(' ', message_id, state, last_error) FROM coroner.dead_letters ORDER BY 1`))
	assert.InDelta(t, 10.5, value[float64](s, `
		SELECT extract(epoch FROM due_at - received_at)::float8 FROM coroner.republishes JOIN coroner.dead_letters ON id = letter_id`), 0.5)
}

func TestDeathThatReachesTwoDLQsIsSentBackOnce(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.must(s.AddDLQ("second.dlq", harness.Quorum))
	s.declareExchange("dlx", "fanout", map[string]string{dlq: "", "second.dlq": ""})
	s.must(s.Client.Declare("orders", harness.Classic, amqp.Table{"x-dead-letter-exchange": "dlx"}))
	s.retryAll("delay: 0s, rate: 0")
	orders, p := s.consume("orders", acceptResent), s.serve()
	s.must(s.Client.Send(t.Context(), "orders", 200, func(i int) amqp.Publishing { return amqp.Publishing{Body: []byte{byte(i / 2)}} })) // twins
	s.awaitStored(400)
	s.awaitState(triage.Scheduled, 0)
	s.must(p.Stop())
	assert.Len(t, orders.finish("orders"), 400)
	assert.Equal(t, 200, value[int](s, `SELECT count(*) FROM coroner.dead_letters WHERE state = 'archived' AND last_error LIKE '%another DLQ%'`))
}

func TestMessageMadeWithTheHeadersOfAResentOneStartsAfresh(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.rejected("orders", harness.Classic, 1, harness.Orders("m", 100))
	s.configure(`routes: [{name: retry, match: {origin: orders}, republish: {delay: 0s}}]`)
	orders := s.consume("orders", accept)
	s.serve()
	headers := orders.await(1)[0].Headers
	s.rejected("shipping", harness.Classic, 1, func(int) amqp.Publishing { return amqp.Publishing{MessageId: "other", Headers: headers} })
	s.awaitStored(2)
	assert.True(t, value[bool](s, `SELECT attempt = 0 AND parent_id IS NULL FROM coroner.dead_letters WHERE message_id = 'other'`))
}

func TestLettersOfASourceThatIsGoneOpenWhenTheyAreTooOld(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.rejected("orders", harness.Classic, 3, harness.Orders("m", 100))
	s.retryAll("delay: 0s")
	p := s.serve()
	s.awaitStored(3)
	s.must(p.Stop())
	s.Settings.Queues = nil
	s.configure(`sources: [{name: renamed, url: "${CORONER_AMQP_URL}", queues: orders.dlq}]`)
	s.exec(`UPDATE coroner.send SET expires_at = now()`)
	s.serve()
	s.awaitState(triage.Open, 3)
	assert.Contains(t, value[string](s, `SELECT DISTINCT last_error FROM coroner.dead_letters`), "no running replica has its source")
}
