package scout

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"time"

	"coroner/archive"
	"coroner/consumer"
	"coroner/internal/doctor"
	"coroner/internal/outage"
	"coroner/internal/topology"
	"coroner/triage"
)

const (
	// Looks start this far apart, and within that take at most a tenth of the time.
	leastInterval = 10 * time.Second
	mostInterval  = 25 * time.Second
	// lookTimeout bounds an API that keeps answering, but slowly.
	lookTimeout  = 2 * time.Minute
	storeTimeout = 15 * time.Second
	// consumerGrace is how long a queue is left to a consumer that has gone, which may only be restarting.
	consumerGrace = 5 * time.Minute
	// choiceRenewal is how often choices that have not changed are saved again.
	choiceRenewal = time.Hour
)

// watch looks at one source again and again, under one version of the settings.
type watch struct {
	scout  *Scout
	source consumer.Source
	rules  *triage.Rules
	log    *slog.Logger
	outage *outage.Log
	state  // only run's goroutine changes it, under the scout's lock

	saved   []archive.Choice
	savedAt time.Time
}

// state is replaced whole, never changed.
type state struct {
	verdicts []Verdict
	tried    bool
	report   Report
	// consumedAt is when each queue was last seen with another consumer.
	consumedAt map[string]time.Time
}

// inherit keeps what an earlier watch knew. A queue that is newly named waits for the first look.
func (w *watch) inherit(old state) {
	choices := lasting(old.verdicts)
	known := map[string]bool{}
	for _, c := range choices {
		known[c.Queue] = true
	}
	w.state = old
	w.verdicts = slices.DeleteFunc(Recall(w.source, choices), func(v Verdict) bool { return !known[v.Queue] })
	for _, v := range old.verdicts {
		if v.uncounted != nil && !slices.Contains(w.source.Queues, v.Queue) {
			w.verdicts = append(w.verdicts, v)
		}
	}
}

func (w *watch) run(ctx context.Context) {
	select {
	case <-w.scout.started:
	case <-ctx.Done():
	}
	for ctx.Err() == nil {
		started := time.Now()
		if err := w.pass(ctx); err != nil && ctx.Err() == nil {
			w.log.Debug("cannot use the database after a look at the management API", "error", err) // its outage is logged elsewhere
		}
		interval := min(max(10*time.Since(started), leastInterval), mostInterval)
		if !w.tried || w.report.Err != nil {
			interval = leastInterval
		}
		select {
		case <-time.After(max(time.Until(started.Add(interval)), time.Second)):
		case <-ctx.Done():
		}
	}
}

// pass takes one look. Its error is the store's.
func (w *watch) pass(ctx context.Context) error {
	looking, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	b, err := w.source.Management.Look(looking, w.source.Endpoint.Vhost())
	if ctx.Err() != nil {
		return nil
	}
	w.outage.Report(err)
	storing, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err != nil {
		return errors.Join(w.goOnBlind(storing, err), w.reportRefusals(storing))
	}
	next := w.state
	next.verdicts, next.consumedAt = w.choose(storing, b.Vhosts[0])
	unsafe, err := w.scout.store.UnsafeSettings(storing)
	setup := doctor.Setup{
		API: w.source.Management.String(), UnsafeSettings: unsafe,
		Plans: map[string]*doctor.Plan{b.Vhosts[0].Name: Plan(next.verdicts, w.rules)},
	}
	next.tried, next.report = true, Report{Source: w.source.Name, At: time.Now(), Doctor: doctor.Examine(b, setup)}
	// The facts come first, so that an alert about the first letters has them.
	storing, cancel = context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	err = errors.Join(err, w.scout.store.SaveFacts(storing, w.source.Name, facts(b.Vhosts[0], next.verdicts)), w.saveChoices(storing, next.verdicts))
	w.publish(next)
	return errors.Join(err, w.reportRefusals(storing))
}

func (w *watch) choose(ctx context.Context, v *topology.Vhost) ([]Verdict, map[string]time.Time) {
	verdicts, consumedAt := Choose(w.source, v), map[string]time.Time{}
	maps.Copy(consumedAt, w.consumedAt)
	maps.DeleteFunc(consumedAt, func(_ string, at time.Time) bool { return time.Since(at) > consumerGrace })
	taken := takenOf(w.verdicts)
	for i, verdict := range verdicts {
		// An origin whose consumers have stopped is when its DLQ is needed most.
		if verdict.awaitsConsumer && taken[verdict.Queue] {
			verdicts[i].Taken, verdicts[i].Why = true, v.Queue(verdict.Queue).Why
		}
		if _, recently := consumedAt[verdict.Queue]; !verdict.Named && v.Queue(verdict.Queue).HasOtherConsumers() {
			consumedAt[verdict.Queue] = time.Now()
		} else if recently && verdict.Taken && !verdict.Named {
			verdicts[i].Taken, verdicts[i].Why = false, "it had a consumer that is not Coroner's in the last "+triage.FormatDuration(consumerGrace)
		}
	}
	w.vet(ctx, verdicts)
	return verdicts, consumedAt
}

func (w *watch) vet(ctx context.Context, verdicts []Verdict) {
	taken := takenOf(w.verdicts)
	if slices.ContainsFunc(verdicts, func(v Verdict) bool { return v.Taken && !v.Named && !taken[v.Queue] }) {
		known, _ := w.scout.store.DLQs(ctx) // without it, another replica's queue waits for the next look
		Vet(ctx, w.source, verdicts, known, func(queue string) bool { return !taken[queue] })
	}
}

func takenOf(verdicts []Verdict) map[string]bool {
	taken := map[string]bool{}
	for _, v := range verdicts {
		taken[v.Queue] = v.Taken
	}
	return taken
}

// goOnBlind keeps to the choices of the latest look or, with none, to those in the store.
func (w *watch) goOnBlind(ctx context.Context, cause error) (err error) {
	next, earlier := w.state, recallable(w.verdicts)
	if next.report.Err = cause; w.report.Doctor == nil {
		earlier, err = w.scout.store.Choices(ctx, w.source.Name, w.source.Endpoint.Vhost())
	}
	if err == nil {
		next.verdicts, next.tried = Recall(w.source, earlier), true
		w.vet(ctx, next.verdicts)
	}
	w.publish(next)
	return err
}

func (w *watch) publish(next state) {
	if w.scout.isRetired(w) {
		return
	}
	w.logChanges(next.verdicts)
	changed := !reflect.DeepEqual(lasting(w.verdicts), lasting(next.verdicts))
	w.scout.mu.Lock()
	w.state = next
	w.scout.mu.Unlock()
	if changed {
		select {
		case w.scout.changed <- struct{}{}:
		default:
		}
	}
}

func (s *Scout) isRetired(w *watch) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.watches[w.source.Name] != w
}

func (w *watch) logChanges(verdicts []Verdict) {
	before := map[string]Verdict{}
	for _, v := range w.verdicts {
		before[v.Queue] = v
	}
	for _, v := range verdicts {
		switch old, known := before[v.Queue]; {
		case known && old.Taken == v.Taken && (v.Taken || old.Why == v.Why), v.Named && v.Taken:
		case v.Named:
			w.log.Error("DLQ is not being drained", "dlq", v.Queue, "status", consumer.Failing, "problem", refusal(v))
		case v.Taken:
			w.log.Info("discovered a DLQ", "dlq", v.Queue, "why", v.Why)
		case old.Taken:
			w.log.Warn("no longer draining a discovered DLQ", "dlq", v.Queue, "why", v.Why)
		default:
			w.log.Debug("discovery leaves a queue", "queue", v.Queue, "why", v.Why)
		}
	}
}

func (w *watch) saveChoices(ctx context.Context, verdicts []Verdict) error {
	choices := recallable(verdicts)
	if time.Since(w.savedAt) < choiceRenewal && reflect.DeepEqual(choices, w.saved) {
		return nil
	}
	err := w.scout.store.SaveChoices(ctx, w.source.Name, w.source.Endpoint.Vhost(), choices)
	if err == nil {
		w.saved, w.savedAt = choices, time.Now()
	}
	return err
}

// reportRefusals puts each where `coroner status` and alerts find a DLQ's problem.
func (w *watch) reportRefusals(ctx context.Context) error {
	problems := map[triage.DLQ]string{}
	var queues []string
	for _, v := range w.verdicts {
		if v.Named && !v.Taken {
			problems[w.source.DLQ(v.Queue)], queues = refusal(v), append(queues, v.Queue)
		}
	}
	if len(queues) == 0 {
		return nil
	}
	store := w.scout.store
	if err := store.Register(ctx, w.source.Name, w.source.Endpoint.Vhost(), queues); err != nil {
		return err
	}
	known, err := store.DLQs(ctx)
	for _, status := range known {
		if problem, refused := problems[status.DLQ]; refused && err == nil {
			err = store.ReportProblem(ctx, status.ID, status.Epoch, problem)
		}
	}
	return err
}
