package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/consumer"
	"coroner/internal/harness"
	"coroner/internal/rig"
	"coroner/internal/rig/rigtest"
	"coroner/triage"
)

func TestAllFourReasonsAreClassified(t *testing.T) {
	onEachQueueType(t, func(t *testing.T, s *site) {
		p := s.serve()
		for i, reason := range []triage.Reason{triage.Expired, triage.Maxlen, triage.Rejected, triage.DeliveryLimit} {
			origin := "work-" + string(reason)
			s.must(s.Client.Doom(t.Context(), reason, origin, dlq, i+2, harness.Orders(origin, 100)))
		}
		s.must(s.Client.Send(t.Context(), dlq, 1, harness.Orders("stray", 100)))
		s.awaitStored(15)

		want := []string{
			"unknown 1", "expired work-expired 2", "maxlen work-maxlen 3", "rejected work-rejected 4",
			"delivery_limit work-delivery_limit 5",
		}
		for _, counts := range []string{
			`SELECT reason, origin_queue, count(*) FROM coroner.dead_letters GROUP BY 1, 2`,
			`SELECT reason, origin_queue, open FROM coroner.groups`,
			`SELECT reason, origin_queue, sum(letters) FROM coroner.deaths_per_minute GROUP BY 1, 2`,
		} {
			assert.ElementsMatch(t, want, column[string](s, `SELECT concat_ws(' ', a, b, c) FROM (`+counts+`) AS t (a, b, c)`))
		}
		assert.Equal(t, 14, value[int](s, `
			SELECT count(*) FROM coroner.dead_letters
			WHERE source = 'default' AND vhost = $1 AND dlq = $2 AND state = 'open' AND attempt = 0
			  AND origin_exchange = '' AND routing_key = origin_queue AND death_count = 1 AND NOT looping
			  AND (first_reason, first_queue, last_reason, last_queue) = (reason, origin_queue, reason, origin_queue)
			  AND deaths -> 0 ->> 'queue' = origin_queue AND headers ->> 'x-first-death-reason' = reason
			  AND (deaths -> 0 ->> 'time')::timestamptz = died_at AND died_at > now() - interval '10 minutes'
			  AND message_id = origin_queue || '-' || (body_json ->> 'order') AND body_size = 100`, s.Vhost.Name, dlq))
		s.await("the metric", func() bool {
			return p.Metric(`coroner_letters_total{dlq="orders.dlq",origin="work-rejected",reason="rejected",source="default"}`) == 4
		})
	})
}

func TestRetryDelayQueueIsNotTheOrigin(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.must(s.Client.DeclareOrigin("wait", harness.Classic, dlq, amqp.Table{"x-message-ttl": 1}))
	s.must(s.Client.Doom(t.Context(), triage.Rejected, "work", "wait", 1, harness.Orders("m", 0)))
	s.serve()
	s.awaitStored(1)
	assert.Equal(t, "rejected work 2 rejected work expired wait 2", value[string](s, `
		SELECT concat_ws(' ', reason, origin_queue, death_count, first_reason, first_queue, last_reason, last_queue,
			jsonb_array_length(deaths))
		FROM coroner.dead_letters`))
}

func TestLetterThatWentRoundThroughTheDLQIsLooping(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Settings.Queues = []string{dlq}
	s.must(s.Client.DeclareOrigin(dlq, harness.Classic, "work", nil))
	s.must(s.Client.Doom(t.Context(), triage.Rejected, "work", dlq, 1, harness.Orders("m", 0)))
	s.must(s.Client.RejectNext(t.Context(), dlq, 1, false))
	s.must(s.Client.RejectNext(t.Context(), "work", 1, false))
	s.serve()
	s.awaitStored(1)
	assert.Equal(t, "rejected work 3 t", value[string](s,
		`SELECT concat_ws(' ', reason, origin_queue, death_count, looping) FROM coroner.dead_letters`))
}

// With no right but read, Coroner cannot declare, bind, publish or delete anything.
func TestManyDLQsDrainWithOnlyReadPermission(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const dlqs, each = 20, 150
	for i := range dlqs {
		name := fmt.Sprintf("dead.%d", i)
		s.must(s.AddDLQ(name, []harness.QueueType{harness.Classic, harness.Quorum}[i%2]))
		s.kill(name, each, harness.Orders("same-ids-in-each", 100))
	}
	reader, err := s.Vhost.NewUser(t.Context(), rig.Permissions{Read: `^dead\.`})
	s.must(err)
	s.Settings.AMQPURL = reader.URL
	p := s.serve()
	s.awaitStored(dlqs * each)
	s.must(p.Stop())

	assert.Equal(t, []int{each}, column[int](s, `SELECT DISTINCT count(DISTINCT message_id) FROM coroner.dead_letters GROUP BY dlq`))
	assert.Equal(t, dlqs*each, s.stored())
	assert.NotContains(t, p.Output(), "level=ERROR")
	for _, name := range s.Settings.Queues {
		assert.Zero(t, s.look(name).Messages, name)
	}
}

func TestBadQueuesAreReportedAndRetriedWhileOthersDrain(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.must(s.AddDLQ("deleted", harness.Quorum))
	s.must(s.AddDLQ("forbidden", harness.Quorum))
	s.must(s.AddDLQ("stream", harness.Stream))
	s.Settings.Queues = append(s.Settings.Queues, "missing")
	s.Settings.Extra = []string{"CORONER_DELIVERY_LIMIT=3"} // refusals would soon cause a hold if they counted
	user, err := s.Vhost.NewUser(t.Context(), rig.Permissions{Read: `^[^f]`})
	s.must(err)
	s.Settings.AMQPURL = user.URL
	s.kill("forbidden", 1, harness.Orders("forbidden", 0))
	p := s.serve()

	s.awaitStatus(p, "deleted", consumer.Draining)
	_, err = s.Client.QueueDelete("deleted", false, false, false)
	s.must(err)
	for queue, cause := range map[string]string{
		"deleted": "does not exist", "missing": "does not exist", "forbidden": "grant that user read permission", "stream": "is a stream",
	} {
		s.await(queue+" to be reported", func() bool {
			return strings.Contains(health(p, queue).Problem, cause) && strings.Contains(p.Output(), cause) &&
				value[bool](s, `SELECT coalesce(status = 'failing' AND strpos(problem, $2) > 0, false) FROM coroner.dlqs WHERE dlq = $1`, queue, cause)
		})
	}
	s.kill(dlq, 1, harness.Orders(dlq, 0))
	s.awaitStored(1)
	status, body, err := p.Get("/readyz")
	s.must(err)
	assert.Equal(t, http.StatusOK, status, body)
	assert.InDelta(t, 1, p.Metric(`coroner_dlq_status{dlq="missing",source="default",status="failing"}`), 0)
	s.await("several refusals", func() bool { return value[int](s, `SELECT epoch FROM coroner.dlq WHERE queue = 'forbidden'`) > 3 })

	s.must(user.Grant(t.Context(), rig.Permissions{Read: ".*"}))
	for _, queue := range []string{"deleted", "missing"} {
		s.must(s.Client.Declare(queue, harness.Classic, nil))
		s.kill(queue, 1, harness.Orders(queue, 0))
	}
	s.awaitStored(4)
	assert.ElementsMatch(t, []string{dlq, "deleted", "missing", "forbidden"}, column[string](s, `SELECT dlq FROM coroner.dead_letters`))
}

func TestDrainsOverTLS(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Quorum)
	s.fill(500)

	untrusted, _, _ := strings.Cut(s.Vhost.TLSURL, "?")
	s.Settings.AMQPURL = untrusted
	p := s.serve()
	assert.Contains(t, s.awaitStatus(p, dlq, consumer.Unreachable), "certificate")
	s.must(p.Stop())

	broker := rigtest.Broker(t)
	s.Settings.AMQPURL = s.Vhost.TLSURL + "&" + url.Values{"certfile": {broker.ClientCertFile}, "keyfile": {broker.ClientKeyFile}}.Encode()
	s.requireEachOnce(s.serve(), 500)
}

func TestQueuesThatAllowOneConsumerOrNeedOneDrainWhole(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Settings.Queues = []string{"auto-delete", "single-classic", "single-quorum"}
	_, err := s.Client.QueueDeclare("auto-delete", true, true, false, false, nil)
	s.must(err)
	single := amqp.Table{"x-single-active-consumer": true}
	s.must(s.Client.Declare("single-classic", harness.Classic, single))
	s.must(s.Client.Declare("single-quorum", harness.Quorum, single))
	for _, queue := range s.Settings.Queues {
		s.kill(queue, 1000, harness.Orders(queue, 0))
		s.awaitDepth(queue, 1000)
	}
	s.serve()
	s.awaitStored(3000)
	assert.Equal(t, 3000, value[int](s, `SELECT count(DISTINCT message_id) FROM coroner.dead_letters`))
}

// Without ids, a message that came back after a stop would be stored a second time.
func TestSIGTERMFinishesTheBatchAndReturnsNothing(t *testing.T) {
	onEachQueueType(t, func(t *testing.T, s *site) {
		const n, stops = 12_000, 4
		s.Settings.Extra = []string{"CORONER_DELIVERY_LIMIT=3"} // two unclean stops would cause a hold
		orders := harness.Orders("m", 100)
		s.kill(dlq, n, func(i int) amqp.Publishing { return amqp.Publishing{Body: orders(i).Body} })
		s.awaitDepth(dlq, n)
		for range stops {
			p := s.serve()
			s.awaitStored(min(s.stored()+300, n))
			s.awaitStatus(p, dlq, consumer.Draining)
			s.must(p.Stop())
			s.awaitDepth(dlq, n-s.stored())
			assert.Equal(t, 0, value[int](s, `SELECT unclean FROM coroner.dlq`))
		}
		s.drainDry(s.serve())
		assert.Equal(t, []int{n, n}, value[[]int](s, `SELECT ARRAY[count(*), count(DISTINCT body)] FROM coroner.dead_letters`))
	})
}

func TestBodiesLargerThanTheMemoryBudgetInAllAreStored(t *testing.T) {
	onEachQueueType(t, func(t *testing.T, s *site) {
		const small, large, size = 3000, 5, 15 << 20
		s.fill(small)
		s.kill(dlq, large, harness.Orders("large", size))
		s.kill(dlq, 100, harness.Orders("after", 0))
		s.serve()
		s.awaitStored(small + large + 100)
		require.Equal(t, harness.Orders("large", size)(0).Body,
			value[[]byte](s, `SELECT body FROM coroner.dead_letters WHERE message_id = 'large-0'`))
		assert.Equal(t, small+large+100, value[int](s, `SELECT count(DISTINCT message_id) FROM coroner.dead_letters`))
	})
}
