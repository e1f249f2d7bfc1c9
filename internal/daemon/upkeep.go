package daemon

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"coroner/archive"
	"coroner/internal/config"
	"coroner/internal/outage"
)

const (
	upkeepInterval = time.Second
	upkeepTimeout  = 15 * time.Second
)

// upkeep looks after the database: its schema, and the folding of counts.
type upkeep struct {
	store    *archive.Store
	log      *slog.Logger
	outage   *outage.Log
	migrate  bool
	settings func() *config.Config
	// onChange is called when alerts have something new to go by.
	onChange func()
}

// prepare returns once the schema is usable or ctx has ended.
func (u *upkeep) prepare(ctx context.Context) error {
	return u.repeat(ctx, func(bounded context.Context) (bool, error) {
		_, err := u.store.CheckSchema(bounded)
		if u.migrate && errors.Is(err, archive.ErrSchemaBehind) {
			var from, to int
			if from, to, err = u.store.Migrate(ctx); err == nil { // a migration may take any time
				u.log.Info("migrated the database", "from", from, "to", to)
			}
		}
		return err == nil, err
	})
}

// run works until ctx ends, or until a newer binary migrates the database beyond this one.
func (u *upkeep) run(ctx context.Context) error {
	return u.repeat(ctx, func(bounded context.Context) (bool, error) {
		if _, err := u.store.CheckSchema(bounded); err != nil {
			return false, err
		}
		changed, err := u.store.FoldCounts(bounded)
		if changed {
			u.onChange()
		}
		return false, err
	})
}

func (u *upkeep) repeat(ctx context.Context, pass func(context.Context) (done bool, err error)) error {
	for {
		bounded, cancel := context.WithTimeout(ctx, upkeepTimeout)
		done, err := pass(bounded)
		cancel()
		if errors.Is(err, archive.ErrIncompatible) || errors.Is(err, archive.ErrSchemaBehind) {
			return err
		}
		if ctx.Err() == nil {
			u.outage.Report(err)
		}
		if done {
			return nil
		}
		select {
		case <-time.After(upkeepInterval):
		case <-ctx.Done():
			return nil
		}
	}
}
