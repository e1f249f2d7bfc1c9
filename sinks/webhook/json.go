package webhook

import (
	"fmt"
	"time"

	"coroner/archive"
	"coroner/triage/alert"
)

// envelope is as the Standard Webhooks specification has it.
type envelope[T any] struct {
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      T         `json:"data"`
}

// maxJSONAlerts keeps a digest to about the 20 kB that the specification suggests.
const maxJSONAlerts = 25

func renderJSON(_ *Hook, p *alert.Post, now time.Time) ([]byte, error) {
	type data struct {
		Severity alert.Severity `json:"severity"`
		Title    string         `json:"title"`
		Text     string         `json:"text"`
		URL      string         `json:"url,omitzero"`
		Alerts   []alert.Alert  `json:"alerts"`
		Omitted  int            `json:"omitted,omitzero"`
	}
	kind := string(p.Alerts[0].Events[0])
	if len(p.Alerts) > 1 {
		kind = "digest"
	}
	n := p.Notice()
	d := data{Severity: p.Severity, Title: n.Title, Text: n.Text(3000), URL: p.URL, Omitted: max(len(p.Alerts)-maxJSONAlerts, 0)}
	for _, a := range p.Alerts[:len(p.Alerts)-d.Omitted] {
		d.Alerts = append(d.Alerts, *a)
	}
	return encode(envelope[data]{"alert." + kind, now.UTC(), d})
}

// renderLetter returns an id that no other letter has, in this database or another, and the payload.
func renderLetter(l *archive.Letter, kind string) (id string, payload []byte, err error) {
	payload, err = encode(envelope[*archive.Letter]{kind, l.ReceivedAt.UTC(), l})
	return fmt.Sprintf("letter_%d_%x", l.ID, l.ReceivedAt.UnixMicro()), payload, err
}
