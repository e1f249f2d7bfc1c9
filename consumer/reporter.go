package consumer

import (
	"log/slog"
	"sync"
	"time"

	"coroner/triage"
)

// A problem is logged when it starts, soon after its cause changes, and now and then while it lasts.
const (
	changedCauseInterval = 10 * time.Second
	reminderInterval     = 5 * time.Minute
)

// reporter keeps one DLQ's status, for the log, the metrics and /readyz.
type reporter struct {
	log     *slog.Logger
	metrics *dlqMetrics

	mu       sync.Mutex
	health   Health
	logged   Health
	loggedAt time.Time
}

func newReporter(dlq triage.DLQ, log *slog.Logger, metrics *dlqMetrics) *reporter {
	metrics.setStatus(Starting)
	return &reporter{log: log, metrics: metrics, health: Health{Source: dlq.Source, DLQ: dlq.Queue, Status: Starting}}
}

func (r *reporter) current() Health {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.health
}

func (r *reporter) set(status Status, problem string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if status != r.health.Status {
		r.metrics.setStatus(status)
	}
	r.health.Status, r.health.Problem = status, problem

	quiet := time.Since(r.loggedAt)
	switch {
	case status != r.logged.Status:
	case problem != r.logged.Problem && quiet > changedCauseInterval:
	case problem != "" && quiet > reminderInterval:
	default:
		return
	}
	r.logged, r.loggedAt = r.health, time.Now()
	if problem == "" {
		r.log.Info("DLQ status", "status", status)
	} else {
		r.log.Error("DLQ is not being drained", "status", status, "problem", problem)
	}
}
