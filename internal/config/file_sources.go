package config

import (
	"math"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"coroner/consumer"
	"coroner/internal/broker"
	"coroner/internal/topology"
	"coroner/triage"
)

const maxSources = 1000

// readSources appends those of the file to the one from the environment, if there is one.
func readSources(list node, sources []consumer.Source) []consumer.Source {
	type place struct{ broker, vhost, queue string }
	drainedBy := map[place]string{}
	claim := func(s consumer.Source, at node) {
		for _, queue := range s.Queues {
			for _, address := range s.Endpoint.Addresses() {
				p := place{address, s.Endpoint.Vhost(), queue}
				if other, taken := drainedBy[p]; taken && other != s.Name {
					at.refuse("has %q, which the source %s drains from the same broker and vhost; name it once", queue, other)
				}
				drainedBy[p] = s.Name
			}
		}
	}
	fromEnv := len(sources) > 0
	if fromEnv {
		claim(sources[0], list)
	}
	if len(list.items()) > maxSources {
		list.refuse("has more than %d entries; divide them among several processes", maxSources)
		return sources
	}
	for _, item := range list.items() {
		f := item.fields("name", "url", "queues", "delivery_limit", "max_rate", "management_url", "discover", "exclude", "allow_delay_queues")
		s, usable := readSource(f)
		switch {
		case s.Name == defaultSource && fromEnv:
			f.get("name").refuse("is that of the source made from CORONER_QUEUES or CORONER_DISCOVER; choose another, or unset those")
		case slices.ContainsFunc(sources, func(other consumer.Source) bool { return other.Name == s.Name }):
			f.get("name").refuse("is also that of an earlier source; give each its own")
		case usable:
			claim(s, f.get("queues"))
			sources = append(sources, s)
		}
	}
	return sources
}

func readSource(f fields) (s consumer.Source, usable bool) {
	s.DeliveryLimit = defaultDeliveryLimit
	if name := f.require("name", "eu"); !name.blank() {
		scan(name, &s.Name, parseName)
	}
	hasEndpoint := false
	if url := f.require("url", "amqp://user:password@host:5672/vhost"); !url.blank() {
		s.Endpoint, hasEndpoint = readEndpoint(url)
	}
	var queues queueList
	list, discovers := f.get("queues"), len(f.get("discover").items()) > 0
	if !discovers {
		list = f.require("queues", "[orders.dlq]")
	}
	if !list.blank() && (len(list.items()) > 0 || !discovers) {
		list.names(func(item node, name string) error {
			if strings.Contains(name, "*") {
				item.warn("has a *, which is part of the name here; list each queue in full, or use discover")
			}
			return queues.add(name)
		})
	}
	s.Queues = queues
	scan(f.get("delivery_limit"), &s.DeliveryLimit, wholeUpTo(math.MaxInt32))
	scan(f.get("max_rate"), &s.MaxRate, ParseRate)
	readDiscovery(f, &s, hasEndpoint)
	return s, hasEndpoint && s.Name != ""
}

// readEndpoint takes a URL, or a list of those of a cluster's nodes.
func readEndpoint(n node) (endpoint broker.Endpoint, ok bool) {
	var urls []string
	for _, item := range n.items() {
		text, ok := item.text()
		if !ok {
			return endpoint, false
		}
		urls = append(urls, text)
	}
	endpoint, err := broker.ParseURL(strings.Join(urls, ","))
	if err != nil {
		n.refuse("%s", err)
	}
	return endpoint, err == nil
}

func readDiscovery(f fields, s *consumer.Source, hasEndpoint bool) {
	management := f.get("management_url")
	// An empty one is none, so that it can be ${NAME:-}.
	text, ok := management.text()
	if ok && text != "" && hasEndpoint {
		user, password := s.Endpoint.Login()
		var err error
		if s.Management, err = topology.ParseAPI(text, user, password); err != nil {
			management.refuse("%s", err)
		}
	}
	s.Discover, s.Exclude = readGlobs(f.get("discover")), readGlobs(f.get("exclude"))
	if len(s.Discover) > 0 && (!management.given() || ok && text == "") {
		f.get("discover").refuse("needs the management API; give the source a management_url, as http://host:15672")
	}
	if len(s.Exclude) > 0 && !f.get("discover").given() {
		f.get("exclude").warn("has no effect, since it narrows only discover; take a queue out of queues to leave it")
	}
	scan(f.get("allow_delay_queues"), &s.AllowDelayQueues, parseBool)
}

func readGlobs(n node) []triage.Glob {
	var globs globList
	if !n.is(yaml.SequenceNode) || len(n.items()) > 0 {
		n.texts(func(_ node, text string) error { return globs.add(text) })
	}
	return globs
}
