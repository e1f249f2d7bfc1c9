package daemon

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"coroner/archive"
	"coroner/internal/config"
	"coroner/internal/outage"
	"coroner/internal/retention"
	"coroner/triage"
)

const (
	upkeepInterval = time.Second
	upkeepTimeout  = 15 * time.Second
)

// upkeep looks after the database: its schema, the folding of counts, and retention.
type upkeep struct {
	store     *archive.Store
	log       *slog.Logger
	outage    *outage.Log
	migrate   bool
	settings  func() *config.Config
	retention *retention.Keeper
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
	ctx, stop := context.WithCancel(ctx)
	var keeping sync.WaitGroup
	defer keeping.Wait()
	defer stop()
	keeping.Go(func() {
		u.retention.Run(ctx, func() (*triage.Retention, *triage.Rules) {
			c := u.settings()
			return &c.Retention, c.Rules
		})
	})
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
