// Package webhook tells receivers about groups, and sends each letter to those that want them.
//
// A URL is a secret, path and query alike. So no error here wraps one from the
// HTTP client, and none quotes more of a reply than a bare word.
package webhook

import (
	"net/http"
	"net/url"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"coroner/triage"
	"coroner/triage/alert"
)

// Hook is one webhook's settings.
type Hook struct {
	Name   string
	Format *Format
	alert.Policy
	Timeout time.Duration // for one request

	EachLetter  bool
	IncludeBody bool
	Concurrency int

	*Secrets // behind a pointer, so that printing a Hook does not show them
}

// Secrets is the part of a hook that must not be logged or stored.
type Secrets struct {
	URL        *url.URL
	Headers    http.Header
	Signers    []*standardwebhooks.Webhook
	RoutingKey string
}

// Defaults for a hook.
const (
	DefaultTimeout     = 15 * time.Second
	DefaultConcurrency = 8
)

// Lane returns the lane of the hook's work.
func (h *Hook) Lane() triage.Lane {
	if h.EachLetter {
		return triage.Lane{Kind: triage.FeedLane, Name: h.Name}
	}
	return triage.Lane{Kind: triage.AlertLane, Name: h.Name}
}
