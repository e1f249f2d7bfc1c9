package e2e

import (
	"fmt"
	"net/http"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/internal/harness"
	"coroner/triage"
)

// age makes every letter that much older.
func (s *site) age(interval string) {
	s.awaitCount(0, `SELECT count(*) FROM coroner.count_delta`)
	s.exec(fmt.Sprintf(`
		UPDATE coroner.letter SET received_at = received_at - interval '%s';
		UPDATE coroner.stream_total SET first_seen = first_seen - interval '%[1]s'`, interval))
}

// awaitKept takes each origin's letters and payloads, as in "orders 10 0".
func (s *site) awaitKept(want ...string) {
	s.t.Helper()
	s.await(fmt.Sprint(want), func() bool {
		return assert.ObjectsAreEqual(want, column[string](s, `
			SELECT concat_ws(' ', origin_queue, count(*), count(body)) FROM coroner.dead_letters GROUP BY origin_queue ORDER BY 1`))
	})
}

func TestRetentionDeletesOnlyWhatIsNamedAndKeepsTheCounts(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	const routes = `
routes:
  - {name: brief, match: {origin: brief}, archive: {keep: 1d}}
  - {name: %s, match: {origin: legal}, archive: {%s}}
  - {name: usual, match: {origin: usual}, archive: {}}
retention: {archived: {keep: 30d, payloads: 7d}%s}`
	s.configure(fmt.Sprintf(routes, "legal", "keep: 365d", ""))
	for _, origin := range []string{"brief", "legal", "open", "usual"} {
		s.rejected(origin, harness.Classic, 1200, harness.Orders(origin, 100))
	}
	p, other := s.serve(), s.serveAnother()
	s.awaitStored(4800)
	s.age("2 days")
	s.awaitKept("legal 1200 1200", "open 1200 1200", "usual 1200 1200")
	s.age("10 days")
	s.awaitKept("legal 1200 1200", "open 1200 1200", "usual 1200 0")
	s.await("the metric", func() bool {
		return p.Metric("coroner_retention_total")+other.Metric("coroner_retention_total") == 2400
	})
	s.must(other.Stop())

	erased := fmt.Sprint(value[int](s, `SELECT min(id) FROM coroner.dead_letters WHERE erased_at IS NOT NULL`))
	assert.Regexp(t, `(?s)usual-0.*headers and body were erased`, s.run(0, "show", erased))
	assert.Contains(t, s.run(1, "show", "--raw", erased), "is erased")

	s.must(p.Stop())
	s.configure(fmt.Sprintf(routes, "renamed", "", ""))
	p = s.serve()
	s.age("100 days")
	s.awaitKept("legal 1200 1200", "open 1200 1200")
	s.configure(fmt.Sprintf(routes, "renamed", "", ", open: 90d"))
	p.Signal(syscall.SIGHUP)
	s.awaitKept("legal 1200 1200")

	assert.Equal(t, "4800 3600 0", value[string](s, `SELECT concat_ws(' ', sum(letters), sum(deleted), sum(open)) FROM coroner.groups`))
	assert.Equal(t, 4800, value[int](s, `SELECT sum(letters) FROM coroner.deaths_per_minute`))
	assert.Equal(t, 1200, value[int](s, `SELECT count(*) FROM coroner.payload`))
}

func TestDeletingALetterDoesNotResetItsAttempts(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.configure("routes: [{name: retry, republish: {delay: 0s, max_attempts: 1}}]\nretention: {republished: 1ms}")
	s.rejected("orders", harness.Classic, 1, harness.Orders("m", 100))
	s.serve()
	deleted := make(chan struct{})
	orders := s.consume("orders", rejectAfter(deleted))
	s.awaitCount(1, `SELECT coalesce(sum(deleted), 0) FROM coroner.groups`)
	close(deleted)
	s.awaitState(triage.Open, 1)
	assert.Equal(t, "1 not re-published: it died again after max_attempts (1)", value[string](s, `SELECT attempt || ' ' || last_error FROM coroner.dead_letters`))
	orders.requireEachOnce("orders", 1)
}

func TestPurgeTakesClosedLettersThatNothingAwaits(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	ledger := s.receiver("json")
	ledger.Answer(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	s.configure("webhooks: {ledger: " + ledger.yaml("each_letter: true") + `}
routes: [{name: fed, match: {origin: fed}, archive: {}, webhook: ledger}, {name: done, match: {origin: done}, archive: {}}]`)
	for _, origin := range []string{"fed", "done", "open"} {
		s.rejected(origin, harness.Classic, 5, harness.Orders(origin, 100))
	}
	p := s.serve()
	s.awaitStored(15)
	s.must(p.Stop())
	s.exec(`UPDATE coroner.webhook SET used_at = now() - interval '2 days'`)

	assert.Contains(t, s.run(2, "purge", "--yes"), "--all")
	assert.Contains(t, s.run(2, "purge", "--state", "open", "--yes"), "only closed letters")
	assert.Contains(t, s.run(2, "purge", "--all"), "--yes")
	assert.Contains(t, s.run(0, "purge", "--all", "--dry-run"), "would delete 5 closed letters.\nKept: 5 letters")
	s.awaitKept("done 5 5", "fed 5 5", "open 5 5")
	s.run(0, "purge", "--all", "--yes", "--note", "full")
	s.awaitKept("fed 5 5", "open 5 5")

	ledger.Answer(nil)
	s.serve()
	s.run(0, "webhooks", "retry", "ledger")
	s.awaitFed(15)
	assert.Len(t, ledger.letters(), 5)
	assert.JSONEq(t, `{"letters": 5, "awaited": 0, "dry_run": false}`, s.run(0, "purge", "--route", "fed", "--yes", "--json"))
	s.awaitKept("open 5 5")
	assert.Equal(t, []string{"--all 5 full", "--route fed 5"},
		column[string](s, `SELECT concat_ws(' ', subject, letters, note) FROM coroner.audit_log WHERE action = 'purge' ORDER BY id`))
}

func TestAStoreOverItsBudgetAlerts(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	chat, pager := s.receiver("slack"), s.receiver("pagerduty")
	budget := func(size string) *harness.Process {
		s.configure(fmt.Sprintf("{notify: [chat, pager], webhooks: {chat: %s, pager: %s}, retention: {size_budget: %s}}",
			chat.yaml(quickly), pager.yaml(quickly), size))
		return s.serve()
	}
	s.exec(`CREATE TABLE coroner.ballast AS SELECT generate_series(1, 50000)`)
	p := budget("1MiB")
	require.Regexp(t, `Cause: it takes \d+ kB, and size_budget is 1024 kB`, chat.await("Over budget: the store").Text)
	pager.await("Over budget")
	assert.Regexp(t, `Store: [\d.]+ MiB; growth .* per day; over its budget of 1.0 MiB`, s.run(0, "status"))
	s.await("the metrics", func() bool {
		return p.Metric("coroner_store_bytes") > 1<<20 && p.Metric("coroner_store_budget_bytes") == 1<<20
	})
	s.exec(`DROP TABLE coroner.ballast`)
	s.must(p.Stop())
	budget("1 GB")
	chat.await("Cleared: the store")
	pager.await("resolve")
}
