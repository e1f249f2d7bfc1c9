package webhook

import (
	"strconv"
	"time"

	"coroner/triage/alert"
)

// AlertmanagerPath is where its API takes alerts.
const AlertmanagerPath = "/api/v2/alerts"

// AlertmanagerRepeat is the default between repeats, which restore alerts to an Alertmanager that has restarted.
const AlertmanagerRepeat = time.Minute

// firingFor is long enough that only Coroner resolves an alert, even across an outage of its own.
const firingFor = 3 * 24 * time.Hour

func renderAlertmanager(h *Hook, p *alert.Post, now time.Time) ([]byte, error) {
	type labels struct {
		Name        string         `json:"alertname"`
		Severity    alert.Severity `json:"severity"`
		Source      string         `json:"source,omitzero"`
		DLQ         string         `json:"dlq,omitzero"`
		Replica     string         `json:"replica,omitzero"`
		Replay      string         `json:"replay,omitzero"`
		Group       string         `json:"group,omitzero"`
		Owner       string         `json:"owner,omitzero"`
		Origin      string         `json:"origin,omitzero"`
		Reason      string         `json:"reason,omitzero"`
		MessageType string         `json:"message_type,omitzero"`
	}
	type annotations struct {
		Summary     string `json:"summary"`
		Description string `json:"description"`
	}
	type state struct {
		Labels      labels      `json:"labels"`
		Annotations annotations `json:"annotations"`
		StartsAt    time.Time   `json:"startsAt"`
		EndsAt      time.Time   `json:"endsAt"`
		URL         string      `json:"generatorURL,omitzero"`
	}
	name := func(text string) string { return alert.Inert(text, 255) }
	states := make([]state, len(p.Alerts))
	for i, a := range p.Alerts {
		n := a.Notice()
		s := &states[i]
		*s = state{
			labels{Name: "CoronerDLQNotDrained", Severity: p.Severity, Source: name(a.Source), DLQ: name(a.DLQ), Replica: name(a.Replica)},
			annotations{n.Title, n.Text(3000)}, now, now.Add(firingFor + h.RepeatInterval), a.URL,
		}
		switch l := &s.Labels; {
		case a.Deaths != nil:
			l.Name, l.Group, l.Owner = "DeadLetters", strconv.FormatInt(a.GroupID, 10), name(a.Owner)
			l.Origin, l.Reason, l.MessageType = name(a.Origin), string(a.Reason), name(a.MessageType)
		case a.Replica != "":
			l.Name = "CoronerDatabaseDown"
		case a.Store:
			l.Name = "CoronerStoreOverBudget"
		case a.ReplayID != 0:
			l.Name, l.Replay = "CoronerReplayPaused", strconv.FormatInt(a.ReplayID, 10)
		}
		// Alertmanager joins this to the alert that it has only if their times overlap.
		if a.IsResolved() {
			s.StartsAt, s.EndsAt = now.Add(-time.Millisecond), now
		}
	}
	return encode(states)
}
