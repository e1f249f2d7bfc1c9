package alert

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"coroner/triage"
)

const (
	// More alerts than this that are due together make one digest.
	maxSeparate = 3
	// maxStates is how many alerts go in one post to a receiver of States.
	maxStates = 500
	// RefusalRest is how long an alert that was refused waits, unless the settings are read again.
	RefusalRest = time.Hour
)

// Board holds the active watches of one webhook. It is not safe for concurrent use.
type Board struct {
	Webhook  string
	Policy   Policy
	Rules    *triage.Rules
	LoadedAt time.Time // when the settings were read

	now      time.Time
	silences []Silence
	subjects map[int64]*Subject
	dirty    map[int64]*Subject
}

// Changes is what the store has for a board.
type Changes struct {
	Now      time.Time
	Version  int64      // to ask for later changes with
	Subjects []*Subject // each with its stored watch
	Silences []Silence
	// Taken counts, for each route with a threshold, the most letters that it has had within
	// that threshold's time, at any moment since the webhook last looked.
	Taken map[string]int64
}

// Observe brings the board up to date.
func (b *Board) Observe(c Changes) {
	if b.subjects == nil {
		b.subjects, b.dirty = map[int64]*Subject{}, map[int64]*Subject{}
	}
	b.now, b.silences = c.Now, c.Silences
	for _, s := range c.Subjects {
		if known := b.subjects[s.Key]; known != nil {
			s.Watch = known.Watch
		}
		w, before := &s.Watch, s.Watch
		w.observe(s.count(b.Webhook, b.Rules), c.Now)
		if !s.Changed && !before.IsActive() && w.Seen.isEmpty() && w.IsActive() {
			// Closed letters from before the webhook was set to hear of them.
			w.Phase, w.Told, w.Passed, w.LullAt = Over, w.Seen, false, c.Now
		}
		b.keep(s, before)
	}
	for _, s := range b.subjects {
		if before := s.Watch; !before.Passed && before.Seen.exceeds(before.Told) && b.passesGate(s, c.Taken) {
			s.Watch.Passed = true
			b.keep(s, before)
		}
	}
}

func (b *Board) passesGate(s *Subject, taken map[string]int64) bool {
	return len(s.gates) == 0 || slices.ContainsFunc(s.gates, func(name string) bool {
		threshold := b.Rules.Route(name).Threshold
		return taken[name] >= threshold.Letters && b.now.Sub(s.Watch.ActiveAt) <= threshold.Within
	})
}

func (b *Board) keep(s *Subject, before Watch) {
	if s.Watch != before || b.dirty[s.Key] != nil {
		b.dirty[s.Key] = s
	}
	if b.subjects[s.Key] = s; !s.Watch.IsActive() {
		delete(b.subjects, s.Key)
	}
}

// TakeChanged returns the subjects whose watches must be stored.
func (b *Board) TakeChanged() []*Subject {
	changed := slices.Collect(maps.Values(b.dirty))
	clear(b.dirty)
	return changed
}

// next is the watch's next step, put off by a silence or a refusal.
func (b *Board) next(s *Subject) step {
	next := s.Watch.next(&b.Policy)
	holdUntil := func(t time.Time) {
		if !next.at.IsZero() && t.After(b.now) {
			next.at, next.early = later(next.at, t), 0
		}
	}
	if s.Watch.RefusedAt.After(b.LoadedAt) {
		holdUntil(s.Watch.RefusedAt.Add(RefusalRest))
	}
	// A silence does not keep an incident open.
	if until := b.silencedUntil(s); until.IsZero() || s.Watch.Incident == "" || !s.Watch.Seen.isEmpty() {
		holdUntil(until)
	} else if next.event != Cleared {
		next = step{event: Cleared, at: later(s.Watch.EmptyAt, s.Watch.ActiveAt).Add(b.Policy.GroupWait)}
	}
	return next
}

func (b *Board) silencedUntil(s *Subject) (until time.Time) {
	for i := range b.silences {
		if b.silences[i].covers(s) {
			until = later(until, b.silences[i].ExpiresAt)
		}
	}
	return until
}

// NextDue returns when something will be due if nothing changes, or zero, and how many subjects have news.
func (b *Board) NextDue() (at time.Time, pending int) {
	for _, s := range b.subjects {
		next := b.next(s)
		if !next.at.IsZero() && (at.IsZero() || next.at.Before(at)) {
			at = next.at
		}
		if next.event == Summary {
			pending++
		}
	}
	return at, pending
}

// Due returns the subjects that are due, with those that nearly are.
func (b *Board) Due() (due []*Subject) {
	anyDue := false
	for _, s := range b.subjects {
		if next := b.next(s); !next.at.IsZero() && !next.at.Add(-next.early).After(b.now) {
			due, anyDue = append(due, s), anyDue || !next.at.After(b.now)
		}
	}
	if !anyDue {
		return nil
	}
	slices.SortFunc(due, func(a, b *Subject) int { return cmp.Compare(a.Key, b.Key) })
	return due
}

// Post is alerts that go in one request.
type Post struct {
	Alerts   []*Alert
	Severity Severity
	Incident string // set for a receiver of Incidents
	URL      string // in the console, if that has a public address

	moves []move
}

// move is a step of one watch. Without an alert, it needs no telling.
type move struct {
	subject *Subject
	after   Watch
	alert   *Alert
	early   bool
}

// Plan returns the posts for subjects from Due, given the trends of their groups.
// Store the changed watches before sending any, so that incidents keep their keys.
func (b *Board) Plan(due []*Subject, trends map[int64]*triage.Trend) []*Post {
	var moves []move
	for _, s := range due {
		moves = append(moves, b.move(s, cmp.Or(trends[s.Key], &triage.Trend{Now: b.now})))
	}
	if !slices.ContainsFunc(moves, func(m move) bool { return m.alert != nil && !m.early }) {
		moves = slices.DeleteFunc(moves, func(m move) bool { return m.early })
	}
	moves = slices.DeleteFunc(moves, func(m move) bool {
		if m.alert == nil {
			b.advance(m)
		}
		return m.alert == nil
	})
	slices.SortStableFunc(moves, func(a, b move) int { return a.alert.compare(b.alert) })

	var parts [][]move
	switch {
	case len(moves) == 0:
	case b.Policy.Style == Incidents:
		parts = b.byIncident(moves)
	case b.Policy.Style == States:
		b.openIncidents(moves)
		parts = slices.Collect(slices.Chunk(moves, maxStates))
	case len(moves) <= maxSeparate:
		parts = slices.Collect(slices.Chunk(moves, 1))
	default:
		parts = [][]move{moves}
	}
	posts := make([]*Post, len(parts))
	for i, part := range parts {
		posts[i] = &Post{Severity: b.Policy.Severity, Incident: part[0].subject.Watch.Incident, URL: part[0].alert.URL, moves: part}
		if len(part) > 1 && posts[i].URL != "" {
			posts[i].URL = b.Policy.ConsoleURL + "/"
		}
		for _, m := range part {
			posts[i].Alerts = append(posts[i].Alerts, m.alert)
		}
	}
	return posts
}

func (b *Board) move(s *Subject, trend *triage.Trend) move {
	next := b.next(s)
	events, after := s.Watch.take(next, s, trend, b.now)
	// A webhook that takes no summaries is still reminded of a failure that goes on.
	if slices.Contains(events, Summary) && !b.Policy.Wants(Summary) && after.Seen.Open > 0 && b.now.Sub(after.HeardAt) >= b.Policy.RepeatInterval {
		events = append(events, Reminder)
	}
	isOpen := s.Watch.Incident != ""
	events = slices.DeleteFunc(events, func(event Event) bool {
		switch {
		case event == Cleared && b.Policy.Style != Messages:
			return !isOpen
		case event == Quiet && b.Policy.Style != Messages && !isOpen:
			return true
		}
		return !b.Policy.Wants(event) && (b.Policy.Style != States || !isOpen)
	})
	m := move{subject: s, after: after, early: next.at.After(b.now)}
	if len(events) > 0 {
		m.after.HeardAt = b.now
		m.alert = newAlert(events, s, &after, trend, &b.Policy)
	}
	return m
}

// openIncidents gives a key to each alert that needs one. Many share one.
func (b *Board) openIncidents(moves []move) {
	var fresh []*move
	for i := range moves {
		if moves[i].subject.Watch.Incident == "" {
			fresh = append(fresh, &moves[i])
		}
	}
	for _, m := range fresh {
		first := m
		if len(fresh) > maxSeparate {
			first = fresh[0]
		}
		before := m.subject.Watch
		m.after.Incident = fmt.Sprintf("coroner-%d-%d", first.subject.Key, b.now.UnixMilli())
		m.subject.Watch.Incident = m.after.Incident
		b.keep(m.subject, before)
	}
}

// byIncident returns a part for each incident. One is resolved only with the last of its groups.
func (b *Board) byIncident(moves []move) (parts [][]move) {
	b.openIncidents(moves)
	remaining := map[string]int{}
	for _, s := range b.subjects {
		remaining[s.Watch.Incident]++
	}
	for _, m := range moves {
		if m.alert.IsResolved() {
			remaining[m.subject.Watch.Incident]--
		}
	}
	index := map[string]int{}
	for _, m := range moves {
		incident := m.subject.Watch.Incident
		if m.alert.IsResolved() && remaining[incident] > 0 {
			b.advance(m)
			continue
		}
		if _, seen := index[incident]; !seen {
			index[incident], parts = len(parts), append(parts, nil)
		}
		parts[index[incident]] = append(parts[index[incident]], m)
	}
	return parts
}

func (b *Board) advance(m move) {
	before := m.subject.Watch
	m.subject.Watch = m.after
	b.keep(m.subject, before)
}

// Delivered notes that a post from the last Plan has arrived.
func (b *Board) Delivered(post *Post) {
	for _, m := range post.moves {
		b.advance(m)
	}
}

// Refused notes that the receiver will not take a post. Its alerts stay untold.
func (b *Board) Refused(post *Post) {
	for _, m := range post.moves {
		m.after = m.subject.Watch
		m.after.RefusedAt = later(b.now, b.LoadedAt.Add(time.Millisecond))
		b.advance(m)
	}
}
