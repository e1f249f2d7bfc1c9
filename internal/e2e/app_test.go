package e2e

import (
	"fmt"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"coroner/internal/harness"
	"coroner/triage"
)

// app is a consumer that remembers what it was given.
type app struct {
	*harness.App
	s *site

	mu         sync.Mutex
	deliveries []amqp.Delivery
	times      []time.Time
}

func accept(amqp.Delivery) bool { return true }
func reject(amqp.Delivery) bool { return false }

// acceptResent fails each message until Coroner has sent it back.
func acceptResent(d amqp.Delivery) bool { return d.Headers[triage.SendHeader] != nil }

func (s *site) consume(queue string, accepts func(amqp.Delivery) bool) *app {
	return s.consumeWith(queue, 100, accepts)
}

func (s *site) consumeWith(queue string, prefetch int, accepts func(amqp.Delivery) bool) *app {
	a := &app{s: s}
	var err error
	a.App, err = s.StartApp(queue, prefetch, func(d amqp.Delivery) bool {
		a.mu.Lock()
		a.deliveries, a.times = append(a.deliveries, d), append(a.times, time.Now())
		a.mu.Unlock()
		return accepts(d)
	})
	s.must(err)
	return a
}

// await returns the deliveries once there are at least n.
func (a *app) await(n int) []amqp.Delivery {
	a.s.t.Helper()
	a.s.await(fmt.Sprintf("%d deliveries", n), func() bool { return a.Handled() >= n })
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.deliveries)
}

// finish returns every delivery, once the queue is empty. Nothing may be publishing to it.
func (a *app) finish(queue string) []amqp.Delivery {
	a.s.t.Helper()
	a.s.awaitDepth(queue, 0)
	a.Stop()
	return a.await(0)
}

// copies counts deliveries by message id.
func copies(deliveries []amqp.Delivery) map[string]int {
	counts := map[string]int{}
	for _, d := range deliveries {
		counts[d.MessageId]++
	}
	return counts
}

// requireEachOnce checks that exactly n messages were delivered, each once.
func (a *app) requireEachOnce(queue string, n int) {
	a.s.t.Helper()
	deliveries := a.finish(queue)
	require.Len(a.s.t, copies(deliveries), n, "lost")
	require.Equal(a.s.t, n, len(deliveries), "sent twice") //nolint:testifylint // Len would print every delivery
}

func (s *site) configure(yaml string) { s.must(s.Configure(yaml)) }

// retryAll configures one route, which re-publishes every letter with these settings.
func (s *site) retryAll(settings string) {
	s.configure("routes:\n  - name: retry\n    republish: {" + settings + "}\n")
}

// rejected makes n messages die in a new queue, which is then left with no consumer.
func (s *site) rejected(origin string, kind harness.QueueType, n int, message func(int) amqp.Publishing) {
	s.t.Helper()
	s.must(s.Client.SendAndReject(s.t.Context(), origin, kind, dlq, n, message))
}

// death is an entry of x-death with every field, since RabbitMQ 3.13 removes one that lacks any.
func death(queue string, reason triage.Reason, count int64, at time.Time) amqp.Table {
	return amqp.Table{"queue": queue, "reason": string(reason), "count": count, "time": at, "exchange": "", "routing-keys": []any{queue}}
}

func died(deaths ...any) amqp.Publishing {
	return amqp.Publishing{Headers: amqp.Table{"x-death": deaths}}
}

func (s *site) awaitState(state triage.State, n int) {
	s.t.Helper()
	s.awaitCount(n, `SELECT count(*) FROM coroner.dead_letters WHERE state = $1`, state)
}

func (s *site) awaitCount(n int, sql string, args ...any) {
	s.t.Helper()
	s.await(fmt.Sprintf("%d from %s %v", n, sql, args), func() bool { return value[int](s, sql, args...) == n })
}

// awaitProblem waits until re-publishes are held up for this cause.
func (s *site) awaitProblem(text string) {
	s.t.Helper()
	s.await("a wait for "+text, func() bool {
		return value[bool](s, `SELECT EXISTS (SELECT FROM coroner.republishes WHERE outcome = 'pending' AND strpos(problem, $1) > 0)`, text)
	})
}

// requireCountsAgree compares the groups' totals with the letters.
func (s *site) requireCountsAgree() {
	s.t.Helper()
	require.Empty(s.t, column[string](s, `
		SELECT differing::text FROM (
			SELECT id, letters, open, scheduled FROM coroner.groups
			EXCEPT
			SELECT group_id, count(*), count(*) FILTER (WHERE state = 'open'), count(*) FILTER (WHERE state = 'scheduled')
			FROM coroner.dead_letters GROUP BY 1) differing`))
}

// rejectAfter holds each message until the event.
func rejectAfter(event <-chan struct{}) func(amqp.Delivery) bool {
	return func(amqp.Delivery) bool {
		select {
		case <-event:
		case <-time.After(2 * time.Minute): // so that a test that has failed can end
		}
		return false
	}
}
