package e2e

import (
	"fmt"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"

	"coroner/internal/harness"
	"coroner/triage"
)

func slowly(amqp.Delivery) bool {
	time.Sleep(3 * time.Millisecond) // the consumer's work
	return true
}

func TestOverflowGoesBackWithoutPushingAnythingOut(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		kind     harness.QueueType
		settings string
	}{
		"classic": {harness.Classic, ""}, "quorum": {harness.Quorum, ""}, "known limit": {harness.Classic, ", max_depth: 10"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSiteWithDLQ(t, harness.Classic)
			s.must(s.Client.DeclareOrigin("orders", c.kind, dlq, amqp.Table{"x-max-length": 10}))
			s.must(s.Client.Send(t.Context(), "orders", 1010, harness.Orders("m", 100)))
			s.retryAll("delay: 0s, rate: 0" + c.settings)
			p := s.serve()
			s.awaitStored(1000)
			s.awaitProblem("the queue has no consumer")
			assert.Equal(t, 10, s.look("orders").Messages)
			assert.Equal(t, 1000, value[int](s, `SELECT sum(scheduled) FROM coroner.groups`))

			orders := s.consumeWith("orders", 1, slowly)
			s.awaitState(triage.Republished, 1000)
			orders.requireEachOnce("orders", 1010)
			s.drainDry(p)
			assert.Equal(t, 1000, s.stored())
		})
	}
}

func TestQueueIsFilledOnlyToMaxDepthAndLettersExpireWhileTheyWait(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.rejected("orders", harness.Classic, 700, harness.Orders("m", 100))
	s.must(s.Client.Qos(1, 0, false))
	_, err := s.Client.Consume("orders", "stuck", false, false, false, false, nil)
	s.must(err)
	s.retryAll("delay: 0s, rate: 0, max_depth: 30")
	s.serve()
	s.awaitStored(700)
	s.awaitProblem("max_depth (30)")
	assert.Equal(t, 30, s.look("orders").Messages)

	s.exec(`UPDATE coroner.send SET expires_at = now()`)
	s.awaitState(triage.Open, 669)
	assert.Equal(t, "not re-published: it passed max_age while it waited: the queue has max_depth (30) messages ready",
		value[string](s, `SELECT DISTINCT last_error FROM coroner.dead_letters WHERE state = 'open'`))
	s.requireCountsAgree()
}

// The queue has never overflowed, so Coroner learns that it is full from a nack.
func TestQueueThatRefusesWhenFullGetsEachMessageInTheEnd(t *testing.T) {
	t.Parallel()
	for _, overflow := range []string{"reject-publish", "reject-publish-dlx"} {
		t.Run(overflow, func(t *testing.T) {
			t.Parallel()
			s := newSiteWithDLQ(t, harness.Classic)
			s.rejected("orders", harness.Classic, 12, harness.Orders("m", 100))
			s.must(s.Client.DeclareOrigin("small", harness.Classic, dlq, amqp.Table{"x-max-length": 3, "x-overflow": overflow}))
			s.retryAll("delay: 0s, rate: 0, to: small, max_depth: 100")
			gate := make(chan struct{})
			small := s.consumeWith("small", 1, func(amqp.Delivery) bool { return passes(t, gate) })
			p := s.serve()
			s.awaitProblem("nacked")
			close(gate)
			small.await(12)
			s.awaitState(triage.Scheduled, 0)
			s.must(p.Stop())
			small.requireEachOnce("small", 12)
			assert.Zero(t, value[int](s, `SELECT count(*) FROM coroner.dead_letters WHERE state = 'open' AND attempt = 0`))
		})
	}
}

func TestByDefaultNothingIsAddedToAQueueThatIsNotMoving(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.must(s.Client.DeclareOrigin("orders", harness.Classic, dlq, amqp.Table{"x-max-length": 10}))
	for range 5 {
		s.must(s.Client.Send(t.Context(), "orders", 10, harness.Orders("m", 100)))
		s.must(s.Client.RejectNext(t.Context(), "orders", 10, false))
	}
	s.must(s.Client.Send(t.Context(), "orders", 10, harness.Orders("live", 100)))
	gate := make(chan struct{})
	orders := s.consumeWith("orders", 1, func(d amqp.Delivery) bool { return passes(t, gate) && slowly(d) })
	s.retryAll("delay: 0s")
	p := s.serve()
	s.awaitProblem("consumers are behind")
	close(gate)
	s.awaitState(triage.Republished, 50)
	assert.Len(t, orders.finish("orders"), 60)
	s.drainDry(p)
	assert.Equal(t, 50, s.stored())
}

func passes(t *testing.T, gate <-chan struct{}) bool {
	select {
	case <-gate:
	case <-t.Context().Done():
	}
	return true
}

func TestSlowRouteHoldsUpNoOtherAndAReloadFreesIt(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	orders := harness.Orders("m", 100)
	s.rejected("orders", harness.Classic, 20, func(i int) amqp.Publishing {
		m := orders(i)
		m.Type = []string{"slow", "quick"}[i/10]
		return m
	})
	const routes = "routes: [{name: slow, match: {type: slow}, republish: {delay: 0s, rate: %s}}, {name: quick, republish: {delay: 0s}}]"
	s.configure(fmt.Sprintf(routes, "1/h"))
	app, p := s.consume("orders", accept), s.serve()
	s.awaitState(triage.Republished, 11)
	s.awaitProblem("its rate allows one letter in 1h")
	s.reload(p, fmt.Sprintf(routes, "100"))
	s.awaitState(triage.Republished, 20)
	app.requireEachOnce("orders", 20)
}

func TestTwoReplicasSendEachLetterOnceAndShareOneRate(t *testing.T) {
	t.Parallel()
	const letters, rate = 1200, 400
	s := newSiteWithDLQ(t, harness.Classic)
	s.rejected("orders", harness.Quorum, letters, harness.Orders("m", 100))
	s.retryAll("delay: 0s, rate: 400")
	replicas := []*harness.Process{s.serve(), s.serveAnother()}
	s.awaitProblem("no consumer")
	started := time.Now()
	orders := s.consume("orders", accept)

	orders.await(letters / 2)
	if replicas[0].Metric("coroner_republishes_total") == 0 {
		replicas[0], replicas[1] = replicas[1], replicas[0]
	}
	assert.Zero(t, replicas[1].Metric("coroner_republishes_total"))
	s.must(replicas[0].Stop())
	s.awaitState(triage.Republished, letters)
	assert.Greater(t, time.Since(started).Seconds(), 0.95*letters/rate)
	orders.requireEachOnce("orders", letters)
}
