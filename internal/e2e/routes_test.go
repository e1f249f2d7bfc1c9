package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/consumer"
	"coroner/internal/harness"
	"coroner/internal/ops"
	"coroner/internal/rig/rigtest"
	"coroner/triage"
)

// reload writes the file, and waits until p has taken or refused it.
func (s *site) reload(p *harness.Process, yaml string) {
	s.t.Helper()
	answers := func() int {
		return strings.Count(p.Output(), "the config file is refused") + strings.Count(p.Output(), "reloaded the")
	}
	before := answers()
	s.configure(yaml)
	p.Signal(syscall.SIGHUP)
	s.await("the reload", func() bool { return answers() > before })
}

const fourRoutes = `
owners:
  - {name: payments, match: {origin: [rejected, delivery_limit]}}
routes:
  - {name: broken, when: body.missing > 1, archive: {}}
  - {name: stale, match: {reason: Expired}, archive: {}}
  - {name: overflow, match: {reason: maxlen}, republish: {delay: 1d}}
  - {name: large, match: {reason: [rejected, delivery_limit]}, when: body.amount > 100}
`

func TestEachReasonTakesItsRouteAndATrialAgrees(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.configure(fourRoutes)
	p := s.serve()
	for _, reason := range triage.Reasons[:4] {
		s.must(s.Client.Doom(t.Context(), reason, string(reason), dlq, 5, harness.Orders("m", 100))) // amounts 10, 47, 84, 121, 158
	}
	s.awaitStored(20)
	assert.Equal(t, []string{
		"delivery_limit large payments open 2", "delivery_limit payments open 3", "expired stale archived 5",
		"maxlen overflow scheduled 5", "rejected large payments open 2", "rejected payments open 3",
	}, column[string](s, `
		SELECT concat_ws(' ', reason, route, owner, state, count(*)) FROM coroner.dead_letters GROUP BY reason, route, owner, state ORDER BY 1`))
	s.requireCountsAgree()
	s.await("the metrics", func() bool {
		return p.Metric(`coroner_when_failures_total{kind="route",name="broken"}`) == 20 && p.Metric(`coroner_routed_total{route="large"}`) == 4
	})

	s.Settings.AMQPURL = ""
	same := s.run(0, "routes", "test")
	assert.Contains(t, same, "No letter would change")
	assert.Regexp(t, `\noverflow +5 +0 +5 +0\n`, same)
	assert.Regexp(t, "route broken fails, and so does not match, for 20 letters. For letter \\d+: no such key: missing", same)
	assert.Contains(t, s.run(0, "routes", "test", "--until", "1h"), "0 letters")

	s.configure(`
sources: [{name: unused, url: "${NOT_SET}", queues: a}]
routes: [{name: large, when: body.amount > 150, republish: {max_attempts: 1}}]`)
	var trial ops.Trial
	s.must(json.Unmarshal([]byte(s.run(0, "routes", "test", s.Settings.ConfigFile, "--since", "7d", "--json")), &trial))
	changes := map[ops.Move]int{}
	for _, change := range trial.Changes {
		changes[change.Move] = change.Letters
	}
	assert.Equal(t, map[ops.Move]int{
		{Of: "route", From: "stale"}: 4, {Of: "route", From: "stale", To: "large"}: 1, {Of: "route", From: "large"}: 2,
		{Of: "route", From: "overflow"}: 4, {Of: "route", From: "overflow", To: "large"}: 1, {Of: "owner", From: "payments"}: 10,
	}, changes)
	assert.Equal(t, []int{20, 4, 16}, []int{trial.Letters, trial.Routes[0].Scheduled, trial.Unrouted})
	assert.Equal(t, 5, value[int](s, `SELECT count(*) FROM coroner.republishes`), "a trial changes nothing")
}

func TestReloadChangesRoutesAndABadFileChangesNothing(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.configure(`routes: [{name: first, archive: {}}]`)
	p, stored := s.serve(), 0
	nextRoute := func() string {
		stored++
		s.kill(dlq, 1, harness.Orders("m", 100))
		s.awaitStored(stored)
		return value[string](s, `SELECT route FROM coroner.dead_letters ORDER BY id DESC LIMIT 1`)
	}
	assert.Equal(t, "first", nextRoute())
	s.reload(p, "routes:\n  - name: second\n    archiv: {}")
	assert.Contains(t, p.Output(), "coroner.yaml:3: routes[0].archiv is not a known key; did you mean archive?")
	assert.Equal(t, "first", nextRoute())
	assert.InDelta(t, 1, p.Metric("coroner_config_reload_failed"), 0)

	s.reload(p, `routes: [{name: second, archive: {}}]`)
	assert.Equal(t, "second", nextRoute())
	assert.Zero(t, p.Metric("coroner_config_reload_failed"))
	assert.Equal(t, 1, value[int](s, `SELECT epoch FROM coroner.dlq`), "the DLQ keeps its connection")
}

func TestReloadChangesTheRateOfABacklogOrStopsIt(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.rejected("orders", harness.Classic, 300, harness.Orders("m", 100))
	s.rejected("billing", harness.Classic, 300, harness.Orders("m", 100))
	s.configure(`routes:
  - {name: orders, match: {origin: orders}, republish: {delay: 0s, rate: 1}}
  - {name: billing, republish: {delay: 0s, rate: 1}}`)
	orders, billing, p := s.consume("orders", accept), s.consume("billing", accept), s.serve()
	s.awaitStored(600)

	s.reload(p, `routes: [{name: orders, republish: {rate: 0}}]`)
	s.awaitState(triage.Scheduled, 0)
	orders.requireEachOnce("orders", 300)
	sent := len(billing.finish("billing"))
	assert.Less(t, sent, 100)
	assert.Equal(t, 300-sent, value[int](s, `
		SELECT count(*) FROM coroner.dead_letters WHERE state = 'open' AND last_error LIKE '%route "billing" is gone%'`))
}

func TestSourcesWithEqualQueueNamesDoNotMix(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	other := newSiteOn(t, rigtest.OwnBroker(t), rigtest.Postgres(t))
	other.must(other.AddDLQ(dlq, harness.Classic))
	s.rejected("orders", harness.Classic, 30, harness.Orders("here", 100))
	other.rejected("orders", harness.Classic, 20, harness.Orders("there", 100))
	here, there := s.consume("orders", accept), other.consume("orders", accept)
	const routes = "routes: [{name: retry, republish: {delay: 0s}}]\n"
	const second = "sources: [{name: eu, url: '${EU_URL}', queues: orders.dlq}]\n"
	s.Settings.Extra = []string{"EU_URL=" + other.Vhost.URL}
	s.configure(routes)
	p := s.serve()
	s.awaitState(triage.Republished, 30)

	s.reload(p, routes+second)
	s.awaitState(triage.Republished, 50)
	here.requireEachOnce("orders", 30)
	there.requireEachOnce("orders", 20)
	assert.Equal(t, []string{"default here 30", "eu there 20"}, column[string](s, `
		SELECT concat_ws(' ', source, min(split_part(message_id, '-', 1)), count(*)) FROM coroner.dead_letters GROUP BY source, group_id ORDER BY 1`))
	assert.Regexp(t, `(?s)default +orders.dlq.*eu +orders.dlq`, s.run(0, "serve", "--dry-run"))

	s.reload(p, routes)
	other.await("the consumer to go", func() bool { return other.look(dlq).Consumers == 0 })
	assert.Equal(t, []consumer.Health{{Source: "default", DLQ: dlq, Status: consumer.Draining}}, p.Readiness().DLQs)
	other.fill(5)
	s.reload(p, routes+second)
	s.awaitStored(55)
}

func TestMaxRateHoldsOverAllOfASourcesQueues(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.must(s.AddDLQ("second", harness.Quorum))
	s.fill(500)
	s.kill("second", 500, harness.Orders("n", 100))
	s.configure(fmt.Sprintf("sources: [{name: slow, url: '${CORONER_AMQP_URL}', queues: [%s, second], max_rate: 500}]", dlq))
	s.Settings.Queues = nil
	s.serve()
	s.awaitStored(1000)
	assert.Greater(t, value[time.Duration](s, `SELECT max(received_at) - min(received_at) FROM coroner.dead_letters`), 1800*time.Millisecond)
}

func TestCheckNeedsNoServerAndServeRefusesWhatItRefuses(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Settings = harness.Settings{HTTPAddr: s.Settings.HTTPAddr}
	assert.Contains(t, s.run(2, "check"), "name the config file")
	s.configure(fourRoutes + "  - {name: late, match: {reason: maxlen, origin: x}}\n")
	output := s.run(0, "check")
	assert.Contains(t, output, `coroner.yaml:9: routes[4] (late) can never be reached: its letters all go to "overflow"`)
	assert.Contains(t, output, "republish to the origin after 1d, 1d, 1d; at most 100 a second")
	s.run(2, "check", "--strict")

	s.configure("routes:\n  - name: a\n    republish: {delay: 30}\n")
	for _, args := range [][]string{{"check", s.Settings.ConfigFile}, {"serve", "--config", s.Settings.ConfigFile}, {"routes", "test"}} {
		require.Contains(t, s.run(2, args...), `coroner.yaml:3: routes[0].republish.delay is "30", which has no unit; write it as`)
	}
}
