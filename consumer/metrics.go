package consumer

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"coroner/triage"
)

// An origin is the only label that comes from a message. Past maxOriginSeries, new ones count as otherOrigin.
const (
	maxOriginSeries = 2000
	otherOrigin     = "(other)"
)

type metrics struct {
	originSeries atomic.Int32

	letters       *prometheus.CounterVec
	redeliveries  *prometheus.CounterVec
	routed        *prometheus.CounterVec
	whenFailures  *prometheus.CounterVec
	commitSeconds prometheus.Histogram
	commitErrors  prometheus.Counter
}

func newMetrics(registry prometheus.Registerer, health func() []Health) *metrics {
	registry.MustRegister(statusCollector(health))
	register := promauto.With(registry)
	return &metrics{
		letters: register.NewCounterVec(prometheus.CounterOpts{
			Name: "coroner_letters_total", Help: "Letters committed by this replica.",
		}, []string{"source", "dlq", "origin", "reason"}),
		redeliveries: register.NewCounterVec(prometheus.CounterOpts{
			Name: "coroner_redeliveries_recognized_total", Help: "Deliveries of letters that were stored already.",
		}, []string{"source", "dlq"}),
		routed: register.NewCounterVec(prometheus.CounterOpts{
			Name: "coroner_routed_total", Help: "Letters committed by this replica that the route took.",
		}, []string{"route"}),
		whenFailures: register.NewCounterVec(prometheus.CounterOpts{
			Name: "coroner_when_failures_total", Help: "Letters for which the `when` of a route or owner failed, and so did not match.",
		}, []string{"kind", "name"}),
		commitSeconds: register.NewHistogram(prometheus.HistogramOpts{
			Name: "coroner_commit_duration_seconds", Help: "Time to write and commit a transaction of letters.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2, 15),
		}),
		commitErrors: register.NewCounter(prometheus.CounterOpts{
			Name: "coroner_commit_errors_total", Help: "Transactions of letters that failed and had to be retried.",
		}),
	}
}

// prepareRules makes the series of the rules, so that an alert on a rate sees the first letter.
func (m *metrics) prepareRules(rules *triage.Rules) {
	for _, route := range rules.Routes {
		m.routed.WithLabelValues(route.Name)
	}
	for _, rule := range rules.All() {
		if rule.When != nil {
			m.whenFailures.WithLabelValues(string(rule.Kind), rule.Name)
		}
	}
}

// statusCollector reports the DLQs that are configured now.
type statusCollector func() []Health

var statusDescription = prometheus.NewDesc("coroner_dlq_status",
	"1 for the status that the DLQ has on this replica, 0 for the others.", []string{"source", "dlq", "status"}, nil)

func (statusCollector) Describe(out chan<- *prometheus.Desc) { out <- statusDescription }

func (health statusCollector) Collect(out chan<- prometheus.Metric) {
	for _, h := range health() {
		for _, status := range statuses {
			value := 0.0
			if status == h.Status {
				value = 1
			}
			out <- prometheus.MustNewConstMetric(statusDescription, prometheus.GaugeValue, value, h.Source, h.DLQ, string(status))
		}
	}
}

type cause struct {
	origin string
	reason triage.Reason
}

// dlqMetrics is the series of one DLQ. Those with no origin exist from the start, so that a sum over origins does.
type dlqMetrics struct {
	all          *metrics
	dlq          triage.DLQ
	letters      map[cause]prometheus.Counter
	redeliveries prometheus.Counter
}

func (m *metrics) forDLQ(dlq triage.DLQ) *dlqMetrics {
	d := &dlqMetrics{
		letters:      map[cause]prometheus.Counter{},
		dlq:          dlq,
		redeliveries: m.redeliveries.WithLabelValues(dlq.Source, dlq.Queue),
		all:          m,
	}
	for _, reason := range triage.Reasons {
		d.letters[cause{reason: reason}] = m.letters.WithLabelValues(dlq.Source, dlq.Queue, "", string(reason))
	}
	return d
}

func (d *dlqMetrics) counter(c cause) prometheus.Counter {
	if d.letters[c] == nil && d.all.originSeries.Load() >= maxOriginSeries {
		c.origin = otherOrigin
	}
	if d.letters[c] == nil {
		d.all.originSeries.Add(1)
		d.letters[c] = d.all.letters.WithLabelValues(d.dlq.Source, d.dlq.Queue, c.origin, string(c.reason))
	}
	return d.letters[c]
}

func (d *dlqMetrics) count(letters []*triage.Letter, receipt triage.Receipt) {
	known := receipt.Known
	d.redeliveries.Add(float64(len(known)))
	routed, failed := map[*triage.Route]float64{}, map[*triage.Rule]float64{}
	for i, letter := range letters {
		if len(known) > 0 && known[0] == i {
			known = known[1:]
			continue
		}
		d.counter(cause{letter.Origin, letter.Reason}).Inc()
		if letter.Route != nil {
			routed[letter.Route]++
		}
		for _, failure := range letter.Failures {
			failed[failure.Rule]++
		}
	}
	for route, n := range routed {
		d.all.routed.WithLabelValues(route.Name).Add(n)
	}
	for rule, n := range failed {
		d.all.whenFailures.WithLabelValues(string(rule.Kind), rule.Name).Add(n)
	}
}
