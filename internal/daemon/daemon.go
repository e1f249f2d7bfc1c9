// Package daemon runs the parts of `coroner serve` together.
package daemon

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"

	"coroner/archive"
	"coroner/consumer"
	"coroner/internal/outage"
	"coroner/internal/web"
	"coroner/triage"
)

// Options is all that a daemon needs.
type Options struct {
	Source   consumer.Source
	Store    *archive.Store
	Listener net.Listener
	Log      *slog.Logger
	Migrate  bool
	Version  string
}

// Run serves until ctx ends, and then returns nil. It waits out any outage, and
// fails only on a database that this binary must not use.
func Run(ctx context.Context, o Options) error {
	tuneCollector()
	host, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("read the host name: %w", err)
	}
	replica := triage.Replica{Name: host + "/" + o.Listener.Addr().String(), Token: rand.Text()}
	o.Log.Info("starting", "version", o.Version, "http", o.Listener.Addr().String(),
		"broker", o.Source.Endpoint.String(), "vhost", o.Source.Endpoint.Vhost(), "dlqs", len(o.Source.Queues))

	registry := prometheus.NewRegistry()
	drain := consumer.New(o.Source, replica, o.Store, o.Log, registry)
	database := &upkeep{
		store: o.Store, log: o.Log, migrate: o.Migrate,
		outage: outage.New(o.Log, "cannot use the database; retrying", "the database is back"),
	}
	health := func() ([]consumer.Health, error) {
		dlqs, err := drain.Health()
		if databaseErr := database.outage.Err(); databaseErr != nil {
			return dlqs, databaseErr
		}
		return dlqs, err
	}
	registerProcessMetrics(registry, o.Version, health)
	server := web.NewServer(health, registry)

	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error {
		if err := server.Serve(o.Listener); !errors.Is(err, http.ErrServerClosed) {
			return fmt.Errorf("serve HTTP: %w", err)
		}
		return nil
	})
	tasks.Go(func() error {
		defer server.Close()
		if err := database.prepare(ctx); err != nil || ctx.Err() != nil {
			return err
		}
		tasks.Go(func() error { return database.run(ctx) })
		drain.Run(ctx)
		return nil
	})
	if err := tasks.Wait(); err != nil {
		return err
	}
	o.Log.Info("stopped")
	return nil
}

func registerProcessMetrics(registry prometheus.Registerer, version string, health web.HealthFunc) {
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	promauto.With(registry).NewGauge(prometheus.GaugeOpts{
		Name: "coroner_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version},
	}).Set(1)
	promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "coroner_ready", Help: "1 if /readyz would answer 200.",
	}, func() float64 {
		if _, err := health(); err != nil {
			return 0
		}
		return 1
	})
}
