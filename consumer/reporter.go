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
	log *slog.Logger

	mu       sync.Mutex
	health   Health
	logged   Health
	loggedAt time.Time
}

func newReporter(dlq triage.DLQ, log *slog.Logger) *reporter {
	return &reporter{log: log, health: Health{Source: dlq.Source, DLQ: dlq.Queue, Status: Starting}}
}

func (r *reporter) current() Health {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.health
}

// forget notes that the DLQ is no longer configured.
func (r *reporter) forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.health.Status != Starting {
		r.log.Info("DLQ is no longer to be drained, and is left alone")
	}
	r.health.Status, r.health.Problem, r.logged = Starting, "", Health{}
}

func (r *reporter) stall(err error) { r.set(Stalled, err.Error()) }

func (r *reporter) set(status Status, problem string) {
	r.mu.Lock()
	defer r.mu.Unlock()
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
