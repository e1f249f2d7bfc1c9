package consumer

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"coroner/triage"
)

// metrics has no label whose value comes from a message, so the number of series is fixed.
type metrics struct {
	letters       *prometheus.CounterVec
	redeliveries  *prometheus.CounterVec
	status        *prometheus.GaugeVec
	commitSeconds prometheus.Histogram
	commitErrors  prometheus.Counter
}

func newMetrics(registry prometheus.Registerer) *metrics {
	register := promauto.With(registry)
	return &metrics{
		letters: register.NewCounterVec(prometheus.CounterOpts{
			Name: "coroner_letters_total", Help: "Letters committed by this replica.",
		}, []string{"source", "dlq", "reason"}),
		redeliveries: register.NewCounterVec(prometheus.CounterOpts{
			Name: "coroner_redeliveries_recognized_total", Help: "Deliveries of letters that were stored already.",
		}, []string{"source", "dlq"}),
		status: register.NewGaugeVec(prometheus.GaugeOpts{
			Name: "coroner_dlq_status", Help: "1 for the status that the DLQ has on this replica, 0 for the others.",
		}, []string{"source", "dlq", "status"}),
		commitSeconds: register.NewHistogram(prometheus.HistogramOpts{
			Name: "coroner_commit_duration_seconds", Help: "Time to write and commit a transaction of letters.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2, 15),
		}),
		commitErrors: register.NewCounter(prometheus.CounterOpts{
			Name: "coroner_commit_errors_total", Help: "Transactions of letters that failed and had to be retried.",
		}),
	}
}

// dlqMetrics is the series of one DLQ. All exist from the start, so that an
// alert on a rate sees the first letter.
type dlqMetrics struct {
	letters      map[triage.Reason]prometheus.Counter
	redeliveries prometheus.Counter
	status       *prometheus.GaugeVec
}

func (m *metrics) forDLQ(dlq triage.DLQ) *dlqMetrics {
	d := &dlqMetrics{
		letters:      map[triage.Reason]prometheus.Counter{},
		redeliveries: m.redeliveries.WithLabelValues(dlq.Source, dlq.Queue),
		status:       m.status.MustCurryWith(prometheus.Labels{"source": dlq.Source, "dlq": dlq.Queue}),
	}
	for _, reason := range triage.Reasons {
		d.letters[reason] = m.letters.WithLabelValues(dlq.Source, dlq.Queue, string(reason))
	}
	return d
}

func (d *dlqMetrics) setStatus(current Status) {
	for _, status := range statuses {
		value := 0.0
		if status == current {
			value = 1
		}
		d.status.WithLabelValues(string(status)).Set(value)
	}
}

func (d *dlqMetrics) count(letters []*triage.Letter, receipt triage.Receipt) {
	known := receipt.Known
	d.redeliveries.Add(float64(len(known)))
	for i, letter := range letters {
		if len(known) > 0 && known[0] == i {
			known = known[1:]
		} else {
			d.letters[letter.Reason].Inc()
		}
	}
}
