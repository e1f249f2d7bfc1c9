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
var contentKeys = []string{"contains", "header", "error", "routing_key", "type"}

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

// Traces returns a regular expression, for Go and PostgreSQL alike, that matches what the
// selector looks for as it would stand in a note or in another selector. It is "" if there is nothing.
func (s *Selector) Traces() string {
	// A shorter value says too little of anyone, and would match ordinary words.
	const shortest = 6
	var texts []string
	for _, term := range s.Terms {
		values := []string{term.Value}
		if _, value, hasValue := strings.Cut(term.Value, "="); term.Key == "header" && hasValue {
			values = append(values, value)
		}
		for _, value := range values {
			if term.Key == "contains" || term.Key != "type" && slices.Contains(contentKeys, term.Key) && len(strings.Trim(value, "*")) >= shortest {
				if term.Key != "contains" {
					value = strings.Trim(value, "*")
				}
				texts = append(texts, regexp.QuoteMeta(value), regexp.QuoteMeta(strings.ReplaceAll(value, "'", `'\''`)))
			}
		}
	}
	slices.SortFunc(texts, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return strings.Join(slices.Compact(texts), "|")
}

// ContentTerms matches, in what Selector.String returns, a flag whose value comes from messages. Its first group is the flag.
var ContentTerms = `(--(?:` + strings.ReplaceAll(strings.Join(contentKeys, "|"), "_", "-") + `) )(?:'[^']*'|\\'|[^ '])+`
