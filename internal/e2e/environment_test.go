package e2e

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/consumer"
	"coroner/internal/harness"
	"coroner/internal/rig"
	"coroner/internal/rig/rigtest"
	"coroner/triage"
)

// fromManual returns the code block of a page in docs/ that starts with these words.
func fromManual(t *testing.T, page, start string) string {
	text, err := os.ReadFile(filepath.Join(repository, "docs", page))
	require.NoError(t, err)
	block := regexp.MustCompile("(?s)```\\w+\n(" + regexp.QuoteMeta(start) + ".*?)```").FindSubmatch(text)
	require.NotNil(t, block, "%s has no block that starts with %q", page, start)
	return string(block[1])
}

// dbRoles is the URLs of the manual's two roles.
type dbRoles struct{ owner, service string }

// createRoles runs the manual's SQL, after taking away all that PostgreSQL grants to everybody.
func (s *site) createRoles() dbRoles {
	database, password := value[string](s, `SELECT current_database()::text`), rand.Text()
	owner, service := database+"_owner", database+"_service"
	s.exec(`REVOKE ALL ON DATABASE ` + database + ` FROM PUBLIC; REVOKE ALL ON SCHEMA public FROM PUBLIC`)
	s.exec(strings.NewReplacer("coroner_owner", owner, "coroner_service", service, "database coroner", "database "+database, "change-me", password).
		Replace(fromManual(s.t, "operations.md", "create role coroner_owner")))
	s.t.Cleanup(func() {
		for _, p := range s.Processes() {
			p.Kill()
		}
		_, err := s.SQL.Exec(context.Background(), fmt.Sprintf(`DROP OWNED BY %s CASCADE; DROP OWNED BY %s; DROP ROLE %[1]s, %[2]s`, owner, service))
		assert.NoError(s.t, err)
	})
	return dbRoles{s.withLogin(s.Settings.DatabaseURL, owner, password), s.withLogin(s.Settings.DatabaseURL, service, password)}
}

// migrateAs leaves the site with the service's role.
func (s *site) migrateAs(roles dbRoles) {
	s.Settings.DatabaseURL = roles.owner
	s.must(s.Migrate())
	s.Settings.DatabaseURL = roles.service
}

func (s *site) withLogin(raw, name, password string) string {
	u, err := url.Parse(raw)
	s.must(err)
	u.User = url.UserPassword(name, password)
	return u.String()
}

// withParameters replaces a URL's query with these names and values.
func withParameters(raw string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	base, _, _ := strings.Cut(raw, "?")
	return base + "?" + query.Encode()
}

// workADay has two replicas, the commands and the console do their work in a migrated
// site, and checks that nothing was refused or had to be tried again.
func (s *site) workADay() {
	t, earlier := s.t, len(s.Processes())
	const n = 300
	s.must(s.AddDLQ(dlq, harness.Quorum))
	chat, ledger := s.receiver("slack"), s.receiver("json")
	s.configure(fmt.Sprintf(`
notify: chat
webhooks: {chat: %s, ledger: %s}
retention: {size_budget: 1GB}
routes:
  - {name: retry, match: {origin: billing}, republish: {delay: 0s, rate: 1000}, webhook: ledger}
  - {name: stale, match: {reason: maxlen}, archive: {keep: 1s}}`,
		chat.yaml(quickly), ledger.yaml("each_letter: true")))
	s.rejected("billing", harness.Classic, n, harness.Orders("b", 200))
	s.rejected("orders", harness.Classic, 20, func(i int) amqp.Publishing {
		return amqp.Publishing{MessageId: fmt.Sprint("o-", i), Body: bytes.Repeat([]byte("order "), 20_000)}
	})
	billing, orders := s.consume("billing", accept), s.consume("orders", accept)
	s.Settings.Extra = []string{"CORONER_ADMIN_TOKEN=" + adminToken}
	first := s.start("serve", "--no-migrate")
	s.must(s.NextReplica())
	second := s.start("serve", "--no-migrate")
	s.awaitState(triage.Republished, n)
	s.awaitState(triage.Open, 20)
	s.awaitFed(n)
	chat.await("rejected in orders")

	s.exec(`ALTER TABLE coroner.letter ADD CHECK (message_id <> 'refused')`) // fails a COPY halfway
	s.publish("", dlq, amqp.Publishing{MessageId: "refused", Body: make([]byte, 1<<20)})
	s.kill(dlq, 5, harness.Orders("s", 100))
	s.awaitStored(n + 26)

	id := value[string](s, `SELECT min(id)::text FROM coroner.dead_letters WHERE origin_queue = 'orders'`)
	group := value[string](s, `SELECT id::text FROM coroner.groups WHERE origin_queue = 'orders'`)
	for _, command := range []string{
		"status", "groups", "groups note " + group + " known", "list --contains o-1", "show " + id, "routes test", "webhooks", "webhooks retry ledger",
		"silence --origin orders --for 1h", "silence list", "silence lift 1", "archive --origin orders", "reopen --origin orders",
		"edit " + id + " --header tenant=eu --yes", "replay --origin orders --yes --settle 100ms", "replays",
		"pause " + dlq, "resume " + dlq, "migrate",
	} {
		s.run(0, strings.Fields(command)...)
	}
	admin := s.visit(adminToken)
	for _, page := range []string{"/", "/groups/" + group, "/letters", "/letters/" + id, "/replays", "/silences", "/webhooks", "/audit", "/api/v1/groups"} {
		admin.get("%s", page)
	}
	s.awaitCount(0, `SELECT count(*) FROM coroner.dead_letters WHERE route = 'stale'`)
	s.must(first.Stop())
	s.must(second.Stop())

	export := filepath.Join(t.TempDir(), "letters.jsonl")
	s.run(0, "export", "--origin", "orders", "-o", export)
	s.run(0, "purge", "--origin", "orders", "--yes")
	s.run(0, "import", export)
	s.run(0, "erase", "--contains", "o-7", "--yes")
	assert.Equal(t, 19, value[int](s, `SELECT count(*) FROM coroner.dead_letters WHERE origin_queue = 'orders' AND erased_at IS NULL`))

	billing.requireEachOnce("billing", n)
	orders.requireEachOnce("orders", 20)
	assert.Len(t, ledger.letters(), n)
	for _, p := range s.Processes()[earlier:] {
		assert.NotRegexp(t, `\(SQLSTATE|ACCESS_REFUSED`, p.Output())
	}
}

func TestTheManualsRightsAreEnough(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.migrateAs(s.createRoles())
	require.Contains(t, fromManual(t, "operations.md", "rabbitmqctl set_permissions"),
		fmt.Sprintf("'%s' '%s' '%s'", republisher.Configure, republisher.Write, republisher.Read))
	s.logInWith(republisher)
	s.workADay()
}

func TestEachOfTheManualsDatabaseRightsIsNeeded(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	roles := s.createRoles()
	s.Settings.DatabaseURL = roles.service
	assert.Contains(t, s.run(1, "migrate"), "permission denied")
	s.migrateAs(roles)
	s.must(s.AddDLQ(dlq, harness.Classic))
	s.fill(1)
	service := value[string](s, `SELECT current_database() || '_service'`)
	for _, right := range []string{
		"USAGE ON ALL SEQUENCES IN", "INSERT ON ALL TABLES IN", "UPDATE ON ALL TABLES IN", "SELECT ON ALL TABLES IN", "USAGE ON", "DELETE ON ALL TABLES IN",
	} {
		s.exec(fmt.Sprintf(`REVOKE %s SCHEMA coroner FROM %s`, right, service))
		p := s.start("serve", "--no-migrate")
		s.await("a refusal without "+right, func() bool { return strings.Contains(p.Output(), "permission denied") })
		p.Kill()
		s.exec(fmt.Sprintf(`GRANT %s SCHEMA coroner TO %s`, right, service))
	}
}

func TestWorksThroughPgBouncer(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]rig.PgBouncerOptions{
		"defaults": {},
		// Few servers, in turn, and each wiped after every transaction.
		"no session state": {NoPreparedStatements: true, Settings: []string{"default_pool_size = 3", "server_round_robin = 1", "server_reset_query_always = 1"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			pooler, err := rig.StartPgBouncer(t.Context(), s.Settings.DatabaseURL, options)
			s.must(err)
			t.Cleanup(func() { assert.NoError(t, pooler.Close()) })
			s.Settings.DatabaseURL = pooler.URL
			rival := s.start("migrate")
			s.must(s.Migrate())
			require.Zero(t, rival.Wait(), rival.Output())
			s.workADay()
		})
	}
}

func TestTLSToBothServersIsVerified(t *testing.T) {
	t.Parallel()
	database, err := rig.StartTLSPostgres(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, database.Close()) })
	broker := rigtest.Broker(t)
	s := newSiteOn(t, broker, database.Postgres)
	roles := s.createRoles()
	brokerURL, err := url.Parse(s.Vhost.TLSURL)
	s.must(err)
	brokerCA := brokerURL.Query().Get("cacertfile") // each server's CA is the wrong one for the other

	toDatabase := func(raw, ca string) string {
		return withParameters(raw, "sslmode", "verify-full", "sslrootcert", ca, "sslcert", database.ClientCertFile, "sslkey", database.ClientKeyFile)
	}
	for refused, want := range map[string]string{
		toDatabase(roles.owner, brokerCA): "unknown authority",
		withParameters(roles.owner, "sslmode", "verify-full", "sslrootcert", database.CAFile): "client certificate",
		withParameters(roles.owner, "sslmode", "disable"):                                     "no pg_hba.conf entry",
	} {
		s.Settings.DatabaseURL = refused
		assert.Contains(t, s.run(1, "migrate"), want)
	}
	s.migrateAs(dbRoles{toDatabase(roles.owner, database.CAFile), toDatabase(roles.service, database.CAFile)})

	s.Settings.Queues = []string{dlq}
	for refused, want := range map[string]string{
		withParameters(s.Vhost.TLSURL, "cacertfile", database.CAFile):                                       "unknown authority",
		withParameters(s.Vhost.TLSURL, "cacertfile", brokerCA, "server_name_indication", "another.invalid"): "not another.invalid",
	} {
		s.Settings.AMQPURL = refused
		p := s.serve()
		assert.Contains(t, s.awaitStatus(p, dlq, consumer.Unreachable), want)
		s.must(p.Stop())
	}
	s.Settings.AMQPURL = withParameters(s.Vhost.TLSURL, "cacertfile", brokerCA, "certfile", broker.ClientCertFile, "keyfile", broker.ClientKeyFile)
	s.workADay()
}

func TestDumpAndRestoreAsInTheManualKeepEveryLetter(t *testing.T) {
	t.Parallel()
	shell, err := rig.PostgresShell(t.Context())
	require.NoError(t, err)
	dir := t.TempDir()
	run := func(start, databaseURL string) {
		cmd := shell.Command(dir, "-ec", fromManual(t, "operations.md", start))
		cmd.Env = append(cmd.Env, "CORONER_DATABASE_URL="+databaseURL)
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	const everything = `SELECT md5(string_agg(l::text, '' ORDER BY id)) FROM coroner.dead_letters l`

	old := newSite(t)
	oldRoles := old.createRoles()
	old.migrateAs(oldRoles)
	old.must(old.AddDLQ(dlq, harness.Classic))
	old.rejected("orders", harness.Classic, 200, harness.Orders("m", 5000))
	old.publish("", dlq, amqp.Publishing{Body: []byte{0, 0xff, '\\', '\n'}, Headers: amqp.Table{"n": int16(1)}})
	p := old.start("serve", "--no-migrate")
	old.awaitStored(201)
	run("pg_dump", oldRoles.owner)
	old.must(p.Stop())

	s := newSite(t)
	roles := s.createRoles()
	run("pg_restore", roles.owner)
	assert.Equal(t, value[string](old, everything), value[string](s, everything))

	s.Settings.DatabaseURL, s.Settings.AMQPURL, s.Settings.Queues = roles.service, old.Settings.AMQPURL, old.Settings.Queues
	s.Settings.HTTPAddr = old.Settings.HTTPAddr // as a restart, which need not wait for the old lease
	old.kill(dlq, 10, harness.Orders("later", 100))
	orders := old.consume("orders", accept)
	s.start("serve", "--no-migrate")
	s.awaitStored(211)
	s.replay(0, "--no-canary")
	orders.requireEachOnce("orders", 200)
	s.requireCountsAgree()
}

func TestSecretsComeFromFilesAndSIGHUPReadsThemAgain(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.fill(5)
	dir := t.TempDir()
	write := func(name, value string) string {
		s.must(os.WriteFile(filepath.Join(dir, name), []byte(value+"\n"), 0o600))
		return name + "_FILE=" + filepath.Join(dir, name)
	}
	before, after := s.receiver("slack"), s.receiver("slack")
	s.configure("notify: chat\nwebhooks: {chat: {format: slack, url: '${CHAT_URL}', " + quickly + "}}")
	s.Settings.Extra = []string{
		write("CORONER_DATABASE_URL", s.Settings.DatabaseURL), write("CHAT_URL", before.URL),
		write("CORONER_AMQP_URL", s.withLogin(s.Settings.AMQPURL, "retired", "outdated")),
	}
	s.Settings.DatabaseURL, s.Settings.AMQPURL = "", ""
	p := s.serve()
	s.awaitStatus(p, dlq, consumer.Unreachable)

	write("CORONER_AMQP_URL", "")
	p.Signal(syscall.SIGHUP)
	s.await("the refusal", func() bool { return strings.Contains(p.Output(), "CORONER_AMQP_URL_FILE names an empty file") })

	write("CORONER_AMQP_URL", s.Vhost.URL)
	write("CHAT_URL", after.URL)
	p.Signal(syscall.SIGHUP)
	s.awaitStored(5)
	after.await("5 maxlen")
	assert.Zero(t, before.count("maxlen"))
}
