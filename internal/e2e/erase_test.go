package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/hex"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/internal/harness"
	"coroner/triage"
)

// tablesWith returns the tables in which text stands, as text or as bytes. It includes the planner's statistics.
func (s *site) tablesWith(text string) (tables []string) {
	s.exec(`ANALYZE`)
	for _, table := range append(column[string](s, `SELECT 'coroner.' || tablename FROM pg_tables WHERE schemaname = 'coroner' ORDER BY 1`), "(SELECT * FROM pg_stats WHERE schemaname = 'coroner')") {
		if value[bool](s, `SELECT EXISTS (SELECT FROM `+table+` r WHERE strpos(r::text, $1) > 0 OR strpos(r::text, $2) > 0)`, text, hex.EncodeToString([]byte(text))) {
			tables = append(tables, strings.TrimPrefix(table, "coroner."))
		}
	}
	return tables
}

func zipped(text string) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(strings.Repeat("Zebedeb ", 100) + text))
	w.Close()
	return out.Bytes()
}

func TestEraseLeavesNoCopyAndSendsNothing(t *testing.T) {
	t.Parallel()
	const name = "Zebedee"
	s := newSiteWithDLQ(t, harness.Classic)
	ledger := s.receiver("json")
	ledger.Answer(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	s.configure("webhooks: {ledger: " + ledger.yaml("each_letter: true, include_body: true") + `}
routes: [{name: retry, match: {origin: retried}, republish: {delay: 0s}, webhook: ledger}]`)
	messages := []amqp.Publishing{
		{MessageId: "body", Body: []byte(`{"name":"` + name + `"}`)},
		{MessageId: "gzip", Body: zipped(name)},
		{MessageId: "escaped", Body: []byte(`{"name":"\u005aebedee"}`)},
		{MessageId: "header", Headers: amqp.Table{"customer": name}},
		{MessageId: "id-" + name, CorrelationId: name, Type: name + "Left"},
		{MessageId: "edited", Body: []byte("someone")},
		{MessageId: "other", Body: zipped("someone else")},
		{MessageId: "binary", Body: []byte{0xff, 0}},
	}
	s.rejected("orders", harness.Classic, len(messages), func(i int) amqp.Publishing { return messages[i] })
	s.rejected("retried", harness.Classic, 2, func(i int) amqp.Publishing { return messages[6*i] })
	s.publish("", dlq, failedInSpring("orders", "no customer called "+name))
	s.serve()
	s.awaitStored(11)
	s.run(0, "edit", "6", "--header", "customer="+name, "--yes", "--detach")
	s.run(0, "replay", "--origin", "orders", "--contains", name, "--yes", "--detach", "--note", "for "+name)
	s.run(0, "groups", "note", "1", "ask "+name)
	s.run(0, "silence", "--error", "*"+name+"*", "--note", name+" knows")
	require.Subset(t, s.tablesWith(name), []string{"audit", "letter", "letter_group", "payload", "replay", "silence"})

	assert.Contains(t, s.run(2, "erase", "--contains", name), "--yes")
	assert.Regexp(t, `would erase 8 letters.\nBodies that could not be searched: 1\..* --id 8\n`, s.run(0, "erase", "--contains", name, "--dry-run"))
	assert.Empty(t, column[int](s, `SELECT id FROM coroner.dead_letters WHERE erased_at IS NOT NULL`))
	assert.Contains(t, s.run(0, "erase", "--contains", name, "--yes", "--note", name+" asked"), "Erased 8 letters.")
	assert.Empty(t, s.tablesWith(name))
	assert.Equal(t, []string{"other", "binary", "other"}, column[string](s, `SELECT message_id FROM coroner.dead_letters WHERE erased_at IS NULL ORDER BY id`))
	assert.Equal(t, 3, value[int](s, `SELECT count(body) FROM coroner.dead_letters`))
	assert.Equal(t, "--contains '(erased)' 8 (erased) asked", value[string](s, `SELECT concat_ws(' ', subject, letters, note) FROM coroner.audit_log WHERE action = 'erase'`))
	assert.Contains(t, s.run(0, "erase", "--contains", name, "--yes"), "Erased 0 letters.")
	assert.Equal(t, 1, value[int](s, `SELECT count(*) FROM coroner.republishes WHERE outcome = 'pending'`))

	orders, retried := s.consume("orders", accept), s.consume("retried", accept)
	s.run(0, "webhooks", "retry", "ledger")
	s.awaitCount(1, `SELECT count(*) FROM coroner.lane WHERE kind = 'feed' AND taken_at > (SELECT max(erased_at) FROM coroner.letter)`)
	ledger.Answer(nil)
	s.run(0, "webhooks", "retry", "ledger")
	s.awaitFed(11)
	s.awaitReplay(triage.Finished)
	s.awaitState(triage.Republished, 1)
	assert.Contains(t, s.run(0, "reopen", "--id", "1"), "Reopened 0 letters")
	// Even if an erased letter were open, nothing would send it.
	s.exec(`UPDATE coroner.letter SET erased_at = NULL WHERE id = 1`)
	s.run(0, "reopen", "--id", "1")
	s.exec(`UPDATE coroner.letter SET erased_at = now() WHERE id = 1`)
	assert.Contains(t, s.run(0, "replay", "--id", "1", "--yes"), "Skipped: 1 (the payload is erased)")
	assert.Contains(t, s.run(1, "edit", "1", "--header", "a=b", "--yes"), "erased")
	assert.Contains(t, s.run(0, "restore", "--id", "1", "--yes"), "Skipped: 1 (the payload is erased)")
	assert.Empty(t, orders.finish("orders"))
	retried.await(1)
	assert.Equal(t, map[string]int{"other": 1}, copies(retried.finish("retried")))
	assert.Len(t, ledger.letters(), 1)
	s.requireCountsAgree()
}

func TestEraseFindsNumbersAndLeavesOtherLettersSelectable(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	for _, origin := range []string{"staging", "live"} {
		s.rejected(origin, harness.Classic, 2, func(i int) amqp.Publishing {
			return amqp.Publishing{Type: "order.created", Headers: amqp.Table{"event": "order.created", "customer": int64(48151623 + i)}}
		})
	}
	s.serve()
	s.awaitStored(4)
	s.run(0, "silence", "--type", "order.created", "--reason", "rejected")
	assert.Contains(t, s.run(0, "erase", "--origin", "staging", "--header", "event=order.created", "--yes"), "Erased 2 letters")
	assert.Contains(t, s.run(0, "erase", "--origin", "nothing", "--contains", "rejected", "--yes"), "Erased 0 letters")
	assert.Contains(t, s.run(0, "silence", "list"), "--type order.created --reason rejected")
	assert.Contains(t, s.run(0, "archive", "--contains", "48151623", "--dry-run"), "would archive 1 letter")
	assert.Contains(t, s.run(0, "erase", "--contains", "48151623", "--yes"), "Erased 1 letter")
	assert.Empty(t, s.tablesWith("48151623"))
	assert.Contains(t, s.run(0, "replay", "--type", "order.created", "--dry-run"), "1 letter to send")
}

func TestAnEditThatAnErasureOvertakesIsNotKept(t *testing.T) {
	s, _ := newBacklog(t, 1)
	answers, answer, err := os.Pipe()
	s.must(err)
	defer answers.Close()
	s.Settings.Input = answers
	edit := s.start("edit", "1", "--header", "a=b")
	s.Settings.Input = nil
	s.await("the question", func() bool { return strings.Contains(edit.Output(), "[y/N]") })
	s.run(0, "erase", "--all", "--yes")
	_, err = answer.WriteString("y\n")
	s.must(err)
	assert.Equal(t, 1, edit.Wait())
	assert.Contains(t, edit.Output(), "nothing was sent")
	assert.Empty(t, s.tablesWith("amount"))
}

func TestErasingOneAttemptErasesThemAll(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.retryAll("delay: 0s, max_attempts: 2")
	s.rejected("orders", harness.Classic, 2, func(i int) amqp.Publishing {
		return amqp.Publishing{Type: fmt.Sprint("kind", i), Body: fmt.Append(nil, "customer", i)}
	})
	s.consume("orders", reject)
	s.serve()
	s.awaitState(triage.Open, 2)
	s.run(0, "replay", "--contains", "customer0", "--to", "nowhere", "--yes", "--detach")
	middle := value[int](s, `SELECT id FROM coroner.dead_letters WHERE attempt = 1 AND body_text = 'customer0'`)
	s.exec(fmt.Sprintf(`ALTER TABLE coroner.letter ADD CONSTRAINT interruption CHECK (erased_at IS NULL OR id = %d)`, middle))
	assert.Contains(t, s.run(1, "erase", "--id", fmt.Sprint(middle), "--yes"), "run it again")
	s.exec(`ALTER TABLE coroner.letter DROP CONSTRAINT interruption`)
	assert.Contains(t, s.run(0, "erase", "--id", fmt.Sprint(middle), "--yes"), "Erased 3 letters (2 as other attempts")
	assert.Empty(t, s.tablesWith("customer0"))
	assert.Empty(t, s.tablesWith("kind0"))
	assert.Equal(t, []string{"letter", "letter_group", "payload"}, s.tablesWith("kind1"))
}
