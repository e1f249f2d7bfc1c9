package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/consumer"
	"coroner/internal/harness"
	"coroner/internal/rig"
	"coroner/internal/rig/rigtest"
	"coroner/triage"
)

var (
	buildFlags []string
	binary     harness.Binary
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "coroner-")
	if err == nil {
		binary, err = harness.Build(context.Background(), dir, buildFlags...)
	}
	code := 1
	if err == nil {
		code = rigtest.Main(m)
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	os.RemoveAll(dir)
	os.Exit(code)
}

const dlq = "orders.dlq"

// site fails its test on any error. When the test ends, it checks that no
// process raced, panicked, or printed a password or the text of a body.
type site struct {
	*harness.Site
	t *testing.T
}

func newSite(t *testing.T) *site {
	return newSiteOn(t, rigtest.Broker(t), rigtest.Postgres(t))
}

func newSiteOn(t *testing.T, broker *rig.Broker, postgres *rig.Postgres) *site {
	made, err := harness.Servers{Broker: broker, Postgres: postgres, Coroner: binary}.NewSite(t.Context())
	require.NoError(t, err)
	forbidden := []string{"DATA RACE", "panic:", `"amount"`}
	for _, raw := range []string{made.Settings.AMQPURL, made.Settings.DatabaseURL} {
		parsed, err := url.Parse(raw)
		require.NoError(t, err)
		if password, _ := parsed.User.Password(); len(password) > 10 { // a short one may be an ordinary word
			forbidden = append(forbidden, password)
		}
	}
	t.Cleanup(func() {
		assert.NoError(t, made.Close())
		for i, p := range made.Processes() {
			for _, text := range forbidden {
				assert.NotContains(t, p.Output(), text)
			}
			if t.Failed() && i >= len(made.Processes())-5 {
				t.Logf("process %d:\n%s", i, p.Output())
			}
		}
	})
	return &site{made, t}
}

// newSiteWithDLQ returns a migrated site that drains the queue named dlq.
func newSiteWithDLQ(t *testing.T, kind harness.QueueType) *site {
	return newSite(t).withDLQ(kind)
}

func (s *site) withDLQ(kind harness.QueueType) *site {
	s.must(s.Migrate())
	s.must(s.AddDLQ(dlq, kind))
	return s
}

// onEachQueueType runs a test in parallel for a classic and a quorum DLQ.
func onEachQueueType(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	for _, kind := range []harness.QueueType{harness.Classic, harness.Quorum} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			test(t, newSiteWithDLQ(t, kind))
		})
	}
}

func (s *site) must(err error) {
	s.t.Helper()
	require.NoError(s.t, err)
}

func (s *site) start(args ...string) *harness.Process {
	p, err := s.Start(args...)
	s.must(err)
	return p
}

func (s *site) serve() *harness.Process { return s.start("serve") }

// run returns the output of a subcommand that must exit with code.
func (s *site) run(code int, args ...string) string {
	s.t.Helper()
	p := s.start(args...)
	s.awaitClosed("the command to exit", p.Exited())
	require.Equal(s.t, code, p.Wait(), p.Output())
	return p.Output()
}

func (s *site) proxyBroker() *rig.Proxy {
	proxy := rigtest.Proxy(s.t, s.Settings.AMQPURL)
	s.Settings.AMQPURL = proxy.URL
	return proxy
}

func (s *site) proxyDatabase() *rig.Proxy {
	proxy := rigtest.Proxy(s.t, s.Settings.DatabaseURL)
	s.Settings.DatabaseURL = proxy.URL
	return proxy
}

// kill makes n messages die into a DLQ.
func (s *site) kill(queue string, n int, message func(int) amqp.Publishing) {
	s.t.Helper()
	s.must(s.Client.Doom(s.t.Context(), triage.Maxlen, "into."+queue, queue, n, message))
}

// fill puts n dead letters with the ids m-0, m-1 and so on in the empty, undrained dlq.
func (s *site) fill(n int) {
	s.t.Helper()
	s.kill(dlq, n, harness.Orders("m", 200))
	s.awaitDepth(dlq, n)
}

func (s *site) await(what string, check func() bool) {
	s.t.Helper()
	s.must(harness.Await(s.t.Context(), what, func() (bool, error) { return check(), nil }))
}

func (s *site) awaitClosed(what string, event <-chan struct{}) {
	s.t.Helper()
	s.await(what, func() bool { return isClosed(event) })
}

func isClosed(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	default:
		return false
	}
}

func (s *site) awaitDepth(queue string, n int) {
	s.t.Helper()
	s.must(s.Client.AwaitDepth(s.t.Context(), queue, n))
}

func (s *site) look(queue string) amqp.Queue {
	s.t.Helper()
	q, err := s.Client.Look(queue)
	s.must(err)
	return q
}

// stored is zero while the database is unreadable.
func (s *site) stored() int {
	n, _ := s.Stored(s.t.Context())
	return n
}

func (s *site) awaitStored(n int) {
	s.t.Helper()
	s.await(fmt.Sprintf("%d letters", n), func() bool { return s.stored() >= n })
}

func health(p *harness.Process, queue string) consumer.Health {
	dlqs := p.Readiness().DLQs
	if i := slices.IndexFunc(dlqs, func(h consumer.Health) bool { return h.DLQ == queue }); i >= 0 {
		return dlqs[i]
	}
	return consumer.Health{}
}

// awaitStatus returns the problem that came with the status.
func (s *site) awaitStatus(p *harness.Process, queue string, status consumer.Status) (problem string) {
	s.t.Helper()
	s.must(harness.Await(s.t.Context(), fmt.Sprintf("%s to be %s", queue, status), func() (bool, error) {
		if isClosed(p.Exited()) {
			return false, errors.New("coroner exited")
		}
		h := health(p, queue)
		problem = h.Problem
		return h.Status == status, nil
	}))
	return problem
}

func (s *site) exec(sql string) {
	s.t.Helper()
	_, err := s.SQL.Exec(s.t.Context(), sql)
	s.must(err)
}

func column[T any](s *site, sql string, args ...any) []T {
	s.t.Helper()
	rows, _ := s.SQL.Query(s.t.Context(), sql, args...)
	values, err := pgx.CollectRows(rows, pgx.RowTo[T])
	s.must(err)
	return values
}

func value[T any](s *site, sql string, args ...any) T {
	s.t.Helper()
	values := column[T](s, sql, args...)
	require.Len(s.t, values, 1, sql)
	return values[0]
}

// drainDry waits until the DLQ is empty with nothing unacknowledged, which only
// stopping its consumer can show, and stops p. It restarts p if more came back.
func (s *site) drainDry(p *harness.Process) {
	s.t.Helper()
	for {
		s.awaitStatus(p, dlq, consumer.Draining)
		s.await("the DLQ to be empty", func() bool {
			q := s.look(dlq)
			return q.Messages == 0 && q.Consumers == 1
		})
		s.must(p.Stop())
		s.await("the consumer to go", func() bool { return s.look(dlq).Consumers == 0 })
		if s.look(dlq).Messages == 0 {
			return
		}
		p = s.serve()
	}
}

// requireEachOnce lets p finish, and checks that the letters are exactly those
// of fill(n) and that the counts agree.
func (s *site) requireEachOnce(p *harness.Process, n int) {
	s.t.Helper()
	s.drainDry(p)
	require.Empty(s.t, column[string](s, `
		SELECT 'm-' || i FROM generate_series(0, $1 - 1) i EXCEPT SELECT message_id FROM coroner.dead_letters LIMIT 10`, n), "lost")
	require.Equal(s.t, n, value[int](s, `SELECT count(*) FROM coroner.dead_letters`), "stored twice")
	require.Equal(s.t, n, value[int](s, `SELECT sum(letters) FROM coroner.groups`))
	require.Equal(s.t, n, value[int](s, `SELECT sum(letters) FROM coroner.deaths_per_minute`))
}

// Patterns by which a proxy knows what is passing.
var (
	ackFrame     = []byte{1, 0, 1, 0, 0, 0, 13, 0, 60, 0, 80}
	deliverFrame = []byte("\x00\x3c\x00\x3c\x09coroner-")
)
