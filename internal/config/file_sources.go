package config

import (
	"math"
	"slices"
	"strings"

	"coroner/consumer"
	"coroner/internal/broker"
)

const maxSources = 1000

// readSources appends those of the file to the one from the environment, if there is one.
func readSources(list node, sources []consumer.Source) []consumer.Source {
	type place struct{ broker, vhost, queue string }
	drainedBy := map[place]string{}
	claim := func(s consumer.Source, at node) {
		for _, queue := range s.Queues {
			p := place{s.Endpoint.String(), s.Endpoint.Vhost(), queue}
			if other, taken := drainedBy[p]; taken {
				at.refuse("has %q, which the source %s drains from the same broker and vhost; name it once", queue, other)
			}
			drainedBy[p] = s.Name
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
		f := item.fields("name", "url", "queues", "delivery_limit", "max_rate", "management_url", "discover", "exclude")
		s, usable := readSource(f)
		switch {
		case s.Name == defaultSource && fromEnv:
			f.get("name").refuse("is that of the source made from CORONER_QUEUES; choose another, or unset that variable")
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
	if url := f.require("url", "amqp://user:password@host:5672/vhost"); !url.blank() {
		if text, ok := url.text(); ok {
			var err error
			if s.Endpoint, err = broker.ParseURL(text); err != nil {
				url.refuse("%s", err)
			}
			usable = err == nil && s.Name != ""
		}
	}
	var queues queueList
	if list := f.require("queues", "[orders.dlq]"); !list.blank() {
		list.names(func(item node, name string) error {
			if strings.Contains(name, "*") {
				item.warn("has a *, which is part of the name here; list each queue in full")
			}
			return queues.add(name)
		})
	}
	s.Queues = queues
	scan(f.get("delivery_limit"), &s.DeliveryLimit, wholeUpTo(math.MaxInt32))
	scan(f.get("max_rate"), &s.MaxRate, ParseRate)
	for _, key := range []string{"management_url", "discover", "exclude"} {
		if n := f.get(key); n.given() {
			n.names(func(node, string) error { return nil })
			n.warn("has no effect: this version drains only the queues that are listed")
		}
	}
	return s, usable
}
