// Package retention deletes what the settings say is too old, and watches the store's size.
package retention

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"coroner/archive"
	"coroner/internal/outage"
	"coroner/internal/pace"
	"coroner/triage"
)

const (
	// After a pass it rests for ten times as long as it spent searching, within these bounds.
	minRest = 2 * time.Second
	maxRest = 10 * time.Minute

	sizeInterval = 10 * time.Second
	tidyInterval = time.Hour

	// These end a call to a database that has stopped answering.
	callTimeout   = time.Minute
	searchTimeout = 15 * time.Minute
)

// Settings returns those in force.
type Settings func() (*triage.Retention, *triage.Rules)

// Keeper applies retention. Any number of replicas may run one at once.
type Keeper struct {
	store    *archive.Store
	log      *slog.Logger
	removed  *prometheus.CounterVec
	recorded map[string]triage.Keep // the routes' times that the store was last given
}

// New prepares a keeper.
func New(store *archive.Store, registry prometheus.Registerer, log *slog.Logger) *Keeper {
	removed := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "coroner_retention_total", Help: "Letters, or payloads alone, that retention has removed on this replica.",
	}, []string{"what"})
	removed.WithLabelValues(what(true))
	removed.WithLabelValues(what(false))
	return &Keeper{store: store, log: log, removed: removed}
}

func what(onlyPayloads bool) string {
	if onlyPayloads {
		return "payloads"
	}
	return "letters"
}

// Run works until ctx ends. Failures are logged and retried.
func (k *Keeper) Run(ctx context.Context, settings Settings) {
	var jobs sync.WaitGroup
	defer jobs.Wait()
	repeat := func(job string, pass func() (rest time.Duration, err error)) {
		failures := outage.New(k.log, "cannot "+job+"; retrying", "can "+job+" again")
		jobs.Go(func() {
			for {
				rest, err := pass()
				if ctx.Err() == nil {
					failures.Report(err)
				}
				if !pace.Sleep(rest, ctx.Done()) || ctx.Err() != nil {
					return
				}
			}
		})
	}
	repeat("apply retention", func() (time.Duration, error) {
		retention, rules := settings()
		searched, err := k.Pass(ctx, retention, rules)
		return min(max(10*searched, minRest), maxRest), err
	})
	repeat("watch the store's size", func() (time.Duration, error) {
		retention, _ := settings()
		return sizeInterval, within(ctx, callTimeout, func(ctx context.Context) error { return k.store.WatchSize(ctx, retention.SizeBudget) })
	})
	repeat("tidy the store", func() (time.Duration, error) { return tidyInterval, within(ctx, searchTimeout, k.store.Tidy) })
}

func within(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return call(ctx)
}

// Pass removes all that is too old now. It returns how long it spent searching.
func (k *Keeper) Pass(ctx context.Context, retention *triage.Retention, rules *triage.Rules) (searched time.Duration, err error) {
	var sweeps []*archive.Sweep
	started := time.Now()
	err = within(ctx, callTimeout, func(ctx context.Context) (err error) {
		sweeps, err = k.plan(ctx, retention, rules.Keeps())
		return err
	})
	searched = time.Since(started)
	for _, sweep := range sweeps {
		for err == nil && !sweep.IsDone() {
			var ids []int64
			started = time.Now()
			err = within(ctx, searchTimeout, func(ctx context.Context) (err error) {
				if ids, err = k.store.Expired(ctx, sweep, roundLetters); err == nil {
					ids, err = k.store.Unawaited(ctx, ids)
				}
				return err
			})
			if searched += time.Since(started); err == nil {
				err = k.remove(ctx, ids, archive.Removal{States: []triage.State{sweep.State}, OnlyPayloads: sweep.OnlyWhole})
			}
		}
	}
	return searched, err
}

// plan asks nothing of the store unless something is to be deleted, or the routes have changed.
func (k *Keeper) plan(ctx context.Context, retention *triage.Retention, current map[string]triage.Keep) (sweeps []*archive.Sweep, err error) {
	deletes := len(retention.States) > 0
	for _, keep := range current {
		deletes = deletes || keep != triage.Keep{}
	}
	if !deletes && maps.Equal(current, k.recorded) {
		return nil, nil
	}
	asked, err := k.store.RouteKeeps(ctx, current)
	if err != nil {
		return nil, err
	}
	k.recorded = current
	maps.Copy(asked, current) // another replica may have a different file
	shelves, err := k.store.Shelves(ctx)
	for _, state := range triage.States {
		letters, payloads := &archive.Sweep{State: state}, &archive.Sweep{State: state, OnlyWhole: true}
		for _, shelf := range shelves {
			_, isCurrent := current[shelf.Route]
			keep := retention.Keep(state, asked[shelf.Route], !isCurrent)
			letters.Add(shelf, keep.Letters)
			payloads.Add(shelf, keep.Payloads)
		}
		sweeps = append(sweeps, letters, payloads)
	}
	return sweeps, err
}

// remove takes one connection, so that it leaves the rest to draining.
func (k *Keeper) remove(ctx context.Context, ids []int64, removal archive.Removal) error {
	n, err := InBatches(ctx, k.store, ids, 1, func(ctx context.Context, batch []int64) (int, error) {
		ctx, cancel := context.WithTimeout(ctx, searchTimeout)
		defer cancel()
		n, err := k.store.Remove(ctx, batch, removal)
		k.removed.WithLabelValues(what(removal.OnlyPayloads)).Add(float64(n))
		return n, err
	})
	if n > 0 {
		k.log.Debug("applied retention", "state", removal.States[0], "what", what(removal.OnlyPayloads), "removed", n)
	}
	return err
}
