// Package republish sends scheduled letters back to RabbitMQ.
//
// Each target queue is a lane with one sender, which sends only while the queue has
// a consumer and room. The lane's flows take turns, each at its own rate. The
// sender publishes a window of messages through a fanout exchange bound to that
// queue alone. While the broker works on that window, it records the one before
// and reads the next. So a crash repeats at most two windows.
package republish

import (
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/semaphore"

	"coroner/archive"
	"coroner/internal/broker"
	"coroner/internal/work"
	"coroner/triage"
)

const (
	maxWindow   = 500
	windowBytes = 4 << 20 // unless one message is larger
	// memoryBudget bounds the messages in hand for one source. It is not shared, since
	// a broker in an alarm keeps them there. A larger message goes when nothing else is in hand.
	memoryBudget = 16 << 20
)

// Worker is the work.Worker of queue lanes.
type Worker struct {
	store    *archive.Store
	replica  triage.Replica
	outcomes *prometheus.CounterVec
	settings atomic.Pointer[settings]

	mu     sync.Mutex
	memory map[string]*semaphore.Weighted // by source
}

type settings struct {
	endpoints map[string]broker.Endpoint // by source
	rules     *triage.Rules
}

// New prepares a worker, which accepts nothing until it is configured, and registers its metrics.
func New(store *archive.Store, replica triage.Replica, registry prometheus.Registerer) *Worker {
	w := &Worker{
		store: store, replica: replica, memory: map[string]*semaphore.Weighted{},
		outcomes: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
			Name: "coroner_republishes_total", Help: "Re-publishes whose outcome this replica recorded.",
		}, []string{"source", "outcome"}),
	}
	w.settings.Store(&settings{})
	return w
}

// Configure sets the broker of each source, and the rules. Senders follow from their next window.
func (w *Worker) Configure(endpoints map[string]broker.Endpoint, rules *triage.Rules) {
	for source := range endpoints {
		for _, outcome := range triage.Outcomes {
			w.outcomes.WithLabelValues(source, string(outcome))
		}
	}
	w.settings.Store(&settings{endpoints, rules})
}

func (w *Worker) endpoint(lane triage.Lane) (broker.Endpoint, bool) {
	endpoint, found := w.settings.Load().endpoints[lane.Source]
	return endpoint, found && endpoint.Vhost() == lane.Vhost
}

// Accepts implements work.Worker. Any replica may give up sends that are too old, so
// that those of a source which is gone do not stay scheduled for ever.
func (w *Worker) Accepts(status triage.LaneStatus) bool {
	_, found := w.endpoint(status.Lane)
	return found || status.Expired
}

// Work implements work.Worker.
func (w *Worker) Work(turn *work.Turn) error {
	w.mu.Lock()
	if w.memory[turn.Source] == nil {
		w.memory[turn.Source] = semaphore.NewWeighted(memoryBudget)
	}
	s := &sender{Turn: turn, worker: w, memory: w.memory[turn.Source], flows: map[int64]*flow{}}
	w.mu.Unlock()
	endpoint, found := w.endpoint(turn.Lane)
	if !found {
		s.SetProblem("no running replica has its source and vhost")
		return s.giveUp(nil)
	}
	s.target = newTarget(turn, endpoint)
	return s.run()
}
