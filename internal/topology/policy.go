package topology

import (
	"cmp"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"time"

	"github.com/dlclark/regexp2"
)

// patternTimeout bounds a pattern that needs backtracking, on one name.
const patternTimeout = time.Second

// Policy is a policy or an operator policy.
type Policy struct {
	Name, Pattern, ApplyTo string
	Priority               int64
	Definition             Table

	matcher
}

// unsupported lists, for each type of queue, the keys that keep a whole policy from applying to it.
var unsupported = map[QueueType][]string{
	Classic: {"delivery-limit", "dead-letter-strategy", "max-age", "stream-max-segment-size-bytes", "initial-cluster-size", "target-group-size"},
	Quorum: {
		"max-priority", "queue-mode", "ha-mode", "ha-params", "ha-sync-mode", "ha-promote-on-shutdown", "ha-promote-on-failure",
		"queue-master-locator", "max-age", "stream-max-segment-size-bytes", "initial-cluster-size",
	},
}

// Unsupported returns a key of the policy that a type of queue does not support, or "".
func (p *Policy) Unsupported(kind QueueType, version Version) string {
	keys := unsupported[kind]
	if kind == Classic && !version.AtLeast(4, 0) {
		keys = append(slices.Clip(keys), "queue-leader-locator")
	}
	if kind == Classic && version.AtLeast(3, 13) {
		keys = append(slices.Clip(keys), "max-in-memory-length", "max-in-memory-bytes")
	}
	for _, key := range keys {
		if _, has := p.Definition[key]; has {
			return key
		}
	}
	return ""
}

func (p *Policy) covers(kind QueueType) bool {
	switch p.ApplyTo {
	case "", "all", "queues":
		return true
	case "streams":
		return kind == Stream
	}
	return p.ApplyTo == string(kind)+"_queues"
}

// policySet finds those whose patterns match a name, without trying the ones that start with other text.
type policySet struct{ byPrefix map[string][]*Policy }

func (s *policySet) add(p *Policy) {
	if p.matcher = newMatcher(p.Pattern); s.byPrefix == nil {
		s.byPrefix = map[string][]*Policy{}
	}
	s.byPrefix[p.prefix] = append(s.byPrefix[p.prefix], p)
}

// matcher is one of the broker's Perl-style patterns. It takes names from bytewise.
type matcher struct {
	matches func(name string) (bool, error)
	prefix  string // of every name that matches
}

func newMatcher(pattern string) matcher {
	pattern = bytewise(pattern)
	if plain, err := regexp.Compile(pattern); err == nil {
		return matcher{func(name string) (bool, error) { return plain.MatchString(name), nil }, anchoredPrefix(pattern)}
	}
	perl, err := regexp2.Compile(pattern, regexp2.RE2)
	if err != nil {
		return matcher{matches: func(string) (bool, error) { return false, err }}
	}
	perl.MatchTimeout = patternTimeout
	return matcher{matches: func(name string) (matches bool, _ error) {
		if err == nil { // one that has run out of time is not given that time again
			matches, err = perl.MatchString(name)
		}
		return matches, err
	}}
}

// bytewise gives each byte a character of its own, since the broker matches bytes.
func bytewise(text string) string {
	runes := make([]rune, len(text))
	for i := range len(text) {
		runes[i] = rune(text[i])
	}
	return string(runes)
}

// anchoredPrefix returns text that every match of a valid pattern starts the name with.
func anchoredPrefix(pattern string) string {
	re, _ := syntax.Parse(pattern, syntax.Perl)
	if re.Op == syntax.OpConcat && re.Sub[0].Op == syntax.OpBeginText && re.Sub[1].Op == syntax.OpLiteral && re.Sub[1].Flags&syntax.FoldCase == 0 {
		return string(re.Sub[1].Rune)
	}
	return ""
}

// matching returns the highest priority first. reported is the policy that a live
// broker names, which settles a tie, and stands in for a pattern that cannot be tried.
func (s *policySet) matching(name string, isLive bool, reported string) (found []*Policy, err error) {
	if len(s.byPrefix) == 0 {
		return nil, nil
	}
	name = bytewise(name)
	for end := range len(name) + 1 {
		for _, p := range s.byPrefix[name[:end]] {
			matches, err := p.matches(name)
			if err != nil && !isLive {
				return nil, fmt.Errorf("the pattern of the policy %q cannot be tried: %w; simplify it, or examine the running broker", p.Name, err)
			}
			if matches || err != nil && p.Name == reported {
				found = append(found, p)
			}
		}
	}
	unreported := func(p *Policy) int { return count(p.Name != reported) }
	slices.SortFunc(found, func(a, b *Policy) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), unreported(a)-unreported(b), cmp.Compare(a.Name, b.Name))
	})
	return found, nil
}

// count returns how many of the conditions hold.
func count(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}

// choose returns the policy that applies to a queue, one that ties with it, and a higher one that is passed over.
func (s *policySet) choose(q *Queue, v *Vhost) (chosen, rival, passed *Policy, err error) {
	found, err := s.matching(q.Name, v.IsLive, q.reportedPolicy)
	for _, p := range found {
		switch {
		case !p.covers(q.Type):
		case p.Unsupported(q.Type, v.version) != "":
			if chosen == nil && passed == nil {
				passed = p
			}
		case chosen == nil:
			chosen = p
		case rival == nil && p.Priority == chosen.Priority:
			rival = p
		}
	}
	return chosen, rival, passed, err
}

// TopPriority returns the highest priority among the policies whose patterns match a name, if any does.
func (v *Vhost) TopPriority(name string) (priority int64, matched bool) {
	found, _ := v.policies.matching(name, true, "")
	if len(found) == 0 {
		return 0, false
	}
	return found[0].Priority, true
}

func (v *Vhost) applyPolicies() (err error) {
	for _, q := range v.Queues {
		if q.Policy, q.Rival, q.Passed, err = v.policies.choose(q, v); err != nil {
			return err
		}
		if q.OperatorPolicy, _, _, err = v.operatorPolicies.choose(q, v); err != nil {
			return err
		}
		q.Settings = q.settle(v.version)
	}
	for _, x := range v.exchanges {
		found, _ := v.policies.matching(x.Name, true, "")
		if at := slices.IndexFunc(found, func(p *Policy) bool {
			return p.ApplyTo == "" || p.ApplyTo == "all" || p.ApplyTo == "exchanges"
		}); at >= 0 && x.Name != "" {
			x.Policy = found[at]
		}
		x.Alternate = first(given(Table.text, x.Arguments, "alternate-exchange", ByArgument), given(Table.text, x.Policy.table(), "alternate-exchange", ByPolicy))
	}
	return nil
}

func (p *Policy) table() Table {
	if p == nil {
		return nil
	}
	return p.Definition
}
