package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/archive"
	"coroner/internal/harness"
	"coroner/internal/ops"
	"coroner/triage"
)

func decoded[T any](s *site, args ...string) (value T) {
	s.t.Helper()
	s.must(json.Unmarshal([]byte(s.run(0, append(args, "--json")...)), &value))
	return value
}

func TestTriageNeedsOnlyTheDatabase(t *testing.T) {
	s, p := newBacklog(t, 60)
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := w.Write([]byte(`{"card":"x"}`))
	s.must(err)
	s.must(w.Close())
	failed := failedInSpring("billing", "no invoice 17")
	failed.Body, failed.Headers["tries"] = zipped.Bytes(), int16(3)
	s.publish("", dlq, failed)
	s.awaitStored(61)
	assert.Regexp(t, `(?s)Serving: \S+127.*orders.dlq +draining +61 `, s.run(0, "status"))
	s.must(p.Stop())
	s.Settings = harness.Settings{DatabaseURL: s.Settings.DatabaseURL}
	assert.Contains(t, s.run(1, "status"), "no `coroner serve` is running")

	s.run(0, "groups", "note", "1", "fixed in 4.1")
	s.run(1, "groups", "note", "99", "none")
	assert.Regexp(t, `1 +orders +rejected +60 +60 +live, \d+/min +·{11}█ +\d+s ago +\d+s ago +note: fixed in 4.1`, s.run(0, "groups"))
	assert.Equal(t, "no invoice {n}", decoded[[]ops.Group](s, "groups", "--error", "no invoice*")[0].Error)

	assert.Contains(t, s.run(0, "list", "--origin", "orders"), "add --before 11")
	assert.Len(t, decoded[[]archive.Letter](s, "list", "--origin", "orders", "--before", "11"), 10)
	assert.Len(t, decoded[[]archive.Letter](s, "list", "--limit", "0"), 61)
	assert.Empty(t, decoded[[]archive.Letter](s, "list", "--contains", "nowhere"))
	assert.Contains(t, s.run(2, "list", "--reason", "ttl"), "is not a reason")
	assert.Contains(t, s.run(2, "list", "orders"), "--origin orders")
	assert.Contains(t, s.run(0, "__complete", "list", "--reason", ""), "delivery_limit")

	shown := s.run(0, "show", "61")
	assert.Regexp(t, `(?s)Letter 61 is open: rejected in billing.*The consumer refused.*no invoice 17.*tries +int16 +3.*JSON in gzip\)\n\{\n  "card": "x"`, shown)
	assert.Equal(t, zipped.String(), s.run(0, "show", "61", "--raw"))
	assert.Equal(t, zipped.Bytes(), decoded[archive.Letter](s, "show", "61").Body)
	s.run(1, "show", "62")

	s.run(2, "archive")
	assert.Contains(t, s.run(0, "archive", "--origin", "orders", "--dry-run"), "would archive 60 letters")
	assert.Contains(t, s.run(0, "archive", "--origin", "orders", "--note", "stale"), "Archived 60 letters")
	assert.Contains(t, s.run(0, "reopen", "--id", "1,2,61"), "Reopened 2 letters")
	assert.Equal(t, []string{"groups note group 1 fixed in 4.1", "archive --origin orders 60 stale", "reopen --id 1,2,61 2"},
		column[string](s, `SELECT concat_ws(' ', action, subject, letters, note) FROM coroner.audit_log WHERE who LIKE '_%@_%' ORDER BY id`))
	s.requireCountsAgree()
}

func TestMessageTextCannotReachTheTerminal(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	const evil = "\x1b]0;a\x07\u009b2J\u202e\r"
	m := failedInSpring(evil, evil)
	m.MessageId, m.Type, m.AppId, m.Body, m.Headers[evil] = evil, evil, evil, []byte(evil), evil
	s.publish("", dlq, m)
	s.serve()
	s.awaitStored(1)
	for _, args := range [][]string{
		{"groups"}, {"groups", "--json"}, {"list"}, {"list", "--json"}, {"show", "1"}, {"show", "1", "--json"},
		{"replay", "--all", "--dry-run"}, {"edit", "1", "--header", "a=b", "--dry-run"},
	} {
		output := s.run(0, args...)
		assert.NotRegexp(t, "[\x1b\x07\u009b\u202e\r]", output, args)
		assert.Contains(t, output, `\u009b`, args)
	}
}

func TestArchivingAScheduledLetterStopsItsSend(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.rejected("orders", harness.Classic, 3, func(i int) amqp.Publishing { return amqp.Publishing{MessageId: fmt.Sprint("m-", i)} })
	s.retryAll("delay: 0s")
	s.serve()
	s.awaitProblem("no consumer")
	s.awaitStored(3)
	s.run(0, "archive", "--id", "1")
	s.run(0, "reopen", "--id", "2")
	orders := s.consume("orders", reject)
	s.awaitCount(1, `SELECT count(*) FROM coroner.dead_letters WHERE attempt = 3`)
	assert.Equal(t, map[string]int{"m-2": 3}, copies(orders.finish("orders")))
	assert.Regexp(t, `(?s)\n0 +3 .*to orders by route retry: .*\n3 +\d+ .*open`, s.run(0, "show", "3"))
	s.requireCountsAgree()
}

func TestRestorePutsLettersBackWithTheirHistory(t *testing.T) {
	s, p := newBacklog(t, 1500)
	assert.Contains(t, s.run(1, "restore", "--all", "--yes"), "coroner pause --source default -- orders.dlq")
	s.must(p.Stop())
	s.Settings.Queues = nil
	s.run(0, "archive", "--id", "1")
	s.run(0, "restore", "--all", "--dry-run")
	assert.Contains(t, s.run(0, "restore", "--all", "--yes"), "Restored 1,499 letters")
	assert.Contains(t, s.run(0, "restore", "--all", "--yes"), "No letter")

	deliveries := s.consume(dlq, accept).finish(dlq)
	require.Len(t, deliveries, 1499)
	death := deliveries[0].Headers["x-death"].([]any)[0].(amqp.Table)
	assert.Equal(t, []any{"m-1", dlq, "orders", "rejected"}, []any{deliveries[0].MessageId, deliveries[0].RoutingKey, death["queue"], death["reason"]})
	assert.WithinDuration(t, time.Now(), death["time"].(time.Time), time.Hour)
	assert.Equal(t, 1499, value[int](s, `SELECT letters FROM coroner.audit_log WHERE action = 'restore'`))
	s.requireCountsAgree()
}

func TestEditSendsTheCopyAndKeepsTheOriginal(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.rejected("orders", harness.Classic, 2, func(int) amqp.Publishing {
		return amqp.Publishing{MessageId: "m", Body: []byte(`{"total":-1}`), Headers: amqp.Table{"version": int16(1), "debug": true}}
	})
	orders := s.consume("orders", accept)
	s.serve()
	s.awaitStored(2)

	s.Settings.Extra = []string{"PATH=" + os.Getenv("PATH"), "EDITOR=true"}
	assert.Contains(t, s.run(1, "edit", "1", "--yes"), "nothing was changed")
	s.Settings.Extra[1] = `EDITOR=edit() { echo '{"total":1}' > "$1"; }; edit`
	assert.Contains(t, s.run(0, "edit", "1", "--yes"), "-  \"total\": -1\n+  \"total\": 1\n")

	file := filepath.Join(t.TempDir(), "body.json")
	s.must(os.WriteFile(file, []byte("{\"total\":2,}"), 0o600))
	assert.Contains(t, s.run(2, "edit", "2", "--yes", "--file", file), "must be JSON, and on line 1")
	s.must(os.WriteFile(file, []byte("\ufeff{\"total\":2}"), 0o600))
	s.run(0, "edit", "2", "--yes", "--file", file, "--header", "version=2", "--remove-header", "debug", "--note", "by hand")
	assert.Contains(t, s.run(1, "edit", "2", "--yes", "--file", file), "coroner reopen --id 2")

	deliveries := orders.finish("orders")
	require.Len(t, deliveries, 2)
	delete(deliveries[1].Headers, triage.SendHeader)
	assert.Equal(t, []any{`{"total":1}`, `{"total":2}`, amqp.Table{"version": int16(2)}, "m", "orders"},
		[]any{string(deliveries[0].Body), string(deliveries[1].Body), deliveries[1].Headers, deliveries[1].MessageId, deliveries[1].RoutingKey})
	assert.Equal(t, `republished {"total":-1}`, value[string](s, `SELECT DISTINCT state || ' ' || body_text FROM coroner.dead_letters`))
	assert.Equal(t, 2, value[int](s, `SELECT count(*) FROM coroner.audit_log WHERE action = 'edit'`))
}
