package archive

import (
	"context"
	"strconv"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// AdaptToPooler returns a pool's BeforeConnect hook that stops using prepared
// statements if a pooler is in the way, since the next transaction may then
// reach a server that lacks them. It takes one more connection, once.
func AdaptToPooler() func(context.Context, *pgx.ConnConfig) error {
	var mode atomic.Int32
	return func(ctx context.Context, config *pgx.ConnConfig) error {
		if mode.Load() == 0 {
			found, err := execMode(ctx, &config.Config)
			if err != nil {
				return err
			}
			mode.Store(int32(found))
		}
		config.DefaultQueryExecMode = pgx.QueryExecMode(mode.Load())
		return nil
	}
}

// execMode knows a pooler by the process id in its greeting, which it has to invent.
func execMode(ctx context.Context, config *pgconn.Config) (pgx.QueryExecMode, error) {
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return 0, err
	}
	defer conn.Close(ctx)
	ctx, cancel := context.WithTimeout(ctx, connectTimeout) // a pool connects in the background, with no deadline
	defer cancel()
	result := conn.ExecParams(ctx, `SELECT WHERE pg_backend_pid() = $1::bigint`,
		[][]byte{strconv.AppendUint(nil, uint64(conn.PID()), 10)}, nil, nil, nil).Read()
	if len(result.Rows) == 0 {
		return pgx.QueryExecModeCacheDescribe, result.Err
	}
	return pgx.QueryExecModeCacheStatement, result.Err
}
