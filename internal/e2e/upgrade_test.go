package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/internal/harness"
	"coroner/internal/rig"
	"coroner/internal/rig/rigtest"
	"coroner/triage"
)

// Each folder in releases holds what one release wrote: a database, with a copy of each view
// in the schema expected, and an export. Once released, a folder never changes.
const releases = "testdata/releases"

var newRelease = flag.String("write-release", "", "write "+releases+"/`VERSION` with this build")

// What a view says of these depends on the time, or on who is running.
const changingColumns = `'{status, replica, problem}'::text[]`

func releaseConfig(ledger, chat receiver) string {
	return fmt.Sprintf(`
webhooks: {ledger: %s, chat: %s}
notify: chat
owners: [{name: billing, match: {origin: "invoices*"}}]
routes:
  - {name: stale, match: {reason: expired}, archive: {keep: 36000d}}
  - {name: retry, match: {origin: invoices}, republish: {delay: 0s, max_attempts: 1}}
  - {name: waiting, match: {origin: waiting}, republish: {delay: 0s, max_age: 36000d}, webhook: ledger}`,
		ledger.yaml("each_letter: true"), chat.yaml(quickly))
}

func TestWhatEachReleaseStoredOpensWhole(t *testing.T) {
	t.Parallel()
	dirs, err := filepath.Glob(releases + "/*")
	require.NoError(t, err)
	require.NotEmpty(t, dirs)
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			s, fresh := newSite(t), newSite(t)
			dump, err := os.ReadFile(filepath.Join(dir, "database.sql"))
			s.must(err)
			s.exec(string(dump) + "RESET ALL")
			s.must(s.Migrate())
			fresh.must(fresh.Migrate())
			require.Equal(t, fresh.schema(), s.schema(), "a released migration must not change; add another")
			for _, view := range column[string](s, `SELECT tablename::text FROM pg_tables WHERE schemaname = 'expected'`) {
				s.requireViewAsExpected(view)
			}

			export := filepath.Join(dir, "letters.jsonl")
			assert.Contains(t, s.run(0, "import", export), "Imported 0 letters")
			fresh.run(0, "import", export)
			const messages = `SELECT concat_ws(' ', received_at, reason, origin_queue, attempt, headers, header_frame, body) FROM coroner.dead_letters ORDER BY id`
			assert.Equal(t, column[string](s, messages), column[string](fresh, messages))
			s.requirePendingWorkGoesOn()
		})
	}
}

func (s *site) schema() []string {
	return column[string](s, `
		SELECT concat_ws(' ', table_name, column_name, data_type, is_nullable, column_default) FROM information_schema.columns WHERE table_schema = 'coroner'
		UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = 'coroner' ORDER BY 1`)
}

// requireViewAsExpected allows for columns that have been added.
func (s *site) requireViewAsExpected(view string) {
	s.t.Helper()
	columns := value[string](s, `
		SELECT string_agg(quote_ident(column_name), ', ' ORDER BY ordinal_position) FROM information_schema.columns
		WHERE table_schema = 'expected' AND table_name = $1 AND column_name::text <> ALL (`+changingColumns+`)`, view)
	rows := func(schema string) []string {
		return column[string](s, fmt.Sprintf(`SELECT ROW(%s)::text FROM %s.%s ORDER BY 1`, columns, schema, view))
	}
	require.NotEmpty(s.t, rows("expected"), view)
	require.Equal(s.t, rows("expected"), rows("coroner"), view)
}

// requirePendingWorkGoesOn serves a released database, in a vhost with the name that it knows.
func (s *site) requirePendingWorkGoesOn() {
	vhost, err := rigtest.Broker(s.t).NamedVhost(s.t.Context(), value[string](s, `SELECT DISTINCT vhost FROM coroner.dlqs`))
	s.must(err)
	s.t.Cleanup(func() { assert.NoError(s.t, vhost.Close()) })
	client, err := harness.Dial(vhost.URL)
	s.must(err)
	defer client.Close()
	s.Settings.AMQPURL, s.Settings.Queues = vhost.URL, []string{dlq}
	s.must(client.Declare(dlq, harness.Classic, nil))
	var apps []*harness.App
	for _, queue := range []string{"waiting", "orders"} {
		s.must(client.Declare(queue, harness.Classic, nil))
		app, err := harness.StartApp(vhost.URL, queue, 10, accept)
		s.must(err)
		defer app.Stop()
		apps = append(apps, app)
	}
	ledger := s.receiver("json")
	s.configure(releaseConfig(ledger, s.receiver("slack")))
	s.run(0, "webhooks", "retry", "ledger")
	s.serve()
	s.run(0, "replays", "resume", "1")
	s.awaitReplay(triage.Finished)
	s.await("what was pending", func() bool { return apps[0].Handled() == 2 && apps[1].Handled() == 3 && len(ledger.letters()) == 2 })
}

// TestWriteRelease is not a check: it makes the folder for a new release.
func TestWriteRelease(t *testing.T) {
	if *newRelease == "" {
		t.Skip("needs -write-release")
	}
	s := newSiteWithDLQ(t, harness.Classic)
	s.storeSomeOfEverything()
	s.exec(`
		UPDATE coroner.audit SET who = 'operator'; UPDATE coroner.replay SET created_by = 'operator'; UPDATE coroner.silence SET created_by = 'operator';
		CREATE SCHEMA expected`)
	for _, view := range column[string](s, `SELECT viewname::text FROM pg_views WHERE schemaname = 'coroner'`) {
		s.exec(fmt.Sprintf(`CREATE TABLE expected.%s AS SELECT * FROM coroner.%[1]s`, view))
	}
	dir := filepath.Join(releases, *newRelease)
	s.must(os.MkdirAll(dir, 0o755))
	s.run(0, "export", "-o", filepath.Join(dir, "letters.jsonl"))

	shell, err := rig.PostgresShell(t.Context())
	s.must(err)
	dump, err := shell.Command(t.TempDir(), "-c", `pg_dump --inserts --rows-per-insert 100 --no-owner --no-comments "$0"`, s.Settings.DatabaseURL).Output()
	s.must(err)
	// Without comments, and what only psql or some servers understand.
	dump = regexp.MustCompile(`(?m)^(--.*|\\.*|SET transaction_timeout.*|ALTER TABLE .* SET COMPRESSION lz4;|)\n`).ReplaceAll(dump, nil)
	s.must(os.WriteFile(filepath.Join(dir, "database.sql"), []byte(strings.ReplaceAll(string(dump), " PARALLEL SAFE", "")), 0o644))
}

func (s *site) storeSomeOfEverything() {
	ledger, chat := s.receiver("json"), s.receiver("slack")
	ledger.Answer(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	s.configure(releaseConfig(ledger, chat))
	for _, reason := range []triage.Reason{triage.Expired, triage.Maxlen, triage.DeliveryLimit} {
		s.must(s.Client.Doom(s.t.Context(), reason, string(reason), dlq, 2, harness.Orders(string(reason), 50)))
	}
	for origin, n := range map[string]int{"orders": 3, "invoices": 1, "waiting": 2} {
		s.rejected(origin, harness.Classic, n, harness.Orders(origin, 50))
	}
	s.publish("", dlq, failedInSpring("shipping", "no order 17"))
	s.publish("", dlq, amqp.Publishing{Body: []byte{0, 0xff}, Priority: 3, Headers: amqp.Table{
		"small": int8(-1), "real": float32(0.5), "bytes": []byte{0xff}, "at": time.Unix(1e9, 0), "nested": amqp.Table{"list": []any{nil, true, "é"}},
	}})
	s.consume("invoices", reject)
	p := s.serve()
	s.awaitStored(15)
	s.awaitState(triage.Republished, 1)
	chat.await("New dead letters")
	s.run(0, "replay", "--origin", "orders", "--yes", "--detach", "--no-canary", "--note", "fixed")
	s.run(0, "replays", "pause", "1")
	s.run(0, "groups", "note", "1", "known")
	s.run(0, "silence", "--origin", "shipping", "--for", "36000d")
	s.run(0, "erase", "--contains", "maxlen-0", "--yes")
	s.run(0, "purge", "--contains", "expired-0", "--yes")
	s.must(p.Stop())
}
