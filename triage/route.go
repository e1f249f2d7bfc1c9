package triage

import (
	"slices"
	"time"
)

// RuleKind says what a rule belongs to.
type RuleKind string

// The kinds of rule.
const (
	RouteRule RuleKind = "route"
	OwnerRule RuleKind = "owner"
)

// Rule picks letters.
type Rule struct {
	Kind  RuleKind
	Name  string
	Match Match
	When  *Condition // nil if there is none
}

// Route is a rule and its handlers. It has at most one of Archive and Republish.
type Route struct {
	Rule
	Archive   *Archive
	Republish *Republish
	Webhooks  []string // that are told about groups
	Feeds     []string // the webhooks that get each letter
	Threshold *Threshold
}

// Threshold holds back alerts about a route's letters until it has taken so many in so long.
type Threshold struct {
	Letters int64
	Within  time.Duration
}

// Archive is the handler that closes a letter and keeps it.
type Archive struct {
	// Keep, unless it is zero, takes the place of the retention of archived letters.
	Keep Keep
}

// Owner is a team, and the letters that are its to look after.
type Owner struct {
	Rule
	Webhooks []string
}

// Rules says what becomes of letters. The zero value leaves them all open. It
// must not change once in use.
type Rules struct {
	Routes []*Route
	Owners []*Owner
	// Notify is the webhooks for Coroner's own troubles, and for open letters that no other hears of.
	Notify  []string
	Headers OwnHeaders
}

// Routing is what the rules made of one letter.
type Routing struct {
	Route    *Route // nil if none took it
	Owner    string
	Failures []Failure
}

// Failure is a condition that could not be worked out for a letter, and so did not match.
type Failure struct {
	Rule *Rule
	Err  error // can quote the message, so it must not be logged
}

// Apply finds the first route and the first owner that match a letter from dlq.
func (r *Rules) Apply(dlq DLQ, letter *Letter) (routing Routing) {
	if len(r.Routes)+len(r.Owners) == 0 {
		return routing
	}
	s := newSubject(dlq, letter)
	defer s.release()
	for _, route := range r.Routes {
		if routing.try(&route.Rule, s) {
			routing.Route = route
			break
		}
	}
	for _, owner := range r.Owners {
		if routing.try(&owner.Rule, s) {
			routing.Owner = owner.Name
			break
		}
	}
	return routing
}

func (r *Routing) try(rule *Rule, s *subject) bool {
	if matches := rule.Match.matches(s); !matches || rule.When == nil {
		return matches
	}
	holds, err := rule.When.holds(s)
	if err != nil {
		r.Failures = append(r.Failures, Failure{rule, err})
	}
	return holds
}

// RouteName returns "" if no route took the letter.
func (r *Routing) RouteName() string {
	if r.Route == nil {
		return ""
	}
	return r.Route.Name
}

// Feeds returns the webhooks that are to get the letter itself.
func (r *Routing) Feeds() []string {
	if r.Route == nil {
		return nil
	}
	return r.Route.Feeds
}

// Route returns the route of that name, or nil.
func (r *Rules) Route(name string) *Route {
	if at := slices.IndexFunc(r.Routes, func(route *Route) bool { return route.Name == name }); at >= 0 {
		return r.Routes[at]
	}
	return nil
}

// OwnerWebhooks returns the webhooks of all the entries with that name.
func (r *Rules) OwnerWebhooks(name string) (webhooks []string) {
	for _, owner := range r.Owners {
		if owner.Name == name {
			webhooks = append(webhooks, owner.Webhooks...)
		}
	}
	return webhooks
}

// Republishing returns the names of the routes that re-publish.
func (r *Rules) Republishing() []string {
	var names []string
	for _, route := range r.Routes {
		if route.Republish != nil {
			names = append(names, route.Name)
		}
	}
	return names
}

// All returns the rules of the routes, and then those of the owners.
func (r *Rules) All() []*Rule {
	var all []*Rule
	for _, route := range r.Routes {
		all = append(all, &route.Rule)
	}
	for _, owner := range r.Owners {
		all = append(all, &owner.Rule)
	}
	return all
}

// ReadsBody reports whether applying the rules can depend on a letter's body.
func (r *Rules) ReadsBody() bool {
	return slices.ContainsFunc(r.All(), func(rule *Rule) bool { return rule.When != nil && rule.When.readsBody })
}
