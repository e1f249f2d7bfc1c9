package triage

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// Erased stands where text has been removed.
const Erased = "(erased)"

// contentKeys lists the selector's keys whose values come from messages.
var contentKeys = []string{"contains", "header", "error", "routing_key"}

// Redacted is String without the values that come from messages.
func (s *Selector) Redacted() string {
	redacted := Selector{Terms: slices.Clone(s.Terms)}
	for i, term := range redacted.Terms {
		if slices.Contains(contentKeys, term.Key) {
			redacted.Terms[i].Value = Erased
		}
	}
	return redacted.String()
}

// Traces returns a regular expression, for Go and PostgreSQL alike, that matches what the selector looks for
// as it would stand in a note or in another selector, or "". Of a term other than contains it takes only the
// whole flag, since the value alone may be an ordinary word.
func (s *Selector) Traces() string {
	var texts []string
	for _, term := range s.Terms {
		if term.Key == "contains" {
			texts = append(texts, regexp.QuoteMeta(term.Value), regexp.QuoteMeta(strings.ReplaceAll(term.Value, "'", `'\''`)))
		} else if slices.Contains(contentKeys, term.Key) {
			texts = append(texts, regexp.QuoteMeta((&Selector{Terms: []Term{term}}).String()))
		}
	}
	slices.SortFunc(texts, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return strings.Join(slices.Compact(texts), "|")
}

// ContentTerms matches, in what Selector.String returns, a flag whose value comes from messages. Its first group is the flag.
var ContentTerms = `(--(?:` + strings.ReplaceAll(strings.Join(contentKeys, "|"), "_", "-") + `) )(?:'[^']*'|\\'|[^ '])+`
