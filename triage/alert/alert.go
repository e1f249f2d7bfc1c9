package alert

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"coroner/triage"
)

// Alert is what there is to say about one subject. Its JSON form is public.
type Alert struct {
	Events []Event `json:"events"` // the first leads
	Source string  `json:"source,omitzero"`

	*Deaths

	DLQ      string `json:"dlq,omitzero"`
	Held     bool   `json:"held,omitzero"`
	ReplayID int64  `json:"replay_id,omitzero"`
	Store    bool   `json:"store,omitzero"`   // it is about the size budget
	Replica  string `json:"replica,omitzero"` // that cannot use the database
	Problem  string `json:"problem,omitzero"`

	Advice  string `json:"advice,omitzero"`
	Command string `json:"command,omitzero"`
	URL     string `json:"url,omitzero"` // of its page in the console

	toldAt time.Time // when its subject was last told of
}

// Deaths is the part of an alert that is about a group.
type Deaths struct {
	GroupID     int64         `json:"group_id"`
	Owner       string        `json:"owner,omitzero"`
	Origin      string        `json:"origin,omitzero"`
	Reason      triage.Reason `json:"reason"`
	MessageType string        `json:"message_type,omitzero"`
	Error       string        `json:"error,omitzero"` // masked
	Overflow    bool          `json:"overflow,omitzero"`
	// Reassigned says that it is cleared for this webhook, and has open letters that are not this one's to hear of.
	Reassigned bool `json:"reassigned,omitzero"`

	Letters    int64 `json:"letters"`     // since it was new, or returned
	NewLetters int64 `json:"new_letters"` // since the last alert
	Open       int64 `json:"open"`
	Looping    int64 `json:"looping,omitzero"` // since the last alert
	GaveUp     int64 `json:"gave_up,omitzero"` // since the last alert

	Live           bool          `json:"live"`
	PerMinute      float64       `json:"per_minute"`
	Peak           float64       `json:"peak_per_minute,omitzero"`
	Baseline       float64       `json:"baseline_per_minute,omitzero"`
	PreviousReason triage.Reason `json:"previous_reason,omitzero"`
	Since          time.Time     `json:"since,omitzero"` // the first and last deaths, to the minute
	Last           time.Time     `json:"last,omitzero"`

	OriginFacts *triage.QueueFacts `json:"origin_facts,omitzero"`
}

func newAlert(events []Event, s *Subject, after *Watch, trend *triage.Trend, p *Policy) *Alert {
	a := &Alert{Events: events, Source: s.Source, toldAt: s.Watch.ToldAt}
	if p.ConsoleURL != "" {
		a.URL = p.ConsoleURL + s.page()
	}
	if t := s.Trouble; t != nil {
		if a.Store, a.ReplayID, a.DLQ, a.Held, a.Problem = t.Store, t.Replay, t.DLQ, t.Held, t.Problem; !a.IsResolved() {
			a.Advice, a.Command = troubleAdvice(s.Source, t)
		}
		return a
	}
	seen, told := s.Watch.Seen, s.Watch.Told
	a.Deaths = &Deaths{
		GroupID: s.ID, Owner: s.Owner, Origin: s.Origin, Reason: s.Reason, MessageType: s.MessageType, Overflow: s.Overflow,
		Letters: seen.Letters - after.Base, NewLetters: seen.Letters - told.Letters, Open: seen.Open,
		Looping: seen.Looping - told.Looping, GaveUp: seen.GaveUp - told.GaveUp,
		Live: trend.Live(), PerMinute: round(trend.PerMinute()), Since: trend.First.UTC(), Last: trend.Last.UTC(),
	}
	if p.IncludeError {
		a.Error = s.Error
	}
	if peak, baseline := trend.Spike(s.Watch.spikesFrom(a.Has(New) || a.Has(Returned), trend.Now)); a.Has(Spike) {
		a.Peak, a.Baseline = round(peak), round(baseline)
	}
	a.Reassigned = a.IsResolved() && s.hasOthersOpen
	if a.Has(Shift) {
		a.PreviousReason = trend.Mix.ShiftTo(s.Reason)
	}
	if !a.IsResolved() {
		a.Advice, a.Command = triage.Advice(s.Reason, a.Looping > 0), fmt.Sprintf("coroner list --group %d", s.ID)
		a.OriginFacts = s.Facts
	}
	return a
}

// page is the subject's path in the console.
func (s *Subject) page() string {
	switch {
	case s.Trouble == nil:
		return fmt.Sprint("/groups/", s.ID)
	case s.Trouble.Replay != 0:
		return fmt.Sprint("/replays/", s.Trouble.Replay)
	}
	return "/"
}

func round(rate float64) float64 { return math.Round(rate*10) / 10 }

func troubleAdvice(source string, t *Trouble) (advice, command string) {
	if t.Store {
		return "Letters are still stored. Shorten the retention or purge, and the space is used again; only VACUUM FULL gives it back to the disk.", "coroner status"
	}
	if t.Replay != 0 {
		return "The letters that were not sent are still open. Resume the replay once that is mended, or cancel it.", "coroner replays"
	}
	if !t.Held {
		return "Dead letters are piling up on the broker. Coroner keeps trying.", "coroner status"
	}
	advice = "Dead letters are piling up on the broker, and will until you resume the DLQ."
	// Chat changes some characters of an odd name, and the command would no longer name the queue.
	if command = triage.ResumeCommand(triage.DLQ{Source: source, Queue: t.DLQ}); strings.ContainsAny(command, "'@:") {
		command = "coroner status"
	}
	return advice, command
}

// Has reports whether the alert is for an event.
func (a *Alert) Has(event Event) bool { return slices.Contains(a.Events, event) }

// IsResolved reports whether the subject needs nobody any more.
func (a *Alert) IsResolved() bool { return a.Has(Cleared) }

// compare puts first what matters most.
func (a *Alert) compare(b *Alert) int {
	order := cmp.Compare(slices.Index(Events, a.Events[0]), slices.Index(Events, b.Events[0]))
	if order != 0 || a.Deaths == nil || b.Deaths == nil {
		return order
	}
	return cmp.Compare(b.Letters, a.Letters)
}

// IsResolved reports whether every alert is.
func (p *Post) IsResolved() bool {
	return !slices.ContainsFunc(p.Alerts, func(a *Alert) bool { return !a.IsResolved() })
}

// ID is the same when a post is planned again with the same news, and otherwise differs.
func (p *Post) ID() string {
	hash := sha256.New()
	for _, a := range p.Alerts {
		fmt.Fprintln(hash, a.Events, a.Source, a.DLQ, a.ReplayID, a.Replica, a.toldAt.UnixMicro())
		if a.Deaths != nil {
			fmt.Fprintln(hash, a.GroupID, a.Letters, a.Open, a.Since.Unix())
		}
	}
	return fmt.Sprintf("alert_%x", hash.Sum(nil)[:16])
}

// DatabasePost says that a replica has been unable to use the database since then, or with no problem that it can again.
func DatabasePost(replica string, since time.Time, problem string, p *Policy) *Post {
	a := &Alert{Events: []Event{Cleared}, Replica: replica, toldAt: since}
	if problem != "" {
		a.Events, a.Problem = []Event{Database}, problem
		a.Advice = "Nothing is lost: dead letters wait in their DLQs. No other alert is sent until the database is back."
	}
	return &Post{Alerts: []*Alert{a}, Severity: p.Severity, Incident: "coroner-database-" + triage.Clip(replica, 200)}
}

// SamplePost is an alert about a group that does not exist, or its resolution.
func SamplePost(now time.Time, resolved bool, p *Policy) *Post {
	minute := now.UTC().Truncate(time.Minute)
	a := &Alert{
		Events: []Event{Test}, Source: "sample", toldAt: now, Advice: triage.Advice(triage.Rejected, false), Command: "coroner groups", URL: p.ConsoleURL,
		Deaths: &Deaths{
			Origin: "sample.orders", Reason: triage.Rejected, MessageType: "OrderPlaced", Letters: 42, NewLetters: 42, Open: 42,
			Live: true, PerMinute: 14, Since: minute.Add(-3 * time.Minute), Last: minute,
		},
	}
	if p.IncludeError {
		a.Error = triage.Summarise("PaymentDeclined", "card of ann@example.com was declined for order 17")
	}
	if resolved {
		a.Events = append(a.Events, Cleared)
	}
	return &Post{Alerts: []*Alert{a}, Severity: p.Severity, Incident: fmt.Sprintf("coroner-test-%d", now.UnixMicro()), URL: p.ConsoleURL}
}
