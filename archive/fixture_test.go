package archive_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"coroner/archive"
	"coroner/internal/rig/rigtest"
	"coroner/triage"
	"coroner/triage/wire/wiretest"
)

func TestMain(m *testing.M) { os.Exit(rigtest.Main(m)) }

var (
	replica = triage.Replica{Name: "host/one", Token: "one"}
	rival   = triage.Replica{Name: "host/two", Token: "two"}
	noon    = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)
)

// fixture is a migrated database with the DLQs a and b, and a live replica.
type fixture struct {
	*archive.Store
	t   *testing.T
	url string
	sql *pgxpool.Pool
}

func open(t *testing.T, url string) *archive.Store {
	config, err := pgxpool.ParseConfig(url)
	require.NoError(t, err)
	store, err := archive.Open(config)
	require.NoError(t, err)
	t.Cleanup(store.Close)
	return store
}

func newEmpty(t *testing.T) *fixture {
	url := rigtest.Database(t).URL
	sql, err := pgxpool.New(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(sql.Close)
	return &fixture{open(t, url), t, url, sql}
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := newEmpty(t)
	f.prepare()
	return f
}

func (f *fixture) prepare() {
	_, _, err := f.Migrate(f.t.Context())
	require.NoError(f.t, err)
	require.NoError(f.t, f.Register(f.t.Context(), "default", "/", []string{"a", "b"}))
	require.NoError(f.t, f.Renew(f.t.Context(), replica, time.Hour, triage.Duties{Routes: []string{"retry"}}))
}

func (f *fixture) dlq(index int) triage.DLQStatus {
	dlqs, err := f.DLQs(f.t.Context())
	require.NoError(f.t, err)
	return dlqs[index]
}

// feed makes the batches of one subscription.
type feed struct {
	triage.Subscription
	batches int64
	rules   triage.Rules
}

func (f *fixture) subscribe(index int) *feed {
	sub, taken, err := f.Subscribe(f.t.Context(), replica, f.dlq(index), false)
	require.NoError(f.t, err)
	require.True(f.t, taken)
	return &feed{Subscription: sub}
}

func (f *feed) batch(messages ...triage.Message) *triage.Batch {
	f.batches++
	batch := &triage.Batch{Subscription: f.Subscription, Number: f.batches, HasSiblings: true}
	for _, m := range messages {
		letter := f.rules.Examine(f.DLQ, m)
		letter.Routing = f.rules.Apply(f.DLQ, letter)
		batch.Letters = append(batch.Letters, letter)
	}
	return batch
}

func (f *fixture) save(batches ...*triage.Batch) []triage.Receipt {
	f.t.Helper()
	receipts, err := f.Save(f.t.Context(), batches)
	require.NoError(f.t, err)
	return receipts
}

func (f *fixture) fold() error {
	_, err := f.FoldCounts(f.t.Context())
	return err
}

func (f *fixture) exec(sql string) {
	f.t.Helper()
	_, err := f.sql.Exec(f.t.Context(), sql)
	require.NoError(f.t, err)
}

// rows returns each row of a query as PostgreSQL prints a record.
func (f *fixture) rows(sql string) []string {
	f.t.Helper()
	rows, _ := f.sql.Query(f.t.Context(), fmt.Sprintf(`SELECT r::text FROM (%s) r`, sql))
	records, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(f.t, err)
	return records
}

func message(id, body string) triage.Message {
	return triage.Message{Header: wiretest.Frame("", id, len(body)), Body: []byte(body)}
}

func again(m triage.Message) triage.Message {
	m.Redelivered = true
	return m
}

func expired(queue string, at time.Time) triage.Message {
	headers := amqp.Table{"x-death": []any{amqp.Table{"reason": "expired", "queue": queue, "count": int64(1), "time": at}}}
	return triage.Message{Header: wiretest.Frame(wiretest.Encode(headers), "", 0)}
}
