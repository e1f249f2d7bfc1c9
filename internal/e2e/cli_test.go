package e2e

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"coroner/consumer"
	"coroner/internal/harness"
	"coroner/internal/rig"
	"coroner/migrations"
)

func TestBadSettingsAreAllNamedBeforeConnecting(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	good := s.Settings

	s.Settings = harness.Settings{AMQPURL: "amqp://app:12#hunter2@127.0.0.1/", DatabaseURL: "postgres://app:a@hunter2@127.0.0.1/db", HTTPAddr: "8470"}
	output := s.run(2, "serve")
	for _, name := range []string{"CORONER_AMQP_URL", "CORONER_DATABASE_URL", "CORONER_QUEUES", "CORONER_HTTP_ADDR"} {
		assert.Contains(t, output, "coroner: "+name)
	}
	assert.NotContains(t, output, "hunter2")

	s.Settings = good
	taken, err := net.Listen("tcp", good.HTTPAddr)
	s.must(err)
	defer taken.Close()
	assert.Contains(t, s.run(2, "serve"), "CORONER_HTTP_ADDR cannot be used")
	assert.Zero(t, value[int](s, `SELECT count(*) FROM coroner.dlqs`))

	assert.Contains(t, s.run(2, "serve", "--dryrun"), "coroner serve --help")
	assert.Contains(t, s.run(2, "pause"), "coroner pause orders.dlq")
}

func TestWrongPasswordsAreReportedWithoutBeingShown(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	wrong := func(url string) string { return strings.Replace(url, "@", "hunter2@", 1) }
	s.Settings.AMQPURL = wrong(s.Settings.AMQPURL)
	s.Settings.Extra = []string{"CORONER_QUEUE=typo", "CORONER_LOG_FORMAT=json"}
	p := s.serve()
	assert.Contains(t, s.awaitStatus(p, dlq, consumer.Unreachable), "username or password not allowed")
	_, metrics, err := p.Get("/metrics")
	s.must(err)
	s.must(p.Stop())
	assert.Contains(t, p.Output(), `"name":"CORONER_QUEUE"`)

	s.Settings.DatabaseURL = wrong(s.Settings.DatabaseURL)
	output := s.run(1, "migrate")
	assert.Contains(t, output, "password authentication failed")
	assert.NotContains(t, output+s.run(1, "serve", "--dry-run")+p.Output()+metrics, "hunter2")
}

func TestDryRunShowsQueuesAndTakesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.must(s.AddDLQ(dlq, harness.Quorum))
	s.must(s.AddDLQ("busy", harness.Classic))
	s.must(s.AddDLQ("forbidden", harness.Classic))
	s.must(s.AddDLQ("stream", harness.Stream))
	s.Settings.Queues = append(s.Settings.Queues, "missing")
	s.fill(42)
	_, err := s.Client.Consume("busy", "", false, false, false, false, nil)
	s.must(err)
	user, err := s.Vhost.NewUser(t.Context(), rig.Permissions{Read: `^[^f]`})
	s.must(err)
	s.Settings.AMQPURL = user.URL

	output := s.run(0, "serve", "--dry-run")
	assert.Regexp(t, `orders.dlq +quorum +42 +0 +drain it\n`, output)
	assert.Regexp(t, `busy +classic +0 +1 +drain it, competing`, output)
	assert.Regexp(t, `forbidden .* leave it.*read permission`, output)
	assert.Regexp(t, `stream .* leave it.*is a stream`, output)
	assert.Regexp(t, `missing .* leave it.*does not exist`, output)
	assert.True(t, value[bool](s, `SELECT to_regnamespace('coroner') IS NULL`))

	s.requireEachOnce(s.serve(), 42)
	s.requireNoneWasReturned()
}

func TestPauseStopsDrainingUntilResume(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Quorum)
	s.must(s.AddDLQ("other.dlq", harness.Classic))
	assert.Contains(t, s.run(1, "pause", dlq), "none is known until `coroner serve` has run")
	p := s.serve()
	s.awaitStatus(p, dlq, consumer.Draining)
	assert.Contains(t, s.run(1, "pause", "order.dlq"), `known are "orders.dlq" (source default)`)
	assert.Contains(t, s.run(1, "pause", dlq, "--source", "eu"), `no DLQ "orders.dlq" in source "eu"`)
	assert.Contains(t, s.run(0, "resume", dlq), "neither paused nor held")

	s.exec(`INSERT INTO coroner.dlq (source, vhost, queue) VALUES ('eu', '/', 'orders.dlq')`)
	assert.Contains(t, s.run(1, "pause", dlq), "choose one with --source")
	s.run(0, "pause", dlq, "--source", "default")
	assert.Zero(t, s.look(dlq).Consumers)
	s.fill(100)
	s.must(p.Stop())

	assert.Regexp(t, `orders.dlq .* leave it: paused`, s.run(0, "serve", "--dry-run"))
	p = s.serve()
	s.awaitStatus(p, dlq, consumer.Paused)
	s.awaitStatus(p, "other.dlq", consumer.Draining)
	assert.Equal(t, 100, s.look(dlq).Messages)
	assert.Equal(t, []string{"default"}, column[string](s, `SELECT source FROM coroner.dlqs WHERE status = 'paused'`))

	assert.Contains(t, s.run(0, "resume", dlq, "--source", "default"), "Resumed")
	s.requireEachOnce(p, 100)
}

func TestMigrationsAndRollback(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.must(s.AddDLQ(dlq, harness.Classic))
	assert.Contains(t, s.run(0, "version"), fmt.Sprintf("(schema %d,", migrations.Latest))
	assert.Contains(t, s.run(1, "serve", "--no-migrate"), "run `coroner migrate`")
	assert.Contains(t, s.run(0, "migrate"), "Migrated the schema from version 0")
	assert.Contains(t, s.run(0, "migrate"), "up to date")

	// A later release adds something.
	s.exec(`ALTER TABLE coroner.letter ADD later text; INSERT INTO coroner.migration (version_id, is_applied) VALUES (900, true)`)
	s.fill(10)
	s.requireEachOnce(s.serve(), 10)

	// And a still later one makes a change that this binary cannot live with.
	running := s.serve()
	s.awaitStatus(running, dlq, consumer.Draining)
	s.exec(`UPDATE coroner.compatibility SET oldest_schema = 900, oldest_release = '9.0.0'`)
	s.awaitClosed("the running process to leave", running.Exited())
	assert.Equal(t, 1, running.Wait())
	for _, output := range []string{running.Output(), s.run(1, "serve"), s.run(1, "migrate"), s.run(1, "pause", dlq)} {
		assert.Contains(t, output, "run coroner 9.0.0 or later")
	}
}
