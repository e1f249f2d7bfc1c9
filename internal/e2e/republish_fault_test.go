package e2e

import (
	"strings"
	"syscall"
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

// mostRepeated is the bound on duplicates that docs/republishing.md gives.
const mostRepeated = 1000

// Both tests change the broker's settings, so they take turns at one of their own.
func TestBrokerThatRefuses(t *testing.T) {
	t.Parallel()
	broker := rigtest.PrivateBroker(t)
	for name, test := range map[string]func(*site, *rig.Broker){"bad letters": badLettersStayOpen, "memory alarm": alarmStopsOnlyRepublishing} {
		t.Run(name, func(t *testing.T) {
			test(newSiteOn(t, broker, rigtest.Postgres(t)).withDLQ(harness.Classic), broker)
		})
	}
}

func badLettersStayOpen(s *site, broker *rig.Broker) {
	t := s.t
	uri, err := amqp.ParseURI(s.Vhost.URL)
	s.must(err)
	orders := harness.Orders("m", 200)
	s.rejected("gone", harness.Classic, 1, harness.Orders("gone", 200))
	_, err = s.Client.QueueDelete("gone", false, false, false)
	s.must(err)
	s.rejected("orders", harness.Quorum, 999, func(i int) amqp.Publishing {
		m := orders(i)
		switch i {
		case 200:
			m.UserId = uri.Username
		case 400:
			m.Body = make([]byte, 2<<20)
		case 600:
			m.Headers = amqp.Table{"fits until it is sent back": strings.Repeat("x", 130_960)}
		}
		return m
	})
	s.awaitDepth(dlq, 1000)
	s.must(broker.Control(t.Context(), "eval",
		`application:set_env(rabbit, max_message_size, 1048576), persistent_term:put(max_message_size, 1048576).`))

	s.logInWith(republisher)
	s.retryAll("delay: 0s, rate: 0")
	app := s.consume("orders", accept)
	s.serve()
	s.awaitStored(1000)
	s.awaitState(triage.Scheduled, 0)

	open := column[string](s, `SELECT message_id || ' ' || last_error FROM coroner.dead_letters WHERE state = 'open' ORDER BY 1`)
	require.Len(t, open, 3)
	assert.Regexp(t, `^gone-0 not re-published: the queue "gone" does not exist`, open[0])
	assert.Regexp(t, `^m-400 not re-published: the broker refused it: .*message size 2097152 is larger than`, open[1])
	assert.Regexp(t, `^m-600 not re-published: its headers are too large to send`, open[2])
	app.requireEachOnce("orders", 997)
	for _, d := range app.await(0) {
		if d.MessageId == "m-200" {
			assert.Equal(t, []any{"", uri.Username}, []any{d.UserId, d.Headers[triage.UserIDHeader]})
		}
	}
	s.requireCountsAgree()
}

func alarmStopsOnlyRepublishing(s *site, broker *rig.Broker) {
	t := s.t
	s.rejected("orders", harness.Classic, 2000, harness.Orders("m", 200))
	s.awaitDepth(dlq, 2000)
	s.must(s.Client.DeclareOrigin("later", harness.Classic, dlq, nil))
	s.must(s.Client.Send(t.Context(), "later", 500, harness.Orders("later", 200)))
	s.configure(`routes: [{name: retry, match: {origin: orders}, republish: {delay: 0s, rate: 0}}]`)
	orders := s.consume("orders", accept)

	s.must(broker.Control(t.Context(), "set_vm_memory_high_watermark", "0.00001"))
	p := s.serve()
	s.awaitProblem("the broker is blocking publishers: low on memory")
	s.consume("later", reject)
	s.awaitStored(2500)
	assert.Equal(t, consumer.Draining, health(p, dlq).Status)
	assert.Equal(t, 2000, value[int](s, `SELECT sum(scheduled) FROM coroner.groups`))

	s.must(broker.Control(t.Context(), "set_vm_memory_high_watermark", "0.6"))
	s.awaitState(triage.Republished, 2000)
	orders.requireEachOnce("orders", 2000)
}

// midSend is part of the message halfway through a backlog of 5,000, as it is published.
var midSend = []byte(`{"order":2500,`)

func (s *site) scheduleBacklog() {
	s.rejected("orders", harness.Classic, 5000, harness.Orders("m", 200))
	s.retryAll("delay: 0s, rate: 0, jitter: 0, max_depth: 100000")
	p := s.serve()
	s.awaitStored(5000)
	s.must(p.Stop())
}

// requireNoneLost returns how many deliveries were repeats.
func (s *site) requireNoneLost(orders *app) int {
	s.t.Helper()
	s.awaitState(triage.Republished, 5000)
	deliveries := orders.finish("orders")
	require.Len(s.t, copies(deliveries), 5000)
	require.LessOrEqual(s.t, len(deliveries), 5000+mostRepeated)
	tokens := map[any]bool{}
	for _, d := range deliveries {
		tokens[d.Headers[triage.SendHeader]] = true
	}
	require.Len(s.t, tokens, 5000, "a repeat must carry the same token")
	s.requireCountsAgree()
	return len(deliveries) - 5000
}

// The database is frozen once a window has gone out, so nothing of it can be recorded.
func TestKillBetweenPublishAndRecordLosesNothing(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.scheduleBacklog()
	broker, database := s.proxyBroker(), s.proxyDatabase()
	publishing := broker.FreezeAfter(rig.ToServer, midSend)
	orders, p := s.consume("orders", accept), s.serve()
	s.awaitClosed("a window to go out", publishing)
	database.Freeze()
	broker.Restore()
	orders.await(2501)
	p.Kill()
	database.Cut()
	assert.Less(t, value[int](s, `SELECT count(*) FROM coroner.dead_letters WHERE state = 'republished'`), 2501)

	s.serve()
	assert.Positive(t, s.requireNoneLost(orders))
}

func TestOutagesWhileSendingLoseNothing(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]func(s *site, p *harness.Process, broker, database *rig.Proxy) (mayRepeat bool){
		"broker": func(s *site, _ *harness.Process, broker, _ *rig.Proxy) bool {
			broker.Down()
			s.awaitProblem("the broker")
			broker.Restore()
			return true
		},
		"database": func(s *site, p *harness.Process, broker, database *rig.Proxy) bool {
			database.Down()
			broker.Restore()
			s.await("the outage to show", func() bool { return !p.Readiness().Ready })
			database.Restore()
			return false
		},
		"stop": func(s *site, p *harness.Process, broker, _ *rig.Proxy) bool {
			p.Signal(syscall.SIGTERM)
			broker.Restore()
			assert.Zero(s.t, p.Wait())
			s.serve()
			return false
		},
		"frozen replica": func(s *site, p *harness.Process, broker, _ *rig.Proxy) bool {
			p.Signal(syscall.SIGSTOP)
			broker.Restore()
			s.exec(`UPDATE coroner.replica SET expires_at = now()`)
			s.serveAnother()
			s.awaitState(triage.Republished, 5000)
			p.Signal(syscall.SIGCONT)
			s.awaitStatus(p, dlq, consumer.Standby)
			return true
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSiteWithDLQ(t, harness.Classic)
			s.scheduleBacklog()
			broker, database := s.proxyBroker(), s.proxyDatabase()
			publishing := broker.FreezeAfter(rig.ToServer, midSend)
			orders, p := s.consume("orders", accept), s.serve()
			s.awaitClosed("a window to go out", publishing)
			mayRepeat := outage(s, p, broker, database)
			if repeats := s.requireNoneLost(orders); !mayRepeat {
				assert.Zero(t, repeats)
			}
		})
	}
}
