package alert

import (
	"slices"
	"time"

	"coroner/triage"
)

// Subject is what an alert is about: a group, or a DLQ, a replay or the store in trouble.
type Subject struct {
	// Key is a group's id, and negative for anything else.
	Key int64
	triage.Group
	Streams []triage.Stream
	Facts   *triage.QueueFacts // of the origin, if they are known
	Trouble *Trouble
	// Changed is false if the subject is as it was at the webhook's last look.
	Changed bool
	Watch   Watch

	routed        bool // a route names the webhook, so it hears of letters in any state
	hasOthersOpen bool
	gates         []string // the routes whose thresholds apply
}

// Trouble is why a DLQ is not being drained, why a replay has paused itself, or how far the
// store is over its budget. Without a problem, that is over.
type Trouble struct {
	Store   bool
	Replay  int64
	DLQ     string
	Held    bool
	Problem string
}

func (t *Trouble) event() Event {
	switch {
	case t.Store:
		return Size
	case t.Replay != 0:
		return Replay
	}
	return DLQ
}

// count sums the letters that a webhook is to hear of.
func (s *Subject) count(webhook string, rules *triage.Rules) (c Counts) {
	if s.Trouble != nil {
		c = s.Watch.Seen
		if c.Open = 0; s.Trouble.Problem != "" && slices.Contains(rules.Notify, webhook) {
			c.Open = 1
		}
		// A hold counts as news also in the middle of other trouble.
		if c.Open > s.Watch.Seen.Open && !s.Watch.inEpisode() || c.Open > 0 && s.Trouble.Held && c.GaveUp == 0 {
			c.Letters, c.Ungated = c.Letters+1, c.Ungated+1
		}
		if c.GaveUp = 0; s.Trouble.Held {
			c.GaveUp = c.Open
		}
		return c
	}
	owners := rules.OwnerWebhooks(s.Owner)
	s.routed, s.hasOthersOpen, s.gates = false, false, nil
	for _, stream := range s.Streams {
		route := rules.Route(stream.Route)
		isGone := route == nil && stream.Route != ""
		if route == nil {
			route = &triage.Route{}
		}
		letters := stream.Opened
		switch {
		case slices.Contains(route.Webhooks, webhook):
			letters, s.routed = stream.Letters, true
			c.Scheduled += stream.Scheduled
		case slices.Contains(owners, webhook):
		case len(owners)+len(route.Webhooks) == 0 && slices.Contains(rules.Notify, webhook):
		case isGone && s.Watch.inEpisode(): // renaming a route clears nothing
			c.Open += stream.Open
			continue
		default:
			s.hasOthersOpen = s.hasOthersOpen || stream.Open > 0
			continue
		}
		c.Letters, c.Open, c.GaveUp = c.Letters+letters, c.Open+stream.Open, c.GaveUp+stream.GaveUp
		c.Looping += min(stream.Looping, letters)
		if route.Threshold == nil {
			c.Ungated += letters
		} else {
			s.gates = append(s.gates, route.Name)
		}
	}
	return c
}

// Silence holds back the alerts about what its selector describes.
type Silence struct {
	ID        int64           `json:"id"`
	Selector  triage.Selector `json:"selector"`
	Note      string          `json:"note"`
	CreatedBy string          `json:"created_by"`
	CreatedAt time.Time       `json:"created_at"`
	ExpiresAt time.Time       `json:"expires_at"`
}

func (s *Silence) covers(subject *Subject) bool {
	if subject.Trouble != nil {
		// Only a selector of whole DLQs describes a DLQ.
		return s.Selector.HasOnly("source", "dlq") && s.Selector.MatchesStream(&subject.Group, subject.Trouble.DLQ, "")
	}
	return !slices.ContainsFunc(subject.Streams, func(stream triage.Stream) bool {
		isPast := stream.Open+stream.Scheduled <= 0 && stream.LastSeen.Before(subject.Watch.LullAt)
		return !isPast && !s.Selector.MatchesStream(&subject.Group, stream.DLQ, stream.Route)
	}) && slices.ContainsFunc(subject.Streams, func(stream triage.Stream) bool {
		return s.Selector.MatchesStream(&subject.Group, stream.DLQ, stream.Route)
	})
}
