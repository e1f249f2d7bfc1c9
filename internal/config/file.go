package config

import (
	"errors"
	"slices"

	"coroner/consumer"
	"coroner/triage"
)

// Config is the settings that can be reloaded.
type Config struct {
	Sources []consumer.Source
	Rules   *triage.Rules
	// Warnings are what is allowed and probably not meant, each with its file and line.
	Warnings []string
}

// WithFile returns the settings with another config file, unless path is empty.
func (e Env) WithFile(path string) Env {
	if path != "" {
		e.ConfigFile = setting(path)
	}
	return e
}

// Scope says how much of the settings a command needs.
type Scope int

// The scopes.
const (
	// Serving needs a source.
	Serving Scope = iota
	// Checking reads all that is there.
	Checking
	// Routing reads only routes and owners, so it needs none of the secrets.
	Routing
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
	top := d.parse(data).fields("sources", "webhooks", "notify", "owners", "routes")
	c := &Config{}

	var envErr error
	listed := len(top.get("sources").items()) > 0
	// A file may use CORONER_AMQP_URL for a source of its own.
	if scope != Routing && (e.Queues != "" || scope == Serving && !listed && len(d.problems) == 0) {
		var source consumer.Source
		if source, envErr = e.source(); envErr == nil {
			c.Sources = append(c.Sources, source)
		}
	}
	if scope != Routing {
		c.Sources = readSources(top.get("sources"), c.Sources)
	}

	r := &ruleReader{sources: c.Sources}
	for _, e := range top.get("webhooks").entries("{oncall: {format: slack, url: ...}}") {
		r.webhooks = append(r.webhooks, e.key)
		e.warn("has no effect: this version sends no webhooks")
	}
	r.webhookNames(top.get("notify"))
	c.Rules = r.read(top.get("routes"), top.get("owners"))
	if err := errors.Join(envErr, d.err()); err != nil {
		return nil, err
	}
	c.Warnings = slices.Clip(d.format(d.warnings))
	return c, nil
}
