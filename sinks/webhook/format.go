package webhook

import (
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"coroner/triage/alert"
)

// Format is one kind of receiver.
type Format struct {
	Name   string
	Style  alert.Style
	hosts  []string // the endings of host names that give it away
	render func(h *Hook, p *alert.Post, now time.Time) ([]byte, error)
	query  string // that its URL needs
}

// The formats that have settings of their own.
var (
	JSON         = &Format{Name: "json", render: renderJSON}
	PagerDuty    = &Format{Name: "pagerduty", Style: alert.Incidents, hosts: []string{"pagerduty.com"}, render: renderPagerDuty}
	Alertmanager = &Format{Name: "alertmanager", Style: alert.States, render: renderAlertmanager}
)

// Formats lists every format.
var Formats = []*Format{
	{Name: "slack", hosts: []string{"hooks.slack.com", "hooks.slack-gov.com"}, render: renderSlack},
	{Name: "discord", hosts: []string{"discord.com", "discordapp.com"}, render: renderDiscord, query: "wait=true"},
	{Name: "teams", hosts: []string{"logic.azure.com", "api.powerplatform.com", "webhook.office.com"}, render: renderTeams},
	{Name: "mattermost", render: renderMattermost},
	{Name: "google_chat", hosts: []string{"chat.googleapis.com"}, render: renderGoogleChat},
	PagerDuty, Alertmanager, JSON,
}

// FormatOf returns the format of a hosted service's URL, and otherwise JSON.
func FormatOf(u *url.URL) *Format {
	for _, f := range Formats {
		if slices.ContainsFunc(f.hosts, func(host string) bool { return strings.HasSuffix("."+strings.ToLower(u.Hostname()), "."+host) }) {
			return f
		}
	}
	return JSON
}

var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

func encode[T any](payload T) ([]byte, error) { return json.Marshal(payload, lenient) }
