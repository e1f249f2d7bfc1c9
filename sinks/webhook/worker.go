package webhook

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"coroner/archive"
	"coroner/internal/work"
	"coroner/triage"
)

// Worker is the work.Worker of the lanes of webhooks.
type Worker struct {
	store    *archive.Store
	posts    *prometheus.CounterVec
	settings atomic.Pointer[settings]
}

type settings struct {
	hooks    map[triage.Lane]*configured
	rules    *triage.Rules
	loadedAt time.Time
}

type configured struct {
	*Hook
	// reviewed says that every group has been judged under these settings.
	reviewed atomic.Bool
}

// The results of a post, in the metrics.
const (
	delivered = "delivered"
	failed    = "failed"
	refused   = "refused"
)

// New prepares a worker, which accepts nothing until it is configured, and registers its metrics.
func New(store *archive.Store, registry prometheus.Registerer) *Worker {
	w := &Worker{store: store, posts: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "coroner_webhook_posts_total", Help: "Posts by this replica: delivered, failed (to be tried again) or refused.",
	}, []string{"webhook", "result"})}
	w.settings.Store(&settings{rules: &triage.Rules{}})
	return w
}

// Configure sets the webhooks and the rules. Turns under the settings before end at their next step.
func (w *Worker) Configure(hooks []*Hook, rules *triage.Rules) {
	s := &settings{hooks: map[triage.Lane]*configured{}, rules: rules, loadedAt: time.Now()}
	for _, hook := range hooks {
		s.hooks[hook.Lane()] = &configured{Hook: hook}
		for _, result := range []string{delivered, failed, refused} {
			w.posts.WithLabelValues(hook.Name, result)
		}
	}
	w.settings.Store(s)
}

// Register records the configured webhooks in the store, which starts their work.
func (w *Worker) Register(ctx context.Context) error {
	formats := map[triage.Lane]string{}
	for lane, hook := range w.settings.Load().hooks {
		formats[lane] = hook.Format.Name
	}
	return w.store.RegisterWebhooks(ctx, formats)
}

// Accepts implements work.Worker.
func (w *Worker) Accepts(status triage.LaneStatus) bool {
	return w.settings.Load().hooks[status.Lane] != nil
}

// Work implements work.Worker.
func (w *Worker) Work(turn *work.Turn) error {
	s := w.settings.Load()
	hook := s.hooks[turn.Lane]
	if hook == nil {
		return nil
	}
	p := poster{Turn: turn, worker: w, settings: s, hook: hook, client: NewClient(hook.Hook)}
	defer p.client.Close()
	if hook.EachLetter {
		return (&feeder{poster: p}).run()
	}
	return (&announcer{poster: p}).run()
}

// poster is what the two kinds of turn have in common.
type poster struct {
	*work.Turn
	worker   *Worker
	settings *settings
	hook     *configured
	client   *Client
	tally    archive.Tally
}

func (p *poster) isCurrent() bool { return !p.Stopping() && p.worker.settings.Load() == p.settings }

func (p *poster) count(failure *Failure) {
	p.worker.count(p.hook.Name, failure)
	if failure == nil {
		p.tally.Delivered++
	} else if failure.IsRefusal() {
		p.tally.Refused, p.tally.Refusal = p.tally.Refused+1, failure.Error()
	}
}

func (w *Worker) count(webhook string, failure *Failure) {
	result := failed
	if failure == nil {
		result = delivered
	} else if failure.IsRefusal() {
		result = refused
	}
	w.posts.WithLabelValues(webhook, result).Inc()
}

func (p *poster) succeed() {
	p.SetProblem("")
	p.Faults = 0
}

// rest leaves the lane alone after a failure, for longer with each in a row.
func (p *poster) rest(failure *Failure) {
	p.SetProblem(failure.Error())
	p.Rest = backOff(p.Faults, failure)
	p.Faults++
}

// backOff is the wait after a failure that follows so many others.
func backOff(earlier int, failure *Failure) time.Duration {
	first, longest := 2*time.Second, 2*time.Minute
	if failure.IsRefusal() { // some services ban a sender that keeps at it
		first, longest = time.Minute, time.Hour
	}
	wait := min(first<<min(earlier, 10), longest)
	return max(wait+rand.N(wait/4), failure.RetryAfter)
}
