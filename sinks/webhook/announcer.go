package webhook

import (
	"context"
	"maps"
	"slices"
	"time"

	"coroner/archive"
	"coroner/internal/pace"
	"coroner/triage"
	"coroner/triage/alert"
)

// planLife is how long posts are sent from one plan before the present is looked at again.
const planLife = 5 * time.Second

// announcer works one turn at a webhook's alerts.
type announcer struct {
	poster
	board    alert.Board
	seen     int64
	seenAt   time.Time
	postedAt time.Time
}

func (a *announcer) run() error {
	a.board = alert.Board{Webhook: a.hook.Name, Policy: a.hook.Policy, Rules: a.settings.rules, LoadedAt: a.settings.loadedAt}
	look := archive.AlsoActive
	if !a.hook.reviewed.Load() {
		look = archive.Everything
	}
	defer func() { a.Rest = max(a.Rest, time.Until(a.postedAt.Add(postGap))) }()
	for ; a.isCurrent(); look = archive.OnlyChanged {
		posts, err := a.plan(look)
		if err != nil {
			return err
		}
		a.hook.reviewed.Store(true)
		if len(posts) == 0 && !a.AwaitWork() {
			return nil
		}
		for planned := time.Now(); len(posts) > 0 && time.Since(planned) < planLife; posts = posts[1:] {
			if goOn, err := a.post(posts[0]); !goOn || err != nil {
				return err
			}
		}
	}
	return nil
}

// plan looks at the present, and returns the posts that are due.
func (a *announcer) plan(look archive.Look) (posts []*alert.Post, err error) {
	err = a.Query(func(ctx context.Context) error {
		changes, err := a.worker.store.Changes(ctx, a.Lease, look, a.settings.rules.Routes)
		if err != nil {
			return err
		}
		a.board.Observe(changes)
		a.seen, a.seenAt = changes.Version, changes.Now
		due, since := a.board.Due(), map[int64]time.Time{}
		for _, subject := range due {
			if subject.Trouble == nil {
				since[subject.ID] = subject.Watch.LullAt
			}
		}
		var trends map[int64]*triage.Trend
		if len(since) > 0 {
			if trends, err = a.worker.store.Trends(ctx, since, a.hook.RecentTime()); err != nil {
				return err
			}
			facts, err := a.worker.store.OriginFacts(ctx, slices.Collect(maps.Keys(since)))
			if err != nil {
				return err
			}
			for _, subject := range due {
				subject.Facts = facts[subject.Key]
			}
		}
		posts = a.board.Plan(due, trends)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return posts, a.save()
}

// post sends one post and records the result. It reports whether the turn can go on.
func (a *announcer) post(post *alert.Post) (bool, error) {
	if !pace.Sleep(time.Until(a.postedAt.Add(postGap)), a.Stop()) || !a.isCurrent() {
		return false, nil
	}
	failure := a.client.Alert(a.Calls(), post)
	a.postedAt = time.Now()
	a.count(failure)
	switch {
	case failure == nil:
		a.board.Delivered(post)
		a.succeed()
	case failure.IsAboutPayload():
		a.board.Refused(post)
		a.SetProblem(failure.Error())
	default:
		a.rest(failure)
	}
	return a.Rest == 0, a.save()
}

func (a *announcer) save() error {
	progress := archive.Progress{Watches: a.board.TakeChanged(), Seen: a.seen, SeenAt: a.seenAt, Tally: a.tally}
	progress.DueAt, progress.Pending = a.board.NextDue()
	a.tally = archive.Tally{}
	return a.Persist(func(ctx context.Context) error { return a.worker.store.SaveWatches(ctx, a.Lease, progress) })
}
