package webhook

import (
	"time"

	"coroner/triage/alert"
)

// PagerDutyURL is where its events go, outside the EU.
const PagerDutyURL = "https://events.pagerduty.com/v2/enqueue"

func renderPagerDuty(h *Hook, p *alert.Post, _ time.Time) ([]byte, error) {
	type details struct {
		Details string `json:"details"`
	}
	type payload struct {
		Summary  string         `json:"summary"`
		Source   string         `json:"source"`
		Severity alert.Severity `json:"severity"`
		Class    alert.Event    `json:"class"`
		Details  details        `json:"custom_details"`
	}
	type link struct {
		Href string `json:"href"`
		Text string `json:"text"`
	}
	event := struct {
		RoutingKey string   `json:"routing_key"`
		Action     string   `json:"event_action"`
		DedupKey   string   `json:"dedup_key"`
		Payload    *payload `json:"payload,omitzero"`
		Links      []link   `json:"links,omitzero"`
	}{RoutingKey: h.RoutingKey, Action: "resolve", DedupKey: p.Incident}
	if n := p.Notice(); !p.IsResolved() {
		event.Action, event.Payload = "trigger", &payload{n.Title, "coroner", p.Severity, p.Alerts[0].Events[0], details{n.Text(8000)}}
		if p.URL != "" {
			event.Links = []link{{p.URL, linkText}}
		}
	}
	return encode(event)
}
