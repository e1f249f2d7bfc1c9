package e2e

import (
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/consumer"
	"coroner/internal/harness"
	"coroner/internal/rig"
)

// The quorum DLQs here have default settings, so on RabbitMQ 4 they delete a
// message that is returned 21 times.

func TestSIGKILLAtRandomMomentsLosesNothing(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Quorum)
	proxy := s.proxyBroker()
	const backlog, kills = 60_000, 25
	s.fill(backlog)

	random := rand.New(rand.NewPCG(1, 2))
	for kill := range kills {
		before := s.stored()
		p := s.serve()
		switch kill % 5 {
		case 0: // anywhere in starting up or slow start
			time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
		case 1, 3: // between a commit and its ack
			s.awaitStored(before + random.IntN(1000))
			s.awaitClosed("an ack", proxy.FreezeAt(rig.ToServer, ackFrame))
		default:
			s.awaitStored(before + random.IntN(2500))
		}
		p.Kill()
		proxy.Cut()
		require.Less(t, s.stored(), backlog, "the backlog must outlast the kills")
	}
	s.requireEachOnce(s.serve(), backlog)
}

func TestStartsWithTheDatabaseDownTakeNothing(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Quorum)
	s.fill(200)
	database := s.proxyDatabase()
	database.Down()
	for range 25 {
		p := s.serve()
		s.await("the outage to be logged", func() bool { return strings.Contains(p.Output(), "cannot use the database") })
		p.Kill()
	}

	p := s.serve()
	s.await("the outage to be reported", func() bool { return strings.Contains(p.Readiness().Problem, "failed to connect") })
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusServiceUnavailable, "/metrics": http.StatusOK} {
		status, _, err := p.Get(path)
		s.must(err)
		assert.Equal(t, want, status, path)
	}
	database.Restore()
	s.requireEachOnce(p, 200)
	s.requireNoneWasReturned()
}

func (s *site) requireNoneWasReturned() {
	s.t.Helper()
	require.Zero(s.t, value[int](s, `SELECT count(*) FROM coroner.dead_letters WHERE (headers -> 'x-delivery-count')::int > 0`))
}

// failWrites makes inserts into a table fail while condition holds.
func (s *site) failWrites(table, condition string) {
	s.exec(`
		CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full USING MESSAGE = 'no space left'; END $$;
		CREATE TRIGGER fail BEFORE INSERT ON coroner.` + table + ` FOR EACH ROW WHEN (` + condition + `) EXECUTE FUNCTION fail()`)
}

func (s *site) mendWrites() { s.exec(`DROP FUNCTION fail CASCADE`) }

func TestStartsWithADatabaseThatFailsEveryWriteTakeNothing(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Quorum)
	s.fill(200)
	s.failWrites("payload", "true")
	for range 25 {
		p := s.serve()
		assert.Contains(t, s.awaitStatus(p, dlq, consumer.Stalled), "no space left")
		assert.False(t, p.Readiness().Ready)
		p.Kill()
	}
	p := s.serve()
	s.awaitStatus(p, dlq, consumer.Stalled)
	s.mendWrites()
	s.requireEachOnce(p, 200)
	s.requireNoneWasReturned()
}

// Here the trial write passes and only real letters fail, so each start does take a message.
func TestCrashLoopIsHeldBeforeTheDeliveryLimit(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Quorum)
	s.fill(200)
	s.failWrites("letter", "NEW.message_id IS NOT NULL")
	for start := range 25 {
		p := s.serve()
		if start < 15 {
			s.awaitStatus(p, dlq, consumer.Stalled)
		} else {
			assert.Contains(t, s.awaitStatus(p, dlq, consumer.Held), "coroner resume --source default orders.dlq")
			assert.True(t, p.Readiness().Ready)
		}
		p.Kill()
		s.awaitDepth(dlq, 200)
	}

	// Resuming without a cure costs one return, not fifteen.
	s.run(0, "resume", dlq)
	p := s.serve()
	s.awaitStatus(p, dlq, consumer.Stalled)
	p.Kill()
	s.awaitDepth(dlq, 200)
	p = s.serve()
	assert.Contains(t, s.awaitStatus(p, dlq, consumer.Held), "16 subscriptions")

	s.mendWrites()
	s.run(0, "resume", dlq)
	s.requireEachOnce(p, 200)
}

// Three starts that commit nothing, then one that commits a little, over and
// over. Counting only the failures in a row would never hold, and would lose messages.
func TestOccasionalCommitsDoNotHideACrashLoop(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Quorum)
	proxy := s.proxyBroker()
	const backlog = 8000
	s.fill(backlog)
	p := s.serve()
	s.awaitStored(1500) // so that the first crash returns a large window
	s.awaitClosed("an ack", proxy.FreezeAt(rig.ToServer, ackFrame))

	for start := 0; health(p, dlq).Status != consumer.Held; start++ {
		require.Less(t, start, 20, "the DLQ was never held")
		p.Kill()
		proxy.Cut()
		s.await("the consumer to go", func() bool { return s.look(dlq).Consumers == 0 })
		var crash <-chan struct{}
		if start%4 == 3 {
			crash = proxy.FreezeAfter(rig.ToServer, ackFrame)
		} else {
			crash = proxy.FreezeAt(rig.ToClient, deliverFrame)
		}
		p = s.serve()
		s.await("a crash or a hold", func() bool { return isClosed(crash) || health(p, dlq).Status == consumer.Held })
	}
	p.Kill()
	s.Settings.AMQPURL = s.Vhost.URL
	s.run(0, "resume", dlq)
	s.requireEachOnce(s.serve(), backlog)
}

// Each time, the process dies holding one message while the broker keeps its
// connection, and the next process commits a fresh letter before that message is back.
func TestFreshLettersDoNotHideAMessageOnADeadConnection(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Quorum)
	s.Settings.Extra = []string{"CORONER_DELIVERY_LIMIT=4"}
	s.fill(1)
	orders, sent := harness.Orders("m", 200), 1
	var dead *rig.Proxy
	for range 3 {
		s.Settings.AMQPURL = s.Vhost.URL
		proxy := s.proxyBroker()
		stuck := proxy.FreezeAt(rig.ToClient, []byte("m-0"))
		p := s.serve()
		if dead != nil {
			s.awaitStatus(p, dlq, consumer.Draining)
			before := s.stored()
			s.await("a fresh letter", func() bool { // the first few may go to the dead connection
				s.kill(dlq, 1, func(int) amqp.Publishing { return orders(sent) })
				sent++
				return s.stored() > before
			})
			dead.Cut()
		}
		s.awaitClosed("the message", stuck)
		p.Kill()
		dead = proxy
	}
	s.Settings.AMQPURL = s.Vhost.URL
	p := s.serve()
	s.awaitStatus(p, dlq, consumer.Held)
	dead.Cut()
	s.run(0, "resume", dlq)
	s.awaitStored(sent)
	s.requireEachOnce(p, sent)
}

func TestCrashIsForgottenOnceTheDeadConnectionHasGoneAndTheDLQIsEmpty(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Quorum)
	dead := s.proxyBroker()
	p := s.serve()
	s.awaitStatus(p, dlq, consumer.Draining)
	dead.Freeze()
	p.Kill()

	s.Settings.AMQPURL = s.Vhost.URL
	s.awaitStatus(s.serve(), dlq, consumer.Draining)
	unclean := func() int { return value[int](s, `SELECT unclean FROM coroner.dlq`) }
	assert.Equal(t, 2, unclean())
	dead.Cut()
	s.await("only the running subscription to count", func() bool { return unclean() == 1 })
}

func TestKillsOfAnIdleProcessCauseNoHold(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Quorum)
	s.Settings.Extra = []string{"CORONER_DELIVERY_LIMIT=3"}
	for range 5 {
		p := s.serve()
		s.awaitStatus(p, dlq, consumer.Draining)
		p.Kill()
		s.await("the consumer to go", func() bool { return s.look(dlq).Consumers == 0 })
	}
	s.fill(10)
	s.requireEachOnce(s.serve(), 10)
}
