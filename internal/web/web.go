// Package web serves Coroner's HTTP endpoints.
package web

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"coroner/consumer"
)

// HealthFunc returns each DLQ's status, and an error unless the replica is ready.
type HealthFunc func() ([]consumer.Health, error)

// Readiness is the body of /readyz.
type Readiness struct {
	Ready   bool              `json:"ready"`
	Problem string            `json:"problem,omitempty"`
	DLQs    []consumer.Health `json:"dlqs"`
}

// NewServer returns a server of /healthz, /readyz and /metrics, which leaves other paths to rest.
// Those three call neither the broker nor the database, so they answer during an outage.
func NewServer(health HealthFunc, metrics prometheus.Gatherer, rest http.Handler, log *slog.Logger) *http.Server {
	mux := http.NewServeMux()
	mux.Handle("/", rest)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", health.serveReadiness)
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	return &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      30 * time.Second,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
	}
}

func (health HealthFunc) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	dlqs, err := health()
	readiness := Readiness{Ready: err == nil, DLQs: dlqs}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if err != nil {
		readiness.Problem = err.Error()
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(w).Encode(readiness) // fails only if the client has gone
}
