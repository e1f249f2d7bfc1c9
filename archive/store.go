// Package archive keeps letters in PostgreSQL. Every SQL statement that Coroner
// runs, apart from the migrations, is here.
//
// No statement waits for the client while it holds a lock that another replica
// needs, so a frozen process blocks nobody. Nothing depends on session state.
package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/singleflight"
)

const (
	connectTimeout = 10 * time.Second
	pingTimeout    = 2 * time.Second
)

// Store is safe for concurrent use. Its methods set no deadlines of their own.
type Store struct {
	pool    *pgxpool.Pool
	probes  singleflight.Group
	timeout time.Duration // for each statement of a batch, if set
}

// Open prepares a store without connecting.
func Open(config *pgxpool.Config) (*Store, error) {
	config = config.Copy()
	config.PingTimeout = cmp.Or(config.PingTimeout, pingTimeout)
	conn := config.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, connectTimeout)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "coroner")
	conn.RuntimeParams["client_encoding"] = "UTF8"
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, fmt.Errorf("prepare database pool: %w", err)
	}
	return &Store{pool: pool}, nil
}

// Aside opens a store with up to conns connections of its own, for work that must not hold up this one's.
func (s *Store) Aside(conns int32) (*Store, error) {
	config := s.pool.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns, config.MaxConnIdleTime = conns, 0, 0, 5*time.Minute
	config.ConnConfig.RuntimeParams["application_name"] += " console"
	return Open(config)
}

// Within returns a store with the same connections, whose statements the server ends after timeout.
func (s *Store) Within(timeout time.Duration) *Store { return &Store{pool: s.pool, timeout: timeout} }

// IsTimeout reports whether the server ended a statement, as it does for a store from Within.
func IsTimeout(err error) bool { return sqlState(err) == "57014" }

func (s *Store) queueTimeout(b *pgx.Batch) {
	if s.timeout > 0 {
		b.Queue(`SELECT set_config('statement_timeout', $1, true)`, strconv.FormatInt(s.timeout.Milliseconds(), 10))
	}
}

// Close closes all connections. It does not wait long for a server that has stopped answering.
func (s *Store) Close() {
	closed := make(chan struct{})
	go func() {
		s.pool.Close()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(500 * time.Millisecond):
	}
}

// planForGrowth makes the server plan each statement once, and with indexes.
// Otherwise a plan made while a table was small could scan all letters for each
// redelivery until the next ANALYZE. A scan that cannot be avoided then looks
// costly enough to compile, so that is turned off.
const planForGrowth = `set_config('plan_cache_mode', 'force_generic_plan', true), set_config('enable_seqscan', 'off', true),
	set_config('jit', 'off', true)`

// These two statements start a transaction whose commit survives a crash of the
// server, whatever its defaults, and which ends by itself if this process freezes.
const (
	begin         = `BEGIN ISOLATION LEVEL READ COMMITTED`
	localSettings = `
		SELECT ` + planForGrowth + `, set_config('idle_in_transaction_session_timeout', '60s', true),
		       CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`
)

// beginQuery is both, for a query of several statements.
const beginQuery = begin + ";" + localSettings

func queueBegin(b *pgx.Batch) {
	b.Queue(begin)
	b.Queue(localSettings)
}

// durably sends what queue adds as one transaction in one round trip.
func (s *Store) durably(ctx context.Context, queue func(*pgx.Batch)) error {
	var b pgx.Batch
	queueBegin(&b)
	s.queueTimeout(&b)
	queue(&b)
	b.Queue(`COMMIT`)
	return s.pool.SendBatch(ctx, &b).Close()
}

// read sends what queue adds in one round trip.
func (s *Store) read(ctx context.Context, queue func(*pgx.Batch)) error {
	var b pgx.Batch
	b.Queue(`SELECT ` + planForGrowth)
	s.queueTimeout(&b)
	queue(&b)
	return s.pool.SendBatch(ctx, &b).Close()
}

// forEachRow returns a callback for a queued query that scans each row into targets and calls use.
func forEachRow(use func(), targets ...any) func(pgx.Rows) error {
	return func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, targets, func() error {
			use()
			return nil
		})
		return err
	}
}

// collect returns a callback for a queued query whose columns are the fields of T.
func collect[T any](into *[]T) func(pgx.Rows) error {
	return func(rows pgx.Rows) (err error) {
		*into, err = pgx.CollectRows(rows, pgx.RowToStructByPos[T])
		return err
	}
}

// nullColumn returns the NOT NULL column that the server refused a NULL for, or "".
func nullColumn(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.ColumnName
	}
	return ""
}

// sqlState returns the code of an error from the server, or "".
func sqlState(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}
