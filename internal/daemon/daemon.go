// Package daemon runs the parts of `coroner serve` together.
package daemon

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"coroner/archive"
	"coroner/consumer"
	"coroner/internal/config"
	"coroner/internal/outage"
	"coroner/internal/scout"
	"coroner/internal/work"
	"coroner/sinks/republish"
	"coroner/sinks/webhook"
	"coroner/triage"
)

// Options is all that a daemon needs.
type Options struct {
	Config *config.Config
	// Reload is called for each value from Reloads.
	Reload   func() (*config.Config, error)
	Reloads  <-chan os.Signal
	Store    *archive.Store
	Listener net.Listener
	Log      *slog.Logger
	Migrate  bool
	Version  string
}

type daemon struct {
	Options
	database    *upkeep
	presence    *work.Presence
	drain       *consumer.Service
	republisher *republish.Worker
	webhooks    *webhook.Worker
	loop        *work.Loop
	scout       *scout.Scout

	settings     atomic.Pointer[config.Config] // those in force
	registered   bool                          // the store has the webhooks
	reloadFailed atomic.Bool
}

// Run serves until ctx ends, and then returns nil. It waits out any outage, and
// fails only on a database that this binary must not use.
func Run(ctx context.Context, o Options) error {
	tuneCollector()
	host, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("read the host name: %w", err)
	}
	o.Log.Info("starting", "version", o.Version, "http", o.Listener.Addr().String())
	tasks, ctx := errgroup.WithContext(ctx)
	registry := prometheus.NewRegistry()
	replica := triage.Replica{Name: host + "/" + o.Listener.Addr().String(), Token: rand.Text()}
	d := assemble(ctx, o, replica, registry)
	d.configure()

	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServing()
	tasks.Go(func() error { return d.serveHTTP(serving, registry) })
	tasks.Go(func() error {
		d.webhooks.ReportOutages(ctx, replica.Name, d.databaseProblem, o.Log)
		return nil
	})
	tasks.Go(func() error {
		defer stopServing()
		if err := d.database.prepare(ctx); err != nil || ctx.Err() != nil {
			return err
		}
		tasks.Go(func() error { return d.database.run(ctx) })
		d.work(ctx)
		return nil
	})
	if err := tasks.Wait(); err != nil {
		return err
	}
	o.Log.Info("stopped")
	return nil
}

func assemble(ctx context.Context, o Options, replica triage.Replica, registry *prometheus.Registry) *daemon {
	d := &daemon{Options: o, scout: scout.New(ctx, o.Store, o.Log, registry)}
	d.settings.Store(o.Config)
	d.database = &upkeep{
		store: o.Store, log: o.Log, migrate: o.Migrate, settings: d.settings.Load,
		outage: outage.New(o.Log, "cannot use the database; retrying", "the database is back"),
	}
	d.presence = work.NewPresence(o.Store, replica, o.Log)
	d.republisher = republish.New(o.Store, replica, registry)
	d.webhooks = webhook.New(o.Store, registry)
	d.loop = work.New(o.Store, replica, map[triage.LaneKind]work.Worker{
		triage.QueueLane: d.republisher, triage.AlertLane: d.webhooks, triage.FeedLane: d.webhooks,
	}, o.Log)
	d.database.onChange = d.loop.Poke
	d.drain = consumer.Start(ctx, consumer.Options{Replica: replica, Store: o.Store, Log: o.Log, Registry: registry, OnScheduled: d.loop.Poke})
	d.registerMetrics(registry)
	return d
}

// work keeps the replica's leases until ctx ends, and gives them up once all that was in hand is recorded.
func (d *daemon) work(ctx context.Context) {
	d.scout.Start()
	var handlers sync.WaitGroup
	startHandlers := sync.OnceFunc(func() { handlers.Go(func() { d.loop.Run(ctx) }) })
	ticker := time.NewTicker(work.RenewInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		d.presence.Renew(ctx, d.settings.Load().Duties(), func(bounded context.Context) error {
			// After an outage, the database may be one that was restored.
			if !d.registered || d.presence.Err() != nil {
				if err := d.webhooks.Register(bounded); err != nil {
					return err
				}
				d.registered = true
				d.loop.Poke()
			}
			startHandlers()
			return d.drain.Refresh(bounded)
		})
		select {
		case <-ticker.C:
		case <-d.scout.Changed():
			d.drain.Configure(d.scout.Sources(), d.settings.Load().Rules)
		case <-d.Reloads:
			d.reload(ctx)
		case <-ctx.Done():
		}
	}
	d.drain.Wait()
	handlers.Wait()
	d.scout.Wait()
	d.presence.Leave()
}

func (d *daemon) health() ([]consumer.Health, error) {
	dlqs, err := d.drain.Health()
	withheld, scoutErr := d.scout.Health(len(dlqs) == 0)
	return append(dlqs, withheld...), cmp.Or(d.databaseProblem(), err, scoutErr)
}

// reports returns the latest look at each source that has a management URL, without I/O.
func (d *daemon) reports() []scout.Report { return d.scout.Reports() }

func (d *daemon) databaseProblem() error {
	return cmp.Or(d.database.outage.Err(), d.presence.Err(), d.drain.Stalled())
}
