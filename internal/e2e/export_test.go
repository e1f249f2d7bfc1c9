package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"coroner/consumer"
	"coroner/internal/harness"
	"coroner/triage"
	"coroner/triage/wire/wiretest"
)

// contents describes every letter, group and minute without their ids.
func (s *site) contents() []string {
	return column[string](s, `
		WITH letters AS (SELECT *, row_number() OVER (ORDER BY id) AS n FROM coroner.dead_letters)
		SELECT (to_jsonb(l) - '{id, group_id, parent_id, duplicate_of, headers, deaths, body_json}'::text[])::text ||
		       concat_ws(' ', md5(headers::text), deaths, (SELECT n FROM letters WHERE id = l.parent_id), '/', (SELECT n FROM letters WHERE id = l.duplicate_of))
		FROM letters l
		UNION ALL SELECT (to_jsonb(g) - 'id')::text FROM coroner.groups g
		UNION ALL SELECT (to_jsonb(m) - 'group_id')::text FROM coroner.deaths_per_minute m
		ORDER BY 1`)
}

func TestAnExportComesBackWholeAndOnlyOnce(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.configure(`
headers: {origin: failed-in, error: why}
owners: [{name: billing, match: {origin: retried}}]
routes: [{name: retry, match: {origin: retried}, republish: {delay: 0s, max_attempts: 1}}]`)
	s.rejected("any", harness.Classic, 100, func(i int) amqp.Publishing {
		return amqp.Publishing{Headers: wiretest.Tables().Example(i), Body: rapid.SliceOf(rapid.Byte()).Example(i), Type: wiretest.Text().Example(i)}
	})
	s.rejected("retried", harness.Classic, 3, harness.Orders("m", 100))
	s.kill(dlq, 1100, func(int) amqp.Publishing { return amqp.Publishing{Body: []byte("twins")} })
	s.publish("", dlq, failedInSpring("orders", "no order 17"))
	s.publish("", dlq, amqp.Publishing{Headers: amqp.Table{"failed-in": "own", "why": "it broke"}, Body: make([]byte, 5<<20)})
	s.consume("retried", reject)
	p := s.serve()
	const letters = 1208
	s.awaitStored(letters)
	s.awaitState(triage.Republished, 3)
	s.must(p.Stop())
	s.exec(`
		UPDATE coroner.letter SET duplicate_of = 200 WHERE id = 1150;
		UPDATE coroner.letter SET erased_at = now() WHERE id = 5; DELETE FROM coroner.payload WHERE letter_id = 5`)
	want, dir := s.contents(), t.TempDir()

	from := s
	for _, name := range []string{"a.jsonl", "b.jsonl.gz", "c.jsonl.zst"} { // each from the store that imported the one before
		path := filepath.Join(dir, name)
		assert.Contains(t, from.run(0, "export", "-o", path), "Exported 1,208 letters")
		to := newSite(t)
		to.must(to.Migrate())
		to.exec(`SELECT setval('coroner.letter_id_seq', 77)`)
		rival := to.start("import", path)
		assert.ElementsMatch(t, []string{"Imported 1,208 letters; 0 stored already.\n", "Imported 0 letters; 1,208 stored already.\n"},
			[]string{to.run(0, "import", path), fmt.Sprint(rival.Output()[:rival.Wait()], rival.Output())})
		require.Equal(t, want, to.contents())
		assert.Contains(t, s.run(0, "import", path), "Imported 0 letters")
		from = to
	}
	require.Equal(t, want, s.contents())
	assert.Contains(t, s.run(2, "export", "-o", filepath.Join(dir, "a.jsonl")), "--force")

	s.run(0, "purge", "--all", "--yes")
	assert.Contains(t, s.run(0, "import", filepath.Join(dir, "a.jsonl")), "Imported 3 letters")
	require.Equal(t, want, s.contents(), "what was purged comes back with its links, and is counted once")

	text := s.run(0, "export", "--all")
	empty := newSite(t)
	empty.must(empty.Migrate())
	empty.Settings.Input = strings.NewReader(text + "{\n")
	assert.Contains(t, empty.run(1, "import", "-"), "nothing was imported from standard input: line 1209 ends in the middle")
	assert.Empty(t, empty.contents())
	assert.Empty(t, column[string](empty, `SELECT dlq FROM coroner.dlqs`))
}

func TestAnImportFromElsewhereRaisesNoAlertAndItsReplaySaysWhatItLacks(t *testing.T) {
	elsewhere, _ := newBacklog(t, 3)
	s := newSiteWithDLQ(t, harness.Classic)
	chat := s.receiver("slack")
	s.configure("{webhooks: {chat: " + chat.yaml(quickly) + "}, routes: [{name: all, webhook: chat}]}")
	s.awaitStatus(s.serve(), dlq, consumer.Draining)
	s.Settings.Input = strings.NewReader(strings.ReplaceAll(elsewhere.run(0, "export"), `"state"`, `"route":"all","state"`))
	s.run(0, "import", "-")
	s.run(0, "replay", "--all", "--yes", "--detach")
	s.awaitCount(1, `SELECT count(*) FROM coroner.replays WHERE strpos(problem, 'has the source default with the vhost ' || $1) > 0`, elsewhere.Vhost.Name)
	s.kill(dlq, 1, harness.Orders("m", 100))
	chat.await("1 maxlen")
	assert.Len(t, chat.Posts(), 1)
}

func TestImportedLettersCanBeReplayedAndAreNotRouted(t *testing.T) {
	s, _ := newBacklog(t, 20)
	path := filepath.Join(t.TempDir(), "orders.jsonl")
	s.run(0, "export", "--origin", "orders", "--output", path)
	info, err := os.Stat(path)
	s.must(err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	s.run(0, "archive", "--all")
	s.run(0, "purge", "--until", "0s", "--yes")
	s.run(0, "import", path)
	assert.Empty(t, column[int](s, `SELECT letter_id FROM coroner.republishes`))
	orders := s.consume("orders", accept)
	s.replay(0)
	orders.requireEachOnce("orders", 20)
	assert.Equal(t, harness.Orders("m", 200)(0).Body, orders.deliveries[0].Body)
}
