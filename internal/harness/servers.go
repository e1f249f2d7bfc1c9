package harness

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"coroner/internal/rig"
)

// Servers is a broker, a database server and a freshly built coroner.
type Servers struct {
	Broker   *rig.Broker
	Postgres *rig.Postgres
	Coroner  Binary
}

// WithServers starts them, runs work, and leaves nothing behind.
func WithServers(ctx context.Context, work func(Servers) error) (err error) {
	dir, err := os.MkdirTemp("", "coroner-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	var s Servers
	var started []io.Closer
	defer func() {
		for _, server := range slices.Backward(started) {
			err = errors.Join(err, server.Close())
		}
	}()

	if s.Coroner, err = Build(ctx, dir); err != nil {
		return err
	}
	if s.Postgres, err = rig.StartPostgres(ctx); err != nil {
		return err
	}
	started = append(started, s.Postgres)
	if s.Broker, err = rig.StartBroker(ctx); err != nil {
		return err
	}
	started = append(started, s.Broker)
	return work(s)
}
