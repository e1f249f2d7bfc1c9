// Package alert decides what a webhook is told about groups, and when, and puts it into words.
//
// Nothing is queued. For each webhook and group a Watch remembers what was last
// told, and an alert is the difference between that and the present. So an outage
// of the receiver leaves one alert to send, not a backlog.
package alert

import (
	"slices"
	"time"

	"coroner/triage"
)

// Event is a cause for an alert.
type Event string

// The events, in the order in which one leads an alert.
const (
	DLQ      Event = "dlq"
	Database Event = "database"
	Replay   Event = "replay"
	Size     Event = "size"
	New      Event = "new"
	Returned Event = "returned"
	Spike    Event = "spike"
	Shift    Event = "shift"
	Looping  Event = "looping"
	GaveUp   Event = "gave_up"
	Summary  Event = "summary"
	Reminder Event = "reminder"
	Quiet    Event = "quiet"
	Cleared  Event = "cleared"
	// Test is sent only on request.
	Test Event = "test"
)

// Events lists those that a webhook can choose from.
var Events = []Event{DLQ, Database, Replay, Size, New, Returned, Spike, Shift, Looping, GaveUp, Summary, Reminder, Quiet, Cleared}

// Severity is as PagerDuty has it.
type Severity string

// Severities lists them, gravest first.
var Severities = []Severity{"critical", "error", "warning", "info"}

// Style is how a receiver keeps alerts.
type Style int

// The styles.
const (
	Messages  Style = iota // it shows each and forgets it
	Incidents              // it pages for each key, until that is resolved
	States                 // it holds what is firing, groups that itself, and needs it repeated
)

// Policy is what one webhook wants.
type Policy struct {
	Style          Style
	Events         []Event
	Severity       Severity
	GroupWait      time.Duration // from a change until it is told
	GroupInterval  time.Duration // between alerts about a group that goes on failing
	RepeatInterval time.Duration // between reminders of open letters
	QuietAfter     time.Duration // without a letter
	IncludeError   bool
	ConsoleURL     string // that alerts link to, if any
}

// DefaultPolicy has Alertmanager's timers.
var DefaultPolicy = Policy{
	Events: Events, Severity: "error", IncludeError: true,
	GroupWait: 30 * time.Second, GroupInterval: 5 * time.Minute, RepeatInterval: 4 * time.Hour, QuietAfter: 15 * time.Minute,
}

// RecentTime is how far back a shift is looked for: to the alert before, within limits.
func (p *Policy) RecentTime() time.Duration {
	return min(max(p.GroupInterval+time.Minute, triage.RecentMinutes*time.Minute), time.Hour)
}

// Wants reports whether the webhook has chosen an event.
func (p *Policy) Wants(event Event) bool { return slices.Contains(p.Events, event) }
