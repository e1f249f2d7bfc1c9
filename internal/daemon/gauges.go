package daemon

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"coroner/consumer"
	"coroner/internal/work"
	"coroner/triage"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

var (
	dlqDepth    = describe("coroner_dlq_depth", "Ready messages in a DLQ that no other replica drains.", "source", "dlq")
	openLetters = describe("coroner_open_letters", "Open letters in the store.", "owner")
	oldestOpen  = describe("coroner_oldest_open_letter_age_seconds", "Time since the oldest open letter was received, or 0.", "owner")
	overdue     = describe("coroner_overdue_seconds", "How late the most overdue work is, or 0.", "kind")
	storeBytes  = describe("coroner_store_bytes", "The size of Coroner's tables and indexes.")
	storeBudget = describe("coroner_store_budget_bytes", "The size above which the store raises an alert.")
)

type gauges []prometheus.Metric

func (g *gauges) add(desc *prometheus.Desc, value float64, labels ...string) {
	*g = append(*g, prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...))
}

func sampleDepths(gauge *consumer.Gauge) *sampler {
	return &sampler{take: func(ctx context.Context) []prometheus.Metric {
		var g gauges
		for dlq, ready := range gauge.Depths(ctx) {
			g.add(dlqDepth, float64(ready), dlq.Source, dlq.Queue)
		}
		return g
	}}
}

// sampleStore leaves out what cannot be read. The log and coroner_ready say why.
func (d *daemon) sampleStore(ctx context.Context) []prometheus.Metric {
	var g gauges
	settings := d.settings.Load()
	if budget := settings.Retention.SizeBudget; budget > 0 {
		g.add(storeBudget, float64(budget))
	}
	if d.databaseProblem() != nil {
		return g
	}
	if size, err := d.Store.Size(ctx); err == nil {
		g.add(storeBytes, float64(size.Bytes))
	}
	if backlogs, err := d.Store.OpenByOwner(ctx, settings.Rules.Owners); err == nil {
		for _, b := range backlogs {
			g.add(openLetters, float64(b.Letters), b.Owner)
			g.add(oldestOpen, b.Oldest.Seconds(), b.Owner)
		}
	}
	if lanes, err := d.Store.Lanes(ctx, triage.Replica{}); err == nil {
		g.add(overdue, lateness(lanes, triage.QueueLane, d.republisher), "republish")
		g.add(overdue, lateness(lanes, triage.AlertLane, d.webhooks), "alert")
		g.add(overdue, lateness(lanes, triage.FeedLane, d.webhooks), "letter")
	}
	return g
}

// lateness leaves out work that is no longer in the settings, which would be late for ever.
func lateness(lanes []triage.LaneStatus, kind triage.LaneKind, worker work.Worker) float64 {
	var late time.Duration
	for _, lane := range lanes {
		if lane.Kind == kind && worker.Accepts(lane) {
			late = max(late, -lane.DueIn)
		}
	}
	return late.Seconds()
}
