package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/archive"
	"coroner/consumer"
	"coroner/internal/harness"
	"coroner/internal/rig"
	"coroner/triage"
)

// newBacklog returns a site that is serving, with n open letters from the queue orders, which has no consumer.
func newBacklog(t *testing.T, n int) (*site, *harness.Process) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.rejected("orders", harness.Classic, n, harness.Orders("m", 200))
	s.configure("routes: []")
	p := s.serve()
	s.awaitStored(n)
	return s, p
}

func (s *site) replay(code int, flags ...string) string {
	s.t.Helper()
	return s.run(code, append([]string{"replay", "--origin", "orders", "--yes", "--rate", "0", "--settle", "100ms"}, flags...)...)
}

func (s *site) awaitReplay(state triage.ReplayState) {
	s.t.Helper()
	s.awaitCount(0, `SELECT count(*) FROM coroner.replays WHERE state <> $1`, state)
}

func TestReplaySendsWhatWasPlannedAndIsStillOpen(t *testing.T) {
	s, _ := newBacklog(t, 100)
	assert.Contains(t, s.run(2, "replay"), "--all")
	assert.Regexp(t, `(?s)100 letters to send, at most 200 a second, with a canary that settles for 30s.*orders +100 +0 +0 +nothing is sent until`,
		s.run(0, "replay", "--all", "--dry-run"))
	assert.Contains(t, s.run(2, "replay", "--all"), "--yes")
	assert.Empty(t, column[int](s, `SELECT id FROM coroner.replays`))

	answers, answer, err := os.Pipe()
	s.must(err)
	defer answers.Close()
	s.Settings.Input = answers
	replay := s.start("replay", "--origin", "orders", "--settle", "100ms", "--note", "fixed")
	s.Settings.Input = nil
	s.await("the question", func() bool { return strings.Contains(replay.Output(), "Send 100 letters? [y/N]") })
	s.rejected("orders", harness.Classic, 1000, harness.Orders("later", 200))
	s.awaitStored(1100)
	s.run(0, "archive", "--id", "1,2,3")
	_, err = io.WriteString(answer, "y\n")
	s.must(err)
	s.awaitProblem("no consumer")
	s.run(0, "archive", "--id", "50", "--id", "100")

	orders := s.consume("orders", accept)
	s.awaitClosed("the replay", replay.Exited())
	require.Zero(t, replay.Wait(), replay.Output())
	assert.Contains(t, replay.Output(), "Replay 1 is finished: 95 sent, 0 died again, 0 failed, 5 skipped.")
	orders.requireEachOnce("orders", 95)
	assert.Equal(t, []string{"m-3", "m-98"}, []string{orders.deliveries[0].MessageId, orders.deliveries[94].MessageId}, "oldest first")
	assert.Equal(t, []string{"archive --id 1,2,3 3", "replay replay 1: --origin orders 100 fixed", "archive --id 50 --id 100 2"},
		column[string](s, `SELECT concat_ws(' ', action, subject, letters, note) FROM coroner.audit_log ORDER BY id`))
	s.requireCountsAgree()
}

func TestOverlappingReplaysSendEachLetterOnce(t *testing.T) {
	s, _ := newBacklog(t, 3000)
	var replays []*harness.Process
	for _, limit := range []string{"2000", "0", "0"} {
		replays = append(replays, s.start("replay", "--all", "--yes", "--detach", "--no-canary", "--rate", "0", "--limit", limit))
	}
	for _, p := range replays {
		require.Zero(t, p.Wait(), p.Output())
	}
	assert.Regexp(t, `^0 letters to send(?s:.*)has yet to send them`, s.replay(0, "--dry-run"))
	orders := s.consume("orders", accept)
	s.awaitReplay(triage.Finished)
	orders.requireEachOnce("orders", 3000)
	assert.Equal(t, 3000, value[int](s, `SELECT sum(sent) FROM coroner.replays`))
	s.requireCountsAgree()
}

func TestReplayGoesOnAfterAKill(t *testing.T) {
	s, p := newBacklog(t, 5000)
	s.must(p.Stop())
	broker := s.proxyBroker()
	publishing := broker.FreezeAfter(rig.ToServer, midSend)
	orders, p := s.consume("orders", accept), s.serve()
	replay := s.start("replay", "--all", "--yes", "--rate", "0", "--settle", "100ms")
	s.awaitClosed("half to go out", publishing)
	p.Kill()
	broker.Restore()
	s.serve()
	s.requireNoneLost(orders)
	s.awaitClosed("the replay", replay.Exited())
	assert.Contains(t, replay.Output(), "is finished: 5,000 sent, 0 died again")
}

func TestConsumerThatIsStillBrokenSeesTen(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		prefetch int
		work     time.Duration
	}{"at once": {100, 0}, "slowly, one at a time": {1, 400 * time.Millisecond}, "slowly, all prefetched": {100, 700 * time.Millisecond}} {
		t.Run(name, func(t *testing.T) {
			s, p := newBacklog(t, 5000)
			r := s.receiver("slack")
			s.reload(p, "routes: [{name: retry, republish: {delay: 0s}}]\nnotify: oncall\nwebhooks: {oncall: "+r.yaml(quickly+", events: replay")+"}")
			var fixed atomic.Bool
			orders := s.consumeWith("orders", c.prefetch, func(amqp.Delivery) bool {
				if fixed.Load() {
					return true
				}
				time.Sleep(c.work) // the consumer's work
				return false
			})
			assert.Regexp(t, `replay 1 is paused: orders: \d+ of the last \d+ letters that were sent have died again`, s.replay(1, "--settle", "1500ms"))
			r.await("Replay paused itself: replay 1")
			sent := value[int](s, `SELECT sent FROM coroner.replays`)
			s.awaitStored(5000 + sent)
			assert.LessOrEqual(t, len(orders.await(sent)), 10)
			assert.Equal(t, 5000, value[int](s, `SELECT sum(open) FROM coroner.groups`), "second deaths stay open, whatever their route")

			fixed.Store(true)
			s.exec(`UPDATE coroner.replay SET settle = '100ms'`)
			s.run(0, "replays", "resume", "1")
			assert.Contains(t, s.run(0, "replays", "watch", "1"), "is finished: 5,000 sent")
			orders.requireEachOnce("orders", 5000)
		})
	}
}

func TestConsumerThatBreaksLaterStopsTheReplay(t *testing.T) {
	const letters, good = 40_000, 12_000
	s, _ := newBacklog(t, letters)
	var seen atomic.Int64
	s.consume("orders", func(amqp.Delivery) bool { return seen.Add(1) <= good })
	assert.Contains(t, s.replay(1, "--rate", "5000"), "of the last 200 letters")
	assert.Less(t, value[int](s, `SELECT sent FROM coroner.replays`), letters/2)

	assert.Contains(t, s.run(0, "replays", "cancel", "1", "--note", "not fixed"), "is cancelled")
	s.awaitCount(0, `SELECT count(*) FROM coroner.republishes WHERE outcome = 'pending'`)
	var replays []archive.Replay
	s.must(json.Unmarshal([]byte(s.run(0, "replays", "--json")), &replays))
	assert.EqualValues(t, letters, replays[0].Sent+replays[0].Skipped)
	s.run(1, "replays", "resume", "1")
	assert.Equal(t, []string{"replay", "replays pause by coroner", "replays cancel"},
		column[string](s, `SELECT action || CASE WHEN who = 'coroner' THEN ' by coroner' ELSE '' END FROM coroner.audit_log ORDER BY id`))
}

func TestFewDeathsDoNotStopAReplayAndAnUnwatchedDLQDoes(t *testing.T) {
	s, p := newBacklog(t, 1500)
	var seen atomic.Int64
	s.consume("orders", func(amqp.Delivery) bool { return seen.Add(1)%10 != 0 })
	s.run(0, "pause", dlq)
	assert.Regexp(t, `(?s)The canary will pause.*"orders.dlq" is not being drained`, s.replay(1))
	assert.Zero(t, seen.Load())
	s.run(0, "resume", dlq)
	s.awaitStatus(p, dlq, consumer.Draining)
	s.run(0, "replays", "resume", "1")
	assert.Contains(t, s.run(0, "replays", "watch", "1"), "finished: 1,500 sent, 150 died again")
}

// The deaths of the first step wait behind a backlog for far longer than the settle time.
func TestCanaryWaitsForTheDLQToBeDrained(t *testing.T) {
	s, p := newBacklog(t, 200)
	s.must(p.Stop())
	s.Settings.Queues = nil
	s.configure(`sources: [{name: default, url: "${CORONER_AMQP_URL}", queues: orders.dlq, max_rate: 100}]`)
	s.fill(400)
	orders := s.consume("orders", reject)
	s.serve()
	s.replay(1, "--settle", "0s")
	assert.Len(t, orders.finish("orders"), 10)
}

func TestReplayPausesResumesAndGoesElsewhere(t *testing.T) {
	s, _ := newBacklog(t, 300)
	s.publish("", dlq, amqp.Publishing{MessageId: "no origin"})
	s.awaitStored(301)
	assert.Contains(t, s.run(0, "replay", "--all", "--dry-run"), "Skipped: 1 (the origin is not known; name a queue with --to)")
	assert.Contains(t, s.run(1, "replay", "--all", "--yes", "--to", "missing", "--limit", "2"), "2 failed")

	s.must(s.Client.Declare("repair", harness.Classic, nil))
	s.run(0, "replay", "--all", "--yes", "--to", "repair", "--no-canary", "--detach", "--rate", "300")
	s.run(0, "replays", "pause", "2")
	repair := s.consume("repair", accept)
	assert.Contains(t, s.run(1, "replays", "watch", "2"), "0 sent")
	started := time.Now()
	s.run(0, "replays", "resume", "2")
	s.run(0, "replays", "watch", "2")
	assert.Greater(t, time.Since(started), 900*time.Millisecond)
	repair.requireEachOnce("repair", 301)
}

func TestSettleTimeCoversARetryDelayQueue(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	now := time.Now()
	s.publish("", dlq, died(death("wait", triage.Expired, 3, now), death("orders", triage.Rejected, 3, now.Add(-time.Minute))))
	s.serve()
	s.awaitStored(1)
	assert.Contains(t, s.replay(0, "--dry-run"), "settles for 3m3s, as long as their retries took")
}

func TestSkippedLettersDoNotBlindTheCanary(t *testing.T) {
	s, _ := newBacklog(t, 600)
	s.replay(0, "--detach")
	ids := column[string](s, `SELECT id::text FROM coroner.dead_letters WHERE id <= 300 OR id % 6 > 0`)
	s.run(0, "archive", "--id", strings.Join(ids, ","))
	orders := s.consume("orders", reject)
	s.run(1, "replays", "watch", "1")
	sent := len(orders.finish("orders"))
	assert.LessOrEqual(t, sent, 10)

	s.run(0, "replays", "cancel", "1")
	s.awaitStored(600 + sent)
	s.run(0, "reopen", "--all")
	assert.Regexp(t, `(?s)^600 letters to send.*a later attempt is stored`, s.replay(0, "--dry-run"))
}

func TestResumeStartsEveryCanaryAgain(t *testing.T) {
	s, _ := newBacklog(t, 50)
	s.rejected("billing", harness.Classic, 50, harness.Orders("b", 100))
	s.awaitStored(100)
	broken := []*app{s.consume("orders", reject), s.consume("billing", reject)}
	s.run(1, "replay", "--all", "--yes", "--settle", "100ms")
	s.awaitCount(0, `SELECT count(*) FROM coroner.republishes r WHERE outcome <> 'pending' AND NOT EXISTS (SELECT FROM coroner.dead_letters WHERE parent_id = r.letter_id)`)
	for i, queue := range []string{"orders", "billing"} {
		broken[i].finish(queue)
		s.consume(queue, accept)
	}
	s.run(0, "replays", "resume", "1")
	assert.Contains(t, s.run(0, "replays", "watch", "1"), "finished: 100 sent")
}

// There are more queues than a replica sends to at once, and each must settle for longer than a crowded turn.
func TestReplayToManyQueuesEnds(t *testing.T) {
	t.Parallel()
	const queues = 135
	s := newSiteWithDLQ(t, harness.Classic)
	for i := range queues {
		name := fmt.Sprint("q", i)
		s.must(s.Client.Declare(name, harness.Classic, nil))
		s.publish("", dlq, died(death(name, triage.Rejected, 1, time.Now())))
		_, err := s.Client.Consume(name, "", true, false, false, false, nil)
		s.must(err)
	}
	s.serve()
	s.awaitStored(queues)
	assert.Contains(t, s.run(0, "replay", "--all", "--yes", "--settle", "3s"), "finished: 135 sent")
}
