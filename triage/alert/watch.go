package alert

import (
	"time"

	"coroner/triage"
)

// Counts is what a webhook may know of a subject. Only Open and Scheduled ever fall.
type Counts struct {
	Letters   int64 `json:"letters,omitzero"`
	Ungated   int64 `json:"ungated,omitzero"` // of Letters, those whose route has no threshold
	Looping   int64 `json:"looping,omitzero"`
	GaveUp    int64 `json:"gave_up,omitzero"`
	Open      int64 `json:"open,omitzero"`
	Scheduled int64 `json:"scheduled,omitzero"`
}

func (c Counts) exceeds(earlier Counts) bool {
	return c.Letters > earlier.Letters || c.Looping > earlier.Looping || c.GaveUp > earlier.GaveUp
}

func (c Counts) isEmpty() bool { return c.Open+c.Scheduled <= 0 }

// Phase is what a webhook last heard of a subject.
type Phase string

// The phases. An episode lasts from Firing until Over.
const (
	Unheard Phase = ""
	Firing  Phase = "firing"
	Resting Phase = "quiet"
	Over    Phase = "cleared"
)

// Watch is what one webhook has been told of one subject. It is stored as JSON.
type Watch struct {
	Phase Phase  `json:"phase,omitzero"`
	Seen  Counts `json:"seen"`
	Told  Counts `json:"told"`
	Base  int64  `json:"base,omitzero"` // the letters from before it last started firing

	NewsAt     time.Time `json:"news_at,omitzero"`   // when Seen first exceeded Told
	ActiveAt   time.Time `json:"active_at,omitzero"` // when it last grew
	EmptyAt    time.Time `json:"empty_at,omitzero"`  // when it last came to have nothing open
	ToldAt     time.Time `json:"told_at,omitzero"`
	HeardAt    time.Time `json:"heard_at,omitzero"`     // like ToldAt, but not for events that the webhook does not want
	NewsToldAt time.Time `json:"news_told_at,omitzero"` // like ToldAt, but not for reminders
	LullAt     time.Time `json:"lull_at,omitzero"`      // when it was last told to be quiet or cleared
	RefusedAt  time.Time `json:"refused_at,omitzero"`

	Passed   bool   `json:"passed,omitzero"` // the news is above any threshold
	Spiking  bool   `json:"spiking,omitzero"`
	Shifted  bool   `json:"shifted,omitzero"`
	Incident string `json:"incident,omitzero"` // its key at a receiver that must be told to resolve it
}

// IsActive reports whether the watch can come to have something to tell without a further letter in its group.
func (w *Watch) IsActive() bool { return w.inEpisode() || w.Seen.exceeds(w.Told) }

func (w *Watch) inEpisode() bool { return w.Phase == Firing || w.Phase == Resting }

func (w *Watch) observe(c Counts, now time.Time) {
	if c.exceeds(w.Seen) {
		if !w.Seen.exceeds(w.Told) || !w.Passed {
			w.NewsAt = now
		}
		w.ActiveAt = now
	}
	if c.isEmpty() && !w.Seen.isEmpty() {
		w.EmptyAt = now
	}
	w.Passed = w.Passed || c.Ungated > w.Seen.Ungated || c.GaveUp > w.Seen.GaveUp && (c.Ungated > 0 || w.inEpisode())
	// The counts fall when a reload takes some of the letters from this webhook.
	w.Told.Letters, w.Told.Looping, w.Told.GaveUp = min(w.Told.Letters, c.Letters), min(w.Told.Looping, c.Looping), min(w.Told.GaveUp, c.GaveUp)
	w.Seen, w.Base = c, min(w.Base, c.Letters)
}

// step is a reason for a watch to be due.
type step struct {
	event Event     // Summary stands for any news
	at    time.Time // zero if nothing will be due
	early time.Duration
}

// next also says how early the step may be taken to share a post with another.
func (w *Watch) next(p *Policy) step {
	spaced := w.ToldAt.Add(p.GroupInterval)
	switch news := w.Passed && w.Seen.exceeds(w.Told); {
	case news && w.Phase != Firing:
		return step{Summary, w.NewsAt.Add(p.GroupWait), p.GroupWait}
	case news:
		return step{Summary, later(spaced, w.NewsAt.Add(p.GroupWait)), p.GroupInterval / 2}
	case !w.inEpisode():
		return step{}
	case w.Seen.isEmpty() && w.Told.Open > 0:
		return step{Cleared, later(spaced, w.EmptyAt.Add(p.GroupWait)), p.GroupWait / 2}
	}
	quiet := step{Quiet, later(w.NewsToldAt.Add(p.GroupInterval), w.ActiveAt.Add(p.QuietAfter)), p.QuietAfter / 4}
	reminder := step{Reminder, w.ToldAt.Add(p.RepeatInterval), p.RepeatInterval / 4}
	switch {
	case w.Seen.isEmpty(): // its letters are handled as they come, so it is over only once they stop
		quiet.event = Cleared
		return quiet
	case w.Phase == Firing && (quiet.at.Before(reminder.at) || w.Seen.Open <= 0):
		return quiet
	case w.Seen.Open > 0:
		return reminder
	}
	return step{}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// take returns the events of a step, and the watch as it is once they are told.
func (w Watch) take(s step, subject *Subject, trend *triage.Trend, now time.Time) ([]Event, Watch) {
	events := []Event{s.event}
	if s.event == Summary && !w.inEpisode() && w.Seen.isEmpty() && !subject.routed {
		// It was dealt with before anyone heard, though a post that seemed to fail may have arrived.
		if w.Incident == "" {
			w.Told, w.Passed = w.Seen, false
			return nil, w
		}
		events[0] = Cleared
	}
	switch events[0] {
	case Summary:
		events, w.NewsToldAt = w.tellNews(subject, trend), now
	case Quiet:
		w.Phase, w.Passed, w.LullAt = Resting, false, now
	case Cleared:
		w.Phase, w.Passed, w.LullAt, w.Incident = Over, false, now, ""
	}
	if subject.Trouble != nil && events[0] != Cleared {
		if s.event == Quiet {
			return nil, w
		}
		events = []Event{subject.Trouble.event()}
	}
	w.Told, w.ToldAt, w.RefusedAt = w.Seen, now, time.Time{}
	return events, w
}

// spikesFrom is since when a spike is news. One from before an episode is not.
func (w *Watch) spikesFrom(starts bool, now time.Time) time.Time {
	if starts {
		return now
	}
	return w.ToldAt
}

func (w *Watch) tellNews(subject *Subject, trend *triage.Trend) (events []Event) {
	add := func(event Event, happened bool) {
		if happened {
			events = append(events, event)
		}
	}
	starts := w.Phase != Firing && w.Seen.Letters > w.Told.Letters || !w.inEpisode()
	if starts {
		add(New, w.Phase == Unheard)
		add(Returned, w.Phase != Unheard)
		w.Phase, w.Base, w.Spiking, w.Shifted, w.HeardAt = Firing, w.Told.Letters, false, false, trend.Now
	}
	peak, _ := trend.Spike(w.spikesFrom(starts, trend.Now))
	spiking, shifted := peak > 0, trend.Mix.ShiftTo(subject.Reason) != ""
	add(Spike, spiking && !w.Spiking)
	add(Shift, shifted && !w.Shifted)
	w.Spiking, w.Shifted = spiking, shifted
	add(Looping, w.Seen.Looping > w.Told.Looping)
	add(GaveUp, w.Seen.GaveUp > w.Told.GaveUp)
	add(Summary, !starts)
	return events
}
