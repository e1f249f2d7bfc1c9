package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/internal/harness"
	"coroner/internal/rig"
	"coroner/sinks/webhook"
	"coroner/triage"
)

// receiver fails its test if a post breaks its service's rules, or if a secret
// shows in a log, a metric or a table.
type receiver struct {
	*harness.Receiver
	s *site
}

func (s *site) receiver(format string) receiver {
	r := harness.NewReceiver(format)
	s.t.Cleanup(func() {
		assert.Empty(s.t, r.Close())
		var seen string
		assert.NoError(s.t, s.SQL.QueryRow(context.Background(), `SELECT schema_to_xml('coroner', false, false, '')::text WHERE (SELECT count(*) FROM coroner.letter) < 1000
			UNION ALL SELECT concat((SELECT json_agg(n) FROM coroner.lane n), (SELECT json_agg(w) FROM coroner.webhook w)) LIMIT 1`).Scan(&seen))
		for _, p := range s.Processes() {
			seen += p.Output()
			if !isClosed(p.Exited()) {
				_, metrics, _ := p.Get("/metrics")
				seen += metrics
			}
		}
		assert.False(s.t, strings.Contains(seen, r.Token) || strings.Contains(seen, r.Secret), "a secret has leaked")
	})
	return receiver{r, s}
}

// yaml returns the webhook's settings, with these added.
func (r receiver) yaml(settings string) string {
	secret := map[string]string{"json": ", secret: " + r.Secret, "pagerduty": ", routing_key: " + r.Secret}[r.Format]
	return fmt.Sprintf("{format: %s, url: '%s'%s, %s}", r.Format, r.URL, secret, settings)
}

const quickly = "group_wait: 0s, group_interval: 1s"

// notify configures r as the only webhook.
func (r receiver) notify() {
	r.s.configure("notify: oncall\nwebhooks: {oncall: " + r.yaml(quickly) + "}")
}

// await returns the first post that shows this text.
func (r receiver) await(text string) (post harness.Post) {
	r.s.t.Helper()
	r.s.await(r.Format+" to show "+text, func() bool {
		posts := r.Posts()
		at := slices.IndexFunc(posts, func(p harness.Post) bool { return strings.Contains(p.Text, text) })
		if at >= 0 {
			post = posts[at]
		}
		return at >= 0
	})
	return post
}

func (r receiver) count(text string) int {
	return len(slices.DeleteFunc(r.Posts(), func(p harness.Post) bool { return !strings.Contains(p.Text, text) }))
}

// failedInSpring is a message as Spring moves it to an error queue.
func failedInSpring(origin, message string) amqp.Publishing {
	return amqp.Publishing{Body: []byte(`{"card": "private"}`), Headers: amqp.Table{
		"x-original-exchange": "", "x-original-routingKey": origin, "x-exception-message": message, "tenant": "private",
	}}
}

func TestEveryFormatGetsAnInertMaskedAlert(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	var receivers []receiver
	var names, entries []string
	for _, format := range webhook.Formats {
		r := s.receiver(format.Name)
		receivers, names = append(receivers, r), append(names, format.Name)
		entries = append(entries, format.Name+": "+r.yaml(quickly+", headers: {X-Team: shop}"))
	}
	reticent := s.receiver("slack")
	s.configure(fmt.Sprintf("notify: [%s, reticent]\nwebhooks: {%s, reticent: %s}",
		strings.Join(names, ", "), strings.Join(entries, ", "), reticent.yaml(quickly+", include_error: false")))
	s.publish("", dlq, failedInSpring("<!channel> @everyone ``` [a](https://example.com)",
		"<!here> declined 4111111111111111 of ann@example.com for 'private' ```"+strings.Repeat("x", 100_000)))
	s.serve()
	for _, r := range receivers {
		post := r.await("New dead letters: 1 rejected in ‹!channel›")
		assert.Contains(t, post.Text, "declined {n} of {email} for {value}")
		assert.Regexp(t, `Run: coroner list --group \d+`, post.Text)
		assert.NotRegexp(t, `411111111|ann@|private`, post.Body)
		assert.Equal(t, "shop", post.Header.Get("X-Team"))
	}
	assert.NotContains(t, reticent.await("New dead letters").Body, "declined")
}

func TestRoutesOwnersAndNotifyEachHearOfTheirOwn(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	route, owner, oncall := s.receiver("json"), s.receiver("teams"), s.receiver("slack")
	s.Settings.Extra = []string{"CORONER_WEBHOOK_URL=" + oncall.URL, "CORONER_WEBHOOK_FORMAT=Slack"}
	assert.Contains(t, s.run(0, "webhooks", "test", "default"), "accepted")
	oncall.await("Test alert")
	s.Settings.Extra, oncall = nil, s.receiver("slack")
	s.configure(fmt.Sprintf(`
webhooks: {route: %s, owner: %s, oncall: %s}
notify: oncall
owners: [{name: billing, match: {origin: billing}, webhook: owner}]
routes:
  - {name: loud, match: {origin: quotes}, archive: {}, webhook: route, threshold: {letters: 10, within: 1h}}
  - {name: mute, match: {origin: noise}, archive: {}}
  - {name: retry, match: {origin: orders}, republish: {delay: 0s, max_attempts: 1}}`, route.yaml(quickly), owner.yaml(quickly), oncall.yaml(quickly)))
	s.must(s.Client.DeclareOrigin("orders", harness.Classic, dlq, nil))
	s.consume("orders", reject)
	s.must(s.Client.Send(t.Context(), "orders", 1, harness.Orders("m", 100)))
	for _, origin := range []string{"quotes", "noise", "billing"} {
		s.rejected(origin, harness.Classic, 9, harness.Orders("m", 100))
	}
	s.serve()
	assert.Contains(t, owner.await("9 rejected in billing").Text, "Owner: billing")
	assert.Contains(t, oncall.await("1 rejected in orders").Text, "Left open by their route: 1")
	assert.Empty(t, route.Posts())

	s.rejected("quotes", harness.Classic, 1, harness.Orders("m", 100))
	assert.Contains(t, route.await("New dead letters: 10 rejected in quotes").Text, "Live failure")
	assert.Equal(t, len(oncall.Posts()), oncall.count("orders"))
	assert.Equal(t, len(owner.Posts()), owner.count("billing"))
}

func TestOldBacklogSpikeAndShiftGoByTheTimeOfDeath(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	die := func(origin string, reason triage.Reason, n int, ago func(int) time.Duration) {
		s.must(s.Client.Send(t.Context(), dlq, n, func(i int) amqp.Publishing {
			return died(death(origin, reason, 1, time.Now().Add(-ago(i))))
		}))
	}
	lastHour := func(i int) time.Duration { return time.Duration(10+i) * time.Minute }
	die("old", triage.Maxlen, 5, func(int) time.Duration { return 48 * time.Hour })
	die("busy", triage.Expired, 40, lastHour)
	r := s.receiver("mattermost")
	r.notify()
	s.serve()
	assert.Contains(t, r.await("5 maxlen in old").Text, "Old backlog, not live: they died from "+time.Now().UTC().Add(-48*time.Hour).Format("2006-01"))
	r.await("40 expired in busy")

	now := func(int) time.Duration { return 0 }
	die("busy", triage.Expired, 30, now)
	assert.Contains(t, r.await("Spike: 70 expired in busy").Text, "compare the TTL")
	die("busy", triage.Rejected, 300, now)
	r.await("were expired before, and are now rejected")
}

func TestFloodsGiveFewPosts(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	chat, pager := s.receiver("discord"), s.receiver("pagerduty")
	const timers = "group_wait: 2s, group_interval: 3s"
	s.configure(fmt.Sprintf("notify: [chat, pager]\nwebhooks: {chat: %s, pager: %s}", chat.yaml(timers), pager.yaml(timers)))
	typed := func(kinds int) func(int) amqp.Publishing {
		return func(i int) amqp.Publishing { return amqp.Publishing{Type: fmt.Sprint(kinds, "-", i%kinds)} }
	}
	s.serve()
	s.serveAnother()
	s.kill(dlq, 30_000, typed(3))
	s.await("the totals", func() bool { return chat.count("10,000 maxlen") == 3 })
	assert.Equal(t, 3, chat.count("Coroner: New dead letters"))
	assert.Equal(t, len(chat.Posts())-3, chat.count("Coroner: Still failing"))

	before := len(chat.Posts())
	s.kill(dlq, 5000, typed(5000))
	s.awaitStored(35_000)
	chat.await("groups")
	pager.await("groups")
	s.awaitCount(0, `SELECT sum(pending) FROM coroner.webhooks`)
	assert.Equal(t, triage.MaxGroups+1, value[int](s, `SELECT count(*) FROM coroner.groups`))
	assert.LessOrEqual(t, len(chat.Posts())-before, 6)
	assert.LessOrEqual(t, value[int](s, `SELECT count(DISTINCT state ->> 'incident') FROM coroner.watch`), 3+6)
}

func TestAlertArrivesInTheEndAndOthersDoNotWait(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	answers := map[string]http.HandlerFunc{
		"limited": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "6")
			w.WriteHeader(http.StatusTooManyRequests)
		},
		"broken":  func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.URL.String(), 500) },
		"hanging": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"moved":   func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/elsewhere", http.StatusFound) },
		"healthy": nil,
	}
	receivers, yaml := map[string]receiver{}, "notify: [limited, broken, hanging, moved, healthy]\nwebhooks:\n"
	for name, answer := range answers {
		receivers[name] = s.receiver("json")
		receivers[name].Answer(answer)
		yaml += fmt.Sprintf("  %s: %s\n", name, receivers[name].yaml(quickly+", timeout: 1h"))
	}
	s.configure(yaml)
	s.fill(5)
	p := s.serve()
	receivers["healthy"].await("5 maxlen")
	s.kill(dlq, 2000, harness.Orders("n", 100))
	receivers["healthy"].await("2,005 maxlen")
	s.await("a second try", func() bool { return len(receivers["limited"].Tries()) > 1 })
	assert.GreaterOrEqual(t, receivers["limited"].Tries()[1].Sub(receivers["limited"].Tries()[0]), 6*time.Second)
	assert.Regexp(t, `broken +json +failing +1 .*500 Internal`, s.run(0, "webhooks"))
	assert.Len(t, receivers["hanging"].Tries(), 1)

	p.Kill()
	for _, r := range receivers {
		r.Answer(nil)
	}
	s.serve()
	for name, r := range receivers {
		if r.await("2,005 maxlen"); name != "healthy" {
			assert.Equal(t, []int{1, 1}, []int{len(r.Posts()), r.count("New dead letters: 2,005")}, name)
		}
	}
}

func TestRefusalIsRecordedAndTheAlertKept(t *testing.T) {
	t.Parallel()
	for _, code := range []int{http.StatusBadRequest, http.StatusNotFound} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			t.Parallel()
			s := newSiteWithDLQ(t, harness.Classic)
			r := s.receiver("json")
			r.Answer(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no_service", code) })
			r.notify()
			assert.Contains(t, s.run(1, "webhooks", "test", "oncall"), "no_service")
			s.fill(1)
			p := s.serve()
			s.awaitCount(1, `SELECT count(*) FROM coroner.webhooks WHERE status = 'refused'`)
			assert.Regexp(t, `oncall +json +refused +1 +0 +never +1 +it answered 40.*\(no_service\)`, s.run(0, "webhooks"))
			assert.InDelta(t, 1, p.Metric(`coroner_webhook_posts_total{result="refused"`), 0)

			r.Answer(nil)
			s.run(0, "webhooks", "retry", "oncall")
			r.await("New dead letters")
			assert.Len(t, r.Tries(), 3)
			s.awaitCount(1, `SELECT count(*) FROM coroner.webhooks WHERE status = 'ok' AND pending = 0`)
		})
	}
}

func TestSilenceHoldsAlertsUntilItIsLifted(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	r := s.receiver("google_chat")
	r.notify()
	s.run(2, "silence")
	assert.Contains(t, s.run(2, "silence", "--header", "a=b"), "whole groups")
	assert.Contains(t, s.run(0, "silence", "--origin", "bill*", "--for", "1d", "--note", "known\x1b[2J"), "coroner silence lift 1")
	assert.Regexp(t, `1 .*--origin 'bill\*' +known\\x1b`, s.run(0, "silence", "list"))
	s.rejected("billing", harness.Classic, 1, harness.Orders("m", 100))
	s.rejected("orders", harness.Classic, 1, harness.Orders("m", 100))
	s.serve()
	r.await("in orders")
	s.rejected("orders", harness.Classic, 1, harness.Orders("m", 100))
	r.await("2 rejected in orders")
	assert.Zero(t, r.count("billing"))

	s.run(0, "silence", "lift", "1")
	r.await("New dead letters: 1 rejected in billing")
	s.run(1, "silence", "lift", "1")
	assert.Equal(t, "[]\n", s.run(0, "silence", "list", "--json"))
}

func TestCoronersOwnTroubles(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.Settings.Queues = append(s.Settings.Queues, "missing.dlq")
	r := s.receiver("json")
	r.notify()
	database := s.proxyDatabase()
	s.serve()
	s.serveAnother()
	assert.Contains(t, r.await("DLQ not drained: missing.dlq").Text, "the queue does not exist")
	s.must(s.Client.Declare("missing.dlq", harness.Classic, nil))
	r.await("Cleared: missing.dlq")
	s.exec(`UPDATE coroner.dlq SET held = 'it keeps crashing' WHERE queue = 'orders.dlq'`)
	assert.Contains(t, r.await("orders.dlq is held").Text, "Run: coroner resume --source default orders.dlq")

	database.Down()
	s.await("both replicas to say so", func() bool { return r.count("Database down") == 2 })
	database.Restore()
	s.await("both to take it back", func() bool { return r.count("Cleared: replica") == 2 })
	assert.Equal(t, 2, r.count("Database down"))
}

func TestOnlyClearedResolvesInAlertmanagerAndPagerDuty(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	manager, err := rig.StartAlertmanager(t.Context())
	s.must(err)
	defer manager.Close()
	firing := func() (summaries []string) {
		reply, err := http.Get(manager.URL + "/api/v2/alerts")
		s.must(err)
		defer reply.Body.Close()
		var alerts []struct {
			Labels      struct{ Origin, Severity string }
			Annotations struct{ Summary string }
		}
		s.must(json.NewDecoder(reply.Body).Decode(&alerts))
		for _, a := range alerts {
			summaries = append(summaries, a.Labels.Origin+" "+a.Labels.Severity+" "+a.Annotations.Summary)
		}
		return summaries
	}
	pager := s.receiver("pagerduty")
	const timers = quickly + ", quiet_after: 1s, severity: critical"
	s.configure(fmt.Sprintf("notify: [am, pager]\nwebhooks: {am: {format: alertmanager, url: '%s', %s}, pager: %s}", manager.URL, timers, pager.yaml(timers)))
	s.rejected("orders", harness.Classic, 2, harness.Orders("m", 100))
	s.serve()
	s.await("the alert to go quiet and stay", func() bool {
		return slices.Equal(firing(), []string{"orders critical Gone quiet: 2 rejected in orders"})
	})
	trigger, _, _ := strings.Cut(pager.await("Gone quiet").Text, "\n")
	require.Zero(t, pager.count("resolve"))

	s.run(0, "archive", "--origin", "orders")
	s.await("the alert to end", func() bool { return len(firing()) == 0 })
	pager.await(strings.Replace(trigger, "trigger", "resolve", 1))
	s.run(0, "webhooks", "test", "am")
	assert.Empty(t, firing())
}
