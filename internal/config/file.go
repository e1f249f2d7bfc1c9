package config

import (
	"errors"
	"net/url"
	"slices"

	"coroner/consumer"
	"coroner/internal/broker"
	"coroner/sinks/webhook"
	"coroner/triage"
)

// Config is the settings that can be reloaded.
type Config struct {
	Sources   []consumer.Source
	Webhooks  []*webhook.Hook
	Rules     *triage.Rules
	Retention triage.Retention
	// Without tokens, neither the console nor the API is served.
	Tokens    []Token
	PublicURL *url.URL // nil if it is not set
	// Warnings are what is allowed and probably not meant, each with its file and line.
	Warnings []string
}

// Duties returns what other replicas need to know of the settings.
func (c *Config) Duties() triage.Duties {
	duties := triage.Duties{Routes: c.Rules.Republishing()}
	for _, hook := range c.Webhooks {
		duties.Webhooks = append(duties.Webhooks, hook.Lane().ID())
	}
	return duties
}

// WithFile returns the settings with another config file, unless path is empty.
func (e Env) WithFile(path string) Env {
	if path != "" {
		e.ConfigFile = setting(path)
	}
	return e
}

// Reach returns the broker of each source, for a command that talks to a broker without draining it.
// For that, CORONER_AMQP_URL makes a source by itself.
func (e Env) Reach() (map[string]broker.Endpoint, error) {
	endpoints := map[string]broker.Endpoint{}
	c, err := e.Load(Reaching)
	if err != nil {
		return nil, err
	}
	if e.AMQPURL != "" {
		if endpoints[defaultSource], err = e.endpoint(); err != nil {
			return nil, err
		}
	}
	for _, source := range c.Sources {
		endpoints[source.Name] = source.Endpoint
	}
	return endpoints, nil
}

// Scope says how much of the settings a command needs.
type Scope int

// The scopes.
const (
	// Serving needs a source.
	Serving Scope = iota
	// Checking reads all that is there.
	Checking
	// Reaching reads the file's sources, and not the secrets of its webhooks.
	Reaching
	// Routing reads only routes and owners, so it needs none of the secrets.
	Routing
	// Alerting reads webhooks too, and no source.
	Alerting
)

// Load reads the sources in the environment, and the config file if there is one.
// Its error has a line for each problem.
func (e Env) Load(scope Scope) (*Config, error) {
	var data []byte
	if e.ConfigFile != "" {
		var err error
		if data, err = readFile(string(e.ConfigFile)); err != nil {
			return nil, err
		}
	}
	return e.load(scope, data)
}

func (e Env) load(scope Scope, data []byte) (*Config, error) {
	d := &document{path: string(e.ConfigFile)}
	whole := d.parse(data)
	// So that a reload in the middle of a write does not remove every route.
	if e.ConfigFile != "" && !whole.given() && len(d.problems) == 0 {
		whole.refuse("is empty; write routes: [] if that is meant")
	}
	top := whole.fields("sources", "webhooks", "notify", "owners", "routes", "headers", "retention", "tokens")
	c := &Config{}

	var envErr error
	listed := len(top.get("sources").items()) > 0
	// A file may use CORONER_AMQP_URL for a source of its own.
	if scope <= Checking && (e.HasSource() || scope == Serving && !listed && len(d.problems) == 0) {
		var source consumer.Source
		if source, envErr = e.source(); envErr == nil {
			c.Sources = append(c.Sources, source)
		}
	}
	if scope <= Reaching {
		c.Sources = readSources(top.get("sources"), c.Sources)
	}

	hook, hookErr := e.webhook()
	if hook != nil {
		c.Webhooks = append(c.Webhooks, hook)
	}
	c.Webhooks = readWebhooks(top.get("webhooks"), c.Webhooks, scope != Routing && scope != Reaching)

	r := &ruleReader{sources: c.Sources, webhooks: c.Webhooks, used: map[string]bool{}}
	c.Rules = r.read(top.get("routes"), top.get("owners"))
	if c.Rules.Notify = r.alertWebhooks(top.get("notify")); hook != nil && !top.get("notify").given() {
		c.Rules.Notify = []string{hook.Name}
	}
	c.Rules.Headers = readOwnHeaders(top.get("headers"))
	r.warnOfUnused(top.get("webhooks"))
	c.Retention = readRetention(top.get("retention"))

	var tokensErr, urlErr error
	if scope <= Checking {
		c.Tokens, tokensErr = e.tokens(top.get("tokens"), c.Rules.Owners)
	}
	if c.PublicURL, urlErr = e.publicURL(); c.PublicURL != nil {
		for _, hook := range c.Webhooks {
			hook.ConsoleURL = c.PublicURL.String()
		}
	}
	if err := errors.Join(envErr, hookErr, tokensErr, urlErr, d.err()); err != nil {
		return nil, err
	}
	c.Warnings = slices.Clip(d.format(d.warnings))
	return c, nil
}
