package webhook

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"coroner/internal/pace"
	"coroner/triage/alert"
)

// outageNotice is what one webhook has been told of the database. It cannot be kept there.
type outageNotice struct {
	since    time.Time // the start of the outage that it has heard of, or zero
	retryAt  time.Time
	failures int
	posting  atomic.Bool // the rest is the poster's while it is set
}

// ReportOutages tells the webhooks in notify, directly and once, when this replica
// has been unable to use the database for their group_wait, and when it can
// again. It returns when ctx ends.
func (w *Worker) ReportOutages(ctx context.Context, replica string, problem func() error, log *slog.Logger) {
	notices := map[string]*outageNotice{}
	var since time.Time
	var posts sync.WaitGroup
	defer posts.Wait()
	for pace.Sleep(time.Second, ctx.Done()) {
		err := problem()
		if err == nil {
			since = time.Time{}
		} else if since.IsZero() {
			since = time.Now()
		}
		s := w.settings.Load()
		for _, hook := range s.hooks {
			if !slices.Contains(s.rules.Notify, hook.Name) || !hook.Wants(alert.Database) {
				continue
			}
			if notices[hook.Name] == nil {
				notices[hook.Name] = &outageNotice{}
			}
			n := notices[hook.Name]
			if post := n.next(hook.Hook, replica, since, err); post != nil {
				n.posting.Store(true)
				since := since
				posts.Go(func() { w.tell(ctx, hook.Hook, n, post, since, log) })
			}
		}
	}
}

func (n *outageNotice) next(hook *Hook, replica string, since time.Time, problem error) *alert.Post {
	switch {
	case n.posting.Load() || time.Now().Before(n.retryAt):
	case problem != nil && n.since.IsZero() && time.Since(since) >= hook.GroupWait:
		return alert.DatabasePost(replica, since, problem.Error(), &hook.Policy)
	case problem == nil && !n.since.IsZero() && (hook.Wants(alert.Cleared) || hook.Style != alert.Messages):
		return alert.DatabasePost(replica, n.since, "", &hook.Policy)
	case problem == nil:
		n.since = time.Time{}
	}
	return nil
}

func (w *Worker) tell(ctx context.Context, hook *Hook, n *outageNotice, post *alert.Post, since time.Time, log *slog.Logger) {
	defer n.posting.Store(false)
	client := NewClient(hook)
	defer client.Close()
	failure := client.Alert(ctx, post)
	if w.count(hook.Name, failure); failure == nil {
		n.since, n.failures = since, 0
		return
	}
	log.Error("cannot tell a webhook about the database; retrying", "webhook", hook.Name, "problem", failure)
	n.retryAt, n.failures = time.Now().Add(backOff(n.failures, failure)), n.failures+1
}
