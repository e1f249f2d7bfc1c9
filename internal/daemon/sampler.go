package daemon

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	// However often /metrics is asked, samples are sampleGap apart, and take at most a tenth of the time.
	sampleGap     = time.Second
	sampleWait    = time.Second
	sampleTimeout = 10 * time.Second
)

// sampler collects gauges that take a call to a server, so they cost nothing while
// nobody scrapes. A scrape waits only briefly, and then gets the sample before.
type sampler struct {
	take func(context.Context) []prometheus.Metric

	mu        sync.Mutex
	metrics   []prometheus.Metric
	taken     chan struct{} // closed when the latest sample is in
	isTaking  bool
	notBefore time.Time
}

// Describe sends nothing, since the gauges come and go.
func (*sampler) Describe(chan<- *prometheus.Desc) {}

func (s *sampler) Collect(out chan<- prometheus.Metric) {
	select {
	case <-s.refresh():
	case <-time.After(sampleWait):
	}
	s.mu.Lock()
	metrics := s.metrics
	s.mu.Unlock()
	for _, metric := range metrics {
		out <- metric
	}
}

func (s *sampler) refresh() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.isTaking && !time.Now().Before(s.notBefore) {
		s.isTaking, s.taken = true, make(chan struct{})
		go s.sample()
	}
	return s.taken
}

func (s *sampler) sample() {
	ctx, cancel := context.WithTimeout(context.Background(), sampleTimeout)
	defer cancel()
	started := time.Now()
	metrics := s.take(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.metrics, s.isTaking, s.notBefore = metrics, false, time.Now().Add(min(max(sampleGap, 10*time.Since(started)), sampleTimeout))
	close(s.taken)
}
