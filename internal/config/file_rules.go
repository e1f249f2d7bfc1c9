package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"coroner/consumer"
	"coroner/sinks/webhook"
	"coroner/triage"
)

// maxRules bounds the routes, and the owners. A letter is tried against them in turn.
const maxRules = 2000

// ruleReader reads routes and owners.
type ruleReader struct {
	sources  []consumer.Source // none if they are not known
	webhooks []*webhook.Hook
	used     map[string]bool // the webhooks that are named
}

func (r *ruleReader) read(routes, owners node) *triage.Rules {
	rules := &triage.Rules{}
	r.each(routes, triage.RouteRule, []string{"archive", "republish", "webhook", "threshold"}, func(f fields, rule triage.Rule) {
		route := &triage.Route{Rule: rule, Archive: readArchive(f.get("archive")), Republish: r.republish(f.get("republish"))}
		route.Webhooks, route.Feeds = r.webhookNames(f.get("webhook"))
		route.Threshold = readThreshold(f.get("threshold"))
		if route.Archive != nil && route.Republish != nil {
			f.refuse("has both archive and republish; keep one, since a letter is stored either way")
		}
		rules.Routes = append(rules.Routes, route)
	})
	r.each(owners, triage.OwnerRule, []string{"webhook"}, func(f fields, rule triage.Rule) {
		rules.Owners = append(rules.Owners, &triage.Owner{Rule: rule, Webhooks: r.alertWebhooks(f.get("webhook"))})
	})
	return rules
}

// each reads what routes and owners have in common, and calls add with each.
func (r *ruleReader) each(list node, kind triage.RuleKind, keys []string, add func(fields, triage.Rule)) {
	items := list.items()
	if len(items) > maxRules {
		list.refuse("has more than %d entries; join some with globs or lists", maxRules)
		return
	}
	var earlier []*triage.Rule
	lines := map[string]int{}
	for _, item := range items {
		before := len(item.problems)
		f := item.fields(append([]string{"name", "match", "when"}, keys...)...)
		rule := &triage.Rule{Kind: kind, Match: r.match(f.get("match"))}
		if name := f.require("name", "billing"); !name.blank() && scan(name, &rule.Name, parseName) {
			// An owner may have several entries, for letters that one match cannot describe.
			if line, repeated := lines[rule.Name]; repeated && kind == triage.RouteRule {
				name.refuse("is also that of the route on line %d; give each its own", line)
			}
			lines[rule.Name] = name.line
		}
		readCondition(f.get("when"), rule)
		add(f, *rule)

		if len(item.problems) > before {
			continue
		}
		var shadows []string
		for _, i := range rule.Shadows(earlier) {
			shadows = append(shadows, fmt.Sprintf("%q", earlier[i].Name))
		}
		if len(shadows) > 0 {
			item.warn("(%s) can never be reached: its letters all go to %s; move it higher, or narrow the other",
				rule.Name, strings.Join(shadows, " or "))
		}
		earlier = append(earlier, rule)
	}
}

func readCondition(n node, rule *triage.Rule) {
	scan(n, &rule.When, func(source string) (*triage.Condition, error) {
		c, err := triage.Compile(source)
		if err == nil {
			c.Written = n.value.Value
		} else if source != strings.TrimSpace(n.value.Value) { // CEL's message could quote a variable's value
			err = errors.New(`does not compile with its variables put in; check it, and write a variable that holds text as "${NAME}"`)
		}
		return c, err
	})
}

func (r *ruleReader) match(n node) (m triage.Match) {
	if n.given() && n.blank() {
		n.refuse("is empty; give it a key, or remove it to match every letter")
	}
	f := n.fields(triage.MatchKeys...)
	for _, key := range triage.MatchKeys {
		switch values := f.get(key); key {
		case "reason":
			values.names(func(_ node, text string) error { return m.Add(key, text) })
		case "header":
			readHeaders(values, &m)
		default:
			values.texts(func(item node, text string) error { return r.addGlob(&m, key, item, text) })
		}
	}
	return m
}

func readOwnHeaders(n node) (own triage.OwnHeaders) {
	f := n.fields("origin", "error", "error_type", "type")
	for key, names := range map[string]*[]string{"origin": &own.Origin, "error": &own.Error, "error_type": &own.ErrorType, "type": &own.MessageType} {
		f.get(key).names(func(_ node, name string) error {
			*names = append(*names, name)
			return nil
		})
	}
	return own
}

func readHeaders(n node, m *triage.Match) {
	if !n.is(yaml.MappingNode) {
		n.texts(func(_ node, text string) error { return m.Add("header", text) })
		return
	}
	for _, header := range n.entries("") {
		header.texts(func(_ node, text string) error { return m.AddHeader(header.key, text) })
	}
}

func (r *ruleReader) addGlob(m *triage.Match, key string, at node, pattern string) error {
	isName := key != "error" && key != "type"
	if isName && strings.Contains(strings.ReplaceAll(pattern, `\,`, ""), ",") && !strings.Contains(pattern, "{") {
		return errors.New(`has a comma; write a list as [a, b], or \, for the character itself`)
	}
	if err := m.Add(key, pattern); err != nil {
		return err
	}
	glob, _ := triage.ParseGlob(pattern)
	switch comment := at.value.LineComment; {
	case at.value.Style == 0 && len(comment) > 1 && comment[1] != ' ':
		at.warn("ends at the #, which starts a comment; put the value in quotes if that is part of it")
	case isName && (strings.HasPrefix(pattern, "^") || strings.HasSuffix(pattern, "$") || strings.Contains(pattern, "|")):
		at.warn("looks like a regular expression, and is a glob; use * for any text, and a list for alternatives")
	case key == "routing_key" && slices.Contains(strings.Split(pattern, "."), "#"):
		at.warn("has a #, which matches only itself in a glob; use *, which also matches dots")
	case len(r.sources) == 0:
	case key == "source" && !slices.ContainsFunc(r.sources, func(s consumer.Source) bool { return glob.Matches(s.Name) }):
		at.warn("matches no source, so it can never be reached; use a name from sources")
	case key == "dlq" && !r.drains(glob.Matches):
		at.warn("matches no DLQ that is drained, so it can never be reached; use origin for the queue where letters fail")
	}
	return nil
}

func (r *ruleReader) drains(is func(queue string) bool) bool {
	return slices.ContainsFunc(r.sources, func(s consumer.Source) bool { return len(s.Discover) > 0 || slices.ContainsFunc(s.Queues, is) })
}

// webhookNames returns those that get alerts, and those that get each letter.
func (r *ruleReader) webhookNames(n node) (alerts, feeds []string) {
	if n.is(yaml.SequenceNode) && len(n.items()) == 0 {
		return nil, nil
	}
	var known []string
	for _, hook := range r.webhooks {
		known = append(known, hook.Name)
	}
	n.names(func(_ node, name string) error {
		name, _ = parseName(name)
		switch at := slices.Index(known, name); {
		case len(known) == 0:
			return errors.New("is not a webhook; define it under webhooks")
		case at < 0:
			return errors.New("is not a webhook; " + suggest(name, known))
		case slices.Contains(alerts, name) || slices.Contains(feeds, name):
		case r.webhooks[at].EachLetter:
			feeds = append(feeds, name)
		default:
			alerts = append(alerts, name)
		}
		r.used[name] = true
		return nil
	})
	return alerts, feeds
}

func (r *ruleReader) alertWebhooks(n node) []string {
	alerts, feeds := r.webhookNames(n)
	if len(feeds) > 0 {
		n.refuse("has %s, which has each_letter and so gets no alerts; name it on a route", feeds[0])
	}
	return alerts
}

func (r *ruleReader) warnOfUnused(webhooks node) {
	for _, e := range webhooks.entries("") {
		if name, _ := parseName(e.key); !r.used[name] {
			e.warn("is never used; name it in notify, or as the webhook of an owner or a route")
		}
	}
}
