package ops

import (
	"context"
	"slices"
	"time"

	"coroner/archive"
	"coroner/triage"
)

// Group is a group with the counts of its selected letters, and how the whole of it is going.
type Group struct {
	ID          int64         `json:"id"`
	Source      string        `json:"source"`
	Owner       string        `json:"owner,omitzero"`
	OriginQueue string        `json:"origin_queue,omitzero"`
	Reason      triage.Reason `json:"reason"`
	MessageType string        `json:"message_type,omitzero"`
	Error       string        `json:"error,omitzero"`
	Overflow    bool          `json:"overflow,omitzero"`
	Note        string        `json:"note,omitzero"`
	Letters     int64         `json:"letters"`
	Open        int64         `json:"open"`
	Scheduled   int64         `json:"scheduled"`
	FirstSeen   time.Time     `json:"first_seen"`
	LastSeen    time.Time     `json:"last_seen"`
	LastDied    time.Time     `json:"last_died"` // to the minute
	Live        bool          `json:"live"`
	PerMinute   float64       `json:"per_minute"`
	LastHour    [12]int64     `json:"last_hour"` // deaths by five minutes, oldest first
}

// Groups is archive.Store's, with trends.
func Groups(ctx context.Context, store *archive.Store, selector *triage.Selector, limit int) (groups []Group, total int, err error) {
	summaries, total, err := store.Groups(ctx, selector, limit)
	if err == nil {
		groups, err = WithTrends(ctx, store, summaries)
	}
	return groups, total, err
}

// Standing says how a group is going: live, backlog or closed.
func (g Group) Standing() string {
	switch {
	case g.Live:
		return "live"
	case g.Open+g.Scheduled == 0:
		return "closed"
	}
	return "backlog"
}

// WithTrends completes summaries.
func WithTrends(ctx context.Context, store *archive.Store, summaries []archive.GroupSummary) ([]Group, error) {
	since := map[int64]time.Time{}
	for _, s := range summaries {
		since[s.ID] = time.Time{}
	}
	trends, err := store.Trends(ctx, since, 0)
	if err != nil {
		return nil, err
	}
	groups := make([]Group, len(summaries))
	for i, s := range summaries {
		trend := trends[s.ID]
		g := &groups[i]
		*g = Group{
			ID: s.ID, Source: s.Source, Owner: s.Owner, OriginQueue: s.Origin, Reason: s.Reason, MessageType: s.MessageType, Error: s.Error,
			Overflow: s.Overflow, Note: s.Note, Letters: s.Letters, Open: s.Open, Scheduled: s.Scheduled, FirstSeen: s.FirstSeen, LastSeen: s.LastSeen,
			LastDied: trend.Last, Live: trend.Live(), PerMinute: trend.PerMinute(),
		}
		for ago, letters := range trend.Minutes[:60] {
			g.LastHour[ago/5] += letters
		}
		slices.Reverse(g.LastHour[:])
	}
	return groups, nil
}
