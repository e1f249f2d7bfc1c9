package e2e

import (
	"fmt"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/consumer"
	"coroner/internal/harness"
	"coroner/internal/rig"
	"coroner/internal/rig/rigtest"
)

func (s *site) put(queue string, n int) {
	s.t.Helper()
	s.must(s.Client.Send(s.t.Context(), queue, n, harness.Orders(queue, 100)))
}

func (s *site) declareFilledDLQ(name string, n int) {
	s.declareQueue(name, harness.Classic)
	s.kill(name, n, harness.Orders(name, 100))
}

func TestDiscoveryTakesOnlyDeadLetters(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.manage()
	s.setenv("CORONER_DISCOVER", "*")
	s.setenv("CORONER_EXCLUDE", "{audit,legal}.*")
	s.logInAs("management", rig.Permissions{Read: ".*"})
	s.declareFilledDLQ(dlq, 3)
	s.declareQueue("billing", harness.Classic, "max-length", 70)
	s.declareQueue("billing_error", harness.Classic)
	s.put("billing_error", 2)

	s.declareRetryLoop("work", "work.dlq", 3_600_000)
	s.must(s.Client.DeclareOrigin("later", harness.Classic, "jobs", amqp.Table{"x-message-ttl": 3_600_000}))
	for _, name := range []string{"jobs", "notes.dlq", "audit.dlq", "busy.dlq"} {
		s.declareQueue(name, harness.Classic)
	}
	s.declareQueue("stream.dlq", harness.Stream)
	s.declareFilledDLQ("coroner.shadow.src.dlq", 1)
	_, err := s.Client.QueueDeclare("brief.dlq", true, true, false, false, nil)
	s.must(err)
	for _, name := range []string{"audit.dlq", "busy.dlq", "stream.dlq", "brief.dlq"} {
		s.must(s.Client.DeclareFullOrigin("into."+name, name))
	}
	_, err = s.Client.Consume("busy.dlq", "", false, false, false, false, nil)
	s.must(err)
	alive := []string{"work", "work.dlq", "later", "jobs", "notes.dlq", "audit.dlq", "brief.dlq", "billing"}
	for _, name := range alive {
		s.put(name, 1)
	}

	output := s.run(0, "serve", "--dry-run")
	for queue, why := range map[string]string{
		dlq: `drain it: .*"into.orders.dlq" dead-letters to it`, "billing_error": "drain it: .*MassTransit",
		"work": "leave it: .*alive", "work.dlq": "leave it: it is a retry delay queue", "jobs": "leave it: .*may be a delay queue",
		"notes.dlq": "leave it: no queue dead-letters to it", "audit.dlq": "leave it: exclude", "busy.dlq": "leave it: it has consumers",
		"coroner.shadow.src.dlq": "leave it: it holds a trial's copies",
		"stream.dlq":             "leave it: it is a stream", "brief.dlq": "leave it: it is auto-delete",
	} {
		assert.Regexp(t, "default +"+queue+" .* "+why, output)
	}

	p := s.serve()
	s.awaitStored(5)
	assert.InDelta(t, 1, p.Metric(`coroner_management_up{source="default"}`), 0)
	assert.Positive(t, p.Metric(`coroner_doctor_findings{severity="loss"`))
	assert.Equal(t, 70, value[int](s, `SELECT (facts ->> 'max_length')::int FROM coroner.queue_facts WHERE queue = 'billing'`))

	s.must(s.NextReplica())
	second := s.serve()
	s.awaitStatus(second, dlq, consumer.Standby)
	s.declareFilledDLQ("new.dlq", 4)
	s.awaitStored(9)
	s.awaitStatus(p, dlq, consumer.Draining)
	s.must(p.Stop())
	s.awaitStatus(second, dlq, consumer.Draining)

	assert.ElementsMatch(t, []string{dlq, "billing_error", "new.dlq"}, column[string](s, `SELECT dlq FROM coroner.dlqs`))
	for _, name := range alive {
		assert.Equal(t, 1, s.look(name).Messages, name)
	}
}

func TestDiscoveryGivesUpAQueueToAnotherConsumer(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.manage()
	s.setenv("CORONER_DISCOVER", "*.dlq,old")
	s.declareFilledDLQ(dlq, 1)
	// Only the consumer of quotes shows that it is no delay queue.
	s.declareQueue("old", harness.Classic)
	s.must(s.Client.DeclareOrigin("quotes", harness.Classic, "old", amqp.Table{"x-message-ttl": 60000}))
	_, err := s.Client.Consume("quotes", "pricer", false, false, false, false, nil)
	s.must(err)
	p := s.serve()
	s.awaitStored(1)
	s.awaitStatus(p, "old", consumer.Draining)
	s.must(s.Client.Cancel("pricer", false))
	_, err = s.Client.Consume(dlq, "auditor", false, false, false, false, nil)
	s.must(err)
	s.await("Coroner to leave", func() bool { return health(p, dlq).Status == "" && s.look(dlq).Consumers == 1 })
	assert.Contains(t, p.Output(), "no longer draining a discovered DLQ")
	assert.Equal(t, consumer.Draining, health(p, "old").Status)
}

func TestDrainingGoesOnWhileTheManagementAPIIsDown(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	proxy := rigtest.Proxy(t, s.manage())
	s.setenv("CORONER_MANAGEMENT_URL", proxy.URL)
	s.setenv("CORONER_DISCOVER", "*.dlq")
	s.Settings.Queues = []string{"wait"}
	s.declareRetryLoop("work", "wait", 3_600_000)
	s.put("wait", 2)
	s.declareFilledDLQ(dlq, 1)
	s.declareFilledDLQ("claimed.dlq", 1)
	p := s.serve()
	s.awaitStored(2)

	proxy.Down()
	s.await("the API to be missed", func() bool { return p.Metric("coroner_management_up") == 0 })
	s.put(dlq, 1)
	s.awaitStored(3)
	assert.True(t, p.Readiness().Ready)
	s.must(p.Stop())
	assert.Regexp(t, `(?s)orders.dlq .* drain it.*wait .* leave it.*cannot read the login`, s.run(1, "serve", "--dry-run"))

	// It starts while the API hangs, and meanwhile one of its queues has got a consumer.
	proxy.Restore()
	proxy.Freeze()
	_, err := s.Client.Consume("claimed.dlq", "", false, false, false, false, nil)
	s.must(err)
	s.must(s.AddDLQ("named", harness.Classic))
	s.put("named", 1)
	s.put(dlq, 1)
	p = s.serve()
	s.awaitStored(5)
	assert.Contains(t, s.awaitStatus(p, "wait", consumer.Failing), "retry delay queue")
	assert.Equal(t, 2, s.look("wait").Messages)
	assert.Equal(t, 1, s.look("claimed.dlq").Consumers)
	s.must(p.Stop())
}

func TestChoicesOutlastAStartWithoutAMQP(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	api, broker := rigtest.Proxy(t, s.manage()), rigtest.Proxy(t, s.Settings.AMQPURL)
	s.Settings.AMQPURL = broker.URL
	s.setenv("CORONER_MANAGEMENT_URL", api.URL)
	s.setenv("CORONER_DISCOVER", "*.dlq")
	s.declareFilledDLQ(dlq, 1)
	p := s.serve()
	s.awaitStored(1)
	s.must(p.Stop())

	broker.Down()
	saved := value[string](s, `SELECT max(seen_at)::text FROM coroner.choice`)
	p = s.start("serve")
	s.await("the look", func() bool {
		return value[bool](s, `SELECT NOT EXISTS (SELECT FROM coroner.choice WHERE seen_at::text = $1)`, saved)
	})
	s.must(p.Stop())
	require.Equal(t, []string{dlq}, column[string](s, `SELECT queue FROM coroner.choice WHERE taken`))

	broker.Restore()
	api.Down()
	s.put(dlq, 1)
	s.serve()
	s.awaitStored(2)
}

func TestNamedDelayQueueIsRefusedUnlessTheSourceAllowsIt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.manage()
	configure := func(queues, more string) {
		s.must(s.Configure(fmt.Sprintf("sources: [{name: eu, url: '${CORONER_AMQP_URL}', management_url: '${CORONER_MANAGEMENT_URL}', queues: [%s]%s}]", queues, more)))
	}
	s.declareFilledDLQ(dlq, 1)
	for _, name := range []string{"wait", "wait2"} {
		s.declareRetryLoop("work."+name+".q", name, 3_600_000)
		s.put(name, 5)
	}
	configure(dlq+", wait, unborn", "")
	p := s.serve()
	s.awaitStored(1)
	assert.Contains(t, s.awaitStatus(p, "wait", consumer.Failing), "allow_delay_queues")
	assert.Contains(t, s.awaitStatus(p, "unborn", consumer.Failing), "does not exist")
	s.await("the status", func() bool {
		return len(column[string](s, `SELECT dlq FROM coroner.dlqs WHERE status = 'failing'`)) == 2
	})
	assert.Regexp(t, `wait +failing.*retry delay queue`, s.run(1, "status"))
	assert.Regexp(t, `dlq=wait .*retry delay queue`, p.Output())

	configure(dlq+", wait, wait2", "")
	p.Signal(syscall.SIGHUP)
	s.awaitStatus(p, "wait2", consumer.Failing)
	assert.Equal(t, []int{5, 5, 1}, []int{s.look("wait").Messages, s.look("wait2").Messages, s.stored()})

	configure(dlq+", wait", ", allow_delay_queues: true")
	p.Signal(syscall.SIGHUP)
	s.awaitStored(6)
	assert.Equal(t, 1, value[int](s, `SELECT epoch FROM coroner.dlq WHERE queue = $1`, dlq), "no reload disturbed it")
}

func TestHoldGoesByTheDeliveryLimitThatTheAPIShows(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.manage()
	s.must(s.Migrate())
	s.setPolicy("policies", "low", brokerPolicy{"^low", "queues", 0, amqp.Table{"delivery-limit": 4}})
	for _, name := range []string{"low.dlq", dlq} {
		s.must(s.AddDLQ(name, harness.Quorum))
		s.put(name, 1)
		_, err := s.SQL.Exec(t.Context(), `INSERT INTO coroner.dlq (source, vhost, queue, unclean) VALUES ('default', $1, $2, 4)`, s.Vhost.Name, name)
		s.must(err)
	}
	p := s.serve()
	require.Contains(t, s.awaitStatus(p, "low.dlq", consumer.Held), "delivery limit of 4")
	s.awaitStatus(p, dlq, consumer.Draining)
}
