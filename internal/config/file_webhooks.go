package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"golang.org/x/net/http/httpguts"

	"coroner/sinks/webhook"
	"coroner/triage"
	"coroner/triage/alert"
)

const (
	maxWebhooks    = 500
	maxConcurrency = 256
	// defaultWebhook is the name of the one in the environment.
	defaultWebhook = "default"
)

var (
	alertKeys = []string{"events", "severity", "group_wait", "group_interval", "repeat_interval", "quiet_after", "include_error"}
	feedKeys  = []string{"include_body", "concurrency"}
)

func newHook(name string) *webhook.Hook {
	return &webhook.Hook{
		Name: name, Policy: alert.DefaultPolicy, Timeout: webhook.DefaultTimeout, Concurrency: webhook.DefaultConcurrency,
		Secrets: &webhook.Secrets{Headers: http.Header{}},
	}
}

// readWebhooks appends those of the file to the one from the environment, if
// there is one. Without details, it reads only what routes depend on.
func readWebhooks(n node, hooks []*webhook.Hook, details bool) []*webhook.Hook {
	entries := n.entries("{oncall: {format: slack, url: ...}}")
	if len(entries) > maxWebhooks {
		n.refuse("has more than %d entries; let owners share some", maxWebhooks)
		return hooks
	}
	fromEnv := len(hooks) > 0
	for _, e := range entries {
		name, err := parseName(e.key)
		if err != nil {
			e.refuse("%s", err)
		} else if name == defaultWebhook && fromEnv {
			e.refuse("is also the name of the webhook made from CORONER_WEBHOOK_URL; choose another, or unset that variable")
		}
		hook := newHook(name)
		f := e.fields(slices.Concat([]string{"format", "url", "secret", "routing_key", "headers", "timeout", "each_letter"}, alertKeys, feedKeys)...)
		if scan(f.get("each_letter"), &hook.EachLetter, parseBool); details && (f.blank() || len(f.members) > 0) {
			readDestination(f, hook)
			readPolicy(f, hook)
		}
		hooks = append(hooks, hook)
	}
	return hooks
}

// secretText is scan for a value that no error may quote.
func secretText(n node, use func(string) error) {
	if text, ok := n.text(); ok {
		if err := use(text); err != nil {
			n.refuse("%s", err)
		}
	}
}

func readDestination(f fields, hook *webhook.Hook) {
	before := len(f.problems)
	scan(f.get("format"), &hook.Format, parseFormat)
	address := f.get("url")
	if hook.Format != webhook.PagerDuty {
		address = f.require("url", `"${WEBHOOK_URL}"`)
	}
	if !address.blank() {
		secretText(address, func(text string) error { return setURL(hook, text) })
	}
	if len(f.problems) > before {
		return
	}
	settle(hook)
	if strings.HasSuffix(hook.URL.Hostname(), ".webhook.office.com") {
		address.warn("is an Office 365 connector, which Microsoft has retired; use the URL of a Teams workflow")
	}
	for _, key := range []string{"secret", "routing_key"} {
		if key == "routing_key" && f.get(key).given() && hook.Format != webhook.PagerDuty {
			f.get(key).refuse("is only for the format pagerduty; remove it")
			continue
		}
		if f.get(key).given() && len(f.get(key).items()) == 0 {
			f.get(key).refuse("has no value; give it one, or remove it")
		}
		for _, item := range f.get(key).items() {
			secretText(item, func(text string) error { return addSecret(hook, text) })
		}
	}
	if hook.Format == webhook.PagerDuty && !f.get("secret").given() && !f.get("routing_key").given() {
		f.require("routing_key", `"${PAGERDUTY_KEY}"`)
	}
	for _, header := range f.get("headers").entries("{Authorization: \"Bearer ${TOKEN}\"}") {
		secretText(header.node, func(value string) error {
			if !httpguts.ValidHeaderFieldName(header.key) || !httpguts.ValidHeaderFieldValue(value) {
				return errors.New("is not an HTTP header; use a name without spaces, and a value on one line")
			}
			hook.Headers.Set(header.key, value)
			return nil
		})
	}
	scan(f.get("timeout"), &hook.Timeout, parsePositiveDuration)
	if hook.EachLetter && hook.Format != webhook.JSON {
		f.get("each_letter").refuse("is only for the format json, as it would flood %s; remove it", hook.Format.Name)
	}
}

func parseFormat(text string) (*webhook.Format, error) {
	var names []string
	for _, format := range webhook.Formats {
		if sameWord(text, format.Name) {
			return format, nil
		}
		names = append(names, format.Name)
	}
	return nil, errors.New("is not a format; " + suggest(text, names))
}

var wordSpelling = strings.NewReplacer("_", "", "-", "", " ", "")

func sameWord(a, b string) bool {
	return strings.EqualFold(wordSpelling.Replace(a), wordSpelling.Replace(b))
}

func oneOf[T ~string](what string, choices []T) func(string) (T, error) {
	return func(text string) (T, error) {
		var names []string
		for _, choice := range choices {
			if sameWord(text, string(choice)) {
				return choice, nil
			}
			names = append(names, string(choice))
		}
		return "", fmt.Errorf("is not %s; use one of %s", what, strings.Join(names, ", "))
	}
}

func setURL(hook *webhook.Hook, text string) (err error) {
	if hook.URL, err = url.Parse(text); err != nil || hook.URL.Hostname() == "" || strings.ContainsAny(text, " #") ||
		hook.URL.Scheme != "https" && hook.URL.Scheme != "http" {
		return errors.New("is not a webhook's URL; write it as https://host/path, with any space or # percent-encoded")
	}
	return nil
}

// settle fills in what follows from the format and the URL, of which one is known.
func settle(hook *webhook.Hook) {
	if hook.URL == nil {
		hook.URL, _ = url.Parse(webhook.PagerDutyURL)
	}
	hook.Format = cmp.Or(hook.Format, webhook.FormatOf(hook.URL))
	if hook.Style = hook.Format.Style; hook.Format == webhook.Alertmanager {
		hook.RepeatInterval = webhook.AlertmanagerRepeat
		if strings.Trim(hook.URL.Path, "/") == "" {
			hook.URL.Path = webhook.AlertmanagerPath
		}
	}
}

func addSecret(hook *webhook.Hook, text string) error {
	const shortest = 22 // 16 bytes in base64
	switch hook.Format {
	case webhook.PagerDuty:
		if hook.RoutingKey != "" {
			return errors.New("is a second key; give one")
		}
		hook.RoutingKey = text
	case webhook.JSON:
		signer, err := standardwebhooks.NewWebhook(text)
		if err != nil || len(strings.TrimPrefix(text, "whsec_")) < shortest {
			return errors.New(`is not whsec_ and a key in base64; make one with: echo "whsec_$(openssl rand -base64 32)"`)
		}
		hook.Signers = append(hook.Signers, signer)
	default:
		return fmt.Errorf("is only for the formats json and pagerduty, not %s; remove it", hook.Format.Name)
	}
	return nil
}

func readPolicy(f fields, hook *webhook.Hook) {
	unused, remedy := feedKeys, "is only for a webhook with each_letter: true; add that, or remove this"
	if hook.EachLetter {
		unused, remedy = alertKeys, "is for alerts, which a webhook with each_letter does not get; remove it"
	}
	for _, key := range unused {
		if f.get(key).given() {
			f.get(key).warn("%s", remedy)
		}
	}
	scan(f.get("include_body"), &hook.IncludeBody, parseBool)
	scan(f.get("concurrency"), &hook.Concurrency, wholeUpTo(maxConcurrency))
	scan(f.get("include_error"), &hook.IncludeError, parseBool)
	scan(f.get("severity"), &hook.Severity, oneOf("a severity", alert.Severities))
	scan(f.get("group_wait"), &hook.GroupWait, triage.ParseDuration)
	scan(f.get("group_interval"), &hook.GroupInterval, parsePositiveDuration)
	scan(f.get("repeat_interval"), &hook.RepeatInterval, parsePositiveDuration)
	scan(f.get("quiet_after"), &hook.QuietAfter, parsePositiveDuration)
	if events := f.get("events"); events.given() {
		hook.Events = nil
		events.names(func(_ node, name string) error {
			event, err := oneOf("an event", alert.Events)(name)
			hook.Events = append(hook.Events, event)
			return err
		})
	}
}

func readThreshold(n node) *triage.Threshold {
	if !n.given() {
		return nil
	}
	f := n.fields("letters", "within")
	var letters int
	t := &triage.Threshold{}
	if count := f.require("letters", "100"); !count.blank() {
		scan(count, &letters, wholeUpTo(1e9))
	}
	if within := f.require("within", "5m"); !within.blank() && scan(within, &t.Within, parsePositiveDuration) && t.Within > 24*time.Hour {
		within.refuse("is over a day; shorten it")
	}
	t.Letters = int64(letters)
	return t
}

// webhook returns the one in the environment, or nil.
func (e Env) webhook() (*webhook.Hook, error) {
	if e.WebhookURL == "" {
		return nil, nil
	}
	hook := newHook(defaultWebhook)
	err := setURL(hook, string(e.WebhookURL))
	if err != nil {
		return nil, fmt.Errorf("CORONER_WEBHOOK_URL %w", err)
	}
	if e.WebhookFormat != "" {
		if hook.Format, err = parseFormat(string(e.WebhookFormat)); err != nil {
			return nil, fmt.Errorf("CORONER_WEBHOOK_FORMAT %w", err)
		}
	}
	if settle(hook); e.WebhookSecret != "" {
		err = addSecret(hook, string(e.WebhookSecret))
	} else if hook.Format == webhook.PagerDuty {
		err = errors.New("is not set; set it to PagerDuty's integration key")
	}
	if err != nil {
		return nil, fmt.Errorf("CORONER_WEBHOOK_SECRET %w", err)
	}
	return hook, nil
}
