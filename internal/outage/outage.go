// Package outage logs a lasting failure without flooding.
package outage

import (
	"log/slog"
	"sync"
	"time"
)

const reminderInterval = time.Minute

// Log reports an outage when it starts, once a minute while it lasts, and when
// it ends. It is safe for concurrent use.
type Log struct {
	log               *slog.Logger
	failed, recovered string

	mu       sync.Mutex
	err      error
	loggedAt time.Time
}

// New returns a Log that uses the two messages.
func New(log *slog.Logger, failed, recovered string) *Log {
	return &Log{log: log, failed: failed, recovered: recovered}
}

// Report takes the result of an attempt.
func (o *Log) Report(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case err == nil && o.err != nil:
		o.log.Info(o.recovered)
	case err != nil && (o.err == nil || time.Since(o.loggedAt) > reminderInterval):
		o.log.Error(o.failed, "error", err)
		o.loggedAt = time.Now()
	}
	o.err = err
}

// Err returns the last result.
func (o *Log) Err() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.err
}
