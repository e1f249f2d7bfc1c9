package consumer

import (
	"sync/atomic"
	"time"

	"coroner/internal/broker"
	"coroner/internal/pace"
	"coroner/internal/topology"
	"coroner/triage"
)

// Source is one broker and vhost, with the DLQs to drain from it.
type Source struct {
	Name     string
	Endpoint broker.Endpoint
	Queues   []string
	// DeliveryLimit is the lowest delivery limit that any of the queues has.
	DeliveryLimit int
	// MaxRate is in letters a second, over all the queues and replicas. Zero is unlimited.
	MaxRate float64

	// Management is optional. With it, package scout turns the source into one whose Queues are those to drain now.
	Management        topology.API
	Discover, Exclude []triage.Glob
	// AllowDelayQueues lets Queues name a retry delay queue.
	AllowDelayQueues bool
	// OwnLimits has the delivery limits that the management API showed, by queue.
	OwnLimits map[string]int
}

// MaxQueues is the most in one source. It is far above real use, where each DLQ takes a connection.
const MaxQueues = 5000

// limitOf returns the lower of a queue's own delivery limit and the source's.
func (s Source) limitOf(queue string) int {
	if own, known := s.OwnLimits[queue]; known {
		return min(own, s.DeliveryLimit)
	}
	return s.DeliveryLimit
}

// DLQ names one of the source's queues.
func (s Source) DLQ(queue string) triage.DLQ {
	return triage.DLQ{Source: s.Name, Vhost: s.Endpoint.Vhost(), Queue: queue}
}

// source is a Source with the state that its DLQs share.
type source struct {
	Source
	pacer   pace.Pacer
	perItem atomic.Int64 // the time.Duration that a letter takes of this replica's share of MaxRate
}

func newSource(given Source) *source {
	s := &source{Source: given}
	s.share(1, 0)
	return s
}

// share divides MaxRate among replicas by how many of the DLQs each drains.
func (s *source) share(ours, others int) {
	ours = max(ours, 1)
	s.perItem.Store(int64(pace.Cost(1, s.MaxRate*float64(ours)/float64(ours+others))))
}

// throttle waits until n letters may be stored, or until stop is closed.
func (s *source) throttle(n int, stop <-chan struct{}) {
	if s != nil && s.MaxRate > 0 {
		pace.Sleep(s.pacer.Book(time.Duration(n)*time.Duration(s.perItem.Load())), stop)
	}
}

// widestWindow keeps a throttled DLQ from holding more than it will soon store.
func (s *source) widestWindow() int {
	if s == nil || s.MaxRate == 0 {
		return maxWindow
	}
	return int(min(max(s.MaxRate*2*pace.Tick.Seconds(), 1), maxWindow))
}
