package scout

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"coroner/archive"
	"coroner/consumer"
	"coroner/internal/doctor"
	"coroner/internal/outage"
	"coroner/triage"
)

// Scout decides which queues of each source are drained. Its methods are safe for concurrent use, and do no I/O.
type Scout struct {
	store   *archive.Store
	log     *slog.Logger
	ctx     context.Context
	started chan struct{}
	changed chan struct{}
	running sync.WaitGroup

	mu      sync.Mutex // also guards the state of each watch
	sources []consumer.Source
	watches map[string]*watch // by source, for those that have a management URL
	stop    context.CancelFunc
}

// New returns a scout that works until ctx ends.
func New(ctx context.Context, store *archive.Store, log *slog.Logger, registry prometheus.Registerer) *Scout {
	s := &Scout{store: store, log: log, ctx: ctx, started: make(chan struct{}), changed: make(chan struct{}, 1), stop: func() {}}
	registry.MustRegister(collector{s})
	return s
}

// Start begins the looks. Call it once, when the store has its schema.
func (s *Scout) Start() { close(s.started) }

// Wait returns once the scout's context has ended and nothing of it runs.
func (s *Scout) Wait() { s.running.Wait() }

// Changed has a value when Sources may give another answer.
func (s *Scout) Changed() <-chan struct{} { return s.changed }

// Configure looks at each source afresh. Until it has, what was drained still is, if the source still wants it.
func (s *Scout) Configure(sources []consumer.Source, rules *triage.Rules) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
	ctx, stop := context.WithCancel(s.ctx)
	before := s.watches
	s.sources, s.watches, s.stop = sources, map[string]*watch{}, stop
	for _, source := range sources {
		if !source.Management.IsSet() {
			continue
		}
		log := s.log.With("source", source.Name)
		w := &watch{
			scout: s, source: source, rules: rules, log: log, state: state{report: Report{Source: source.Name}},
			outage: outage.New(log, "cannot use the management API; draining goes on", "the management API is back"),
		}
		if old := before[source.Name]; old != nil && placeOf(old.source, "") == placeOf(source, "") {
			w.inherit(old.state)
		}
		s.watches[source.Name] = w
		s.running.Go(func() { w.run(ctx) })
	}
}

// Sources returns the configured ones, each with the queues that are to be drained now.
func (s *Scout) Sources() []consumer.Source {
	s.mu.Lock()
	defer s.mu.Unlock()
	sources, claims := slices.Clone(s.sources), NewClaims(s.sources)
	for i, source := range sources {
		if w := s.watches[source.Name]; w != nil {
			sources[i] = Apply(source, claims.Settle(source, w.verdicts))
		}
	}
	return sources
}

// Health returns the named queues that Sources leaves out, and an error until each source has been tried.
// idle says that nothing is drained, in which case an API that is down is an error too.
func (s *Scout) Health(idle bool) (withheld []consumer.Health, err error) {
	s.each(func(w *watch) {
		judged := map[string]bool{}
		for _, v := range w.verdicts {
			if judged[v.Queue] = true; v.Named && !v.Taken {
				withheld = append(withheld, consumer.Health{Source: w.source.Name, DLQ: v.Queue, Status: consumer.Failing, Problem: refusal(v)})
			}
		}
		for _, queue := range w.source.Queues {
			if !judged[queue] {
				withheld = append(withheld, consumer.Health{Source: w.source.Name, DLQ: queue, Status: consumer.Starting})
			}
		}
		if !w.tried {
			err = fmt.Errorf("the management API of the source %s has not been tried yet", w.source.Name)
		} else if idle && w.report.Err != nil {
			err = w.report.Err
		}
	})
	return withheld, err
}

func refusal(v Verdict) string { return "refused: " + v.Why }

// Reports returns the latest look at each source that has a management URL.
func (s *Scout) Reports() (reports []Report) {
	s.each(func(w *watch) { reports = append(reports, w.report) })
	return reports
}

func (s *Scout) each(use func(*watch)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, source := range s.sources {
		if w := s.watches[source.Name]; w != nil {
			use(w)
		}
	}
}

var (
	upDesc       = prometheus.NewDesc("coroner_management_up", "1 if the latest look at the management API succeeded.", []string{"source"}, nil)
	findingsDesc = prometheus.NewDesc("coroner_doctor_findings", "Findings of the latest look that succeeded.", []string{"source", "severity"}, nil)
)

type collector struct{ *Scout }

func (collector) Describe(out chan<- *prometheus.Desc) {
	out <- upDesc
	out <- findingsDesc
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	for _, r := range c.Reports() {
		up := 0.0
		if r.Doctor != nil && r.Err == nil {
			up = 1
		}
		out <- prometheus.MustNewConstMetric(upDesc, prometheus.GaugeValue, up, r.Source)
		for i := 0; r.Doctor != nil && i < len(doctor.Severities); i++ {
			severity := doctor.Severities[i]
			out <- prometheus.MustNewConstMetric(findingsDesc, prometheus.GaugeValue, float64(r.Doctor.Count(severity)), r.Source, string(severity))
		}
	}
}
