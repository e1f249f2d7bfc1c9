package triage

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"coroner/triage/wire"
)

// MatchKeys lists the words that Match.Add takes.
var MatchKeys = []string{"source", "dlq", "origin", "reason", "exchange", "routing_key", "type", "error", "header"}

// Match describes letters. A letter must satisfy every key that is given, and
// one of that key's values. What a letter lacks counts as "", except a header.
type Match struct {
	Source, DLQ, Origin, Exchange, RoutingKey, Type Globs

	Error   Globs // the error's type or its message
	Reasons []Reason
	Headers []HeaderMatch
}

// Globs is alternatives. With none, it matches anything.
type Globs []Glob

// HeaderMatch requires a header whose value is text, a number, a boolean or a time.
type HeaderMatch struct {
	Name   string
	Values Globs
}

// Add allows one more value for a key. For the key header, the value is
// NAME=GLOB, or NAME alone for any value. Its errors complete a sentence about the value.
func (m *Match) Add(key, value string) error {
	switch key {
	case "source":
		return m.Source.add(value)
	case "dlq":
		return m.DLQ.add(value)
	case "origin":
		return m.Origin.add(value)
	case "exchange":
		return m.Exchange.add(value)
	case "routing_key":
		return m.RoutingKey.add(value)
	case "type":
		return m.Type.add(value)
	case "error":
		return m.Error.add(value)
	case "reason":
		return m.addReason(value)
	case "header":
		name, pattern, hasValue := strings.Cut(value, "=")
		if strings.Contains(name, ": ") {
			return errors.New("has no = after the header's name; write it as tenant=eu-*")
		}
		if !hasValue {
			pattern = "*"
		}
		return m.AddHeader(strings.TrimSpace(name), strings.TrimSpace(pattern))
	}
	return fmt.Errorf("is for the unknown key %q; use one of %s", key, strings.Join(MatchKeys, ", "))
}

// AddHeader allows one more value for a header.
func (m *Match) AddHeader(name, pattern string) error {
	if name == "" {
		return errors.New("names no header; write it as tenant=eu-*")
	}
	at := slices.IndexFunc(m.Headers, func(h HeaderMatch) bool { return h.Name == name })
	if at < 0 {
		at, m.Headers = len(m.Headers), append(m.Headers, HeaderMatch{Name: name})
	}
	return m.Headers[at].Values.add(pattern)
}

var reasonSpelling = strings.NewReplacer("_", "", "-", "", " ", "")

func (m *Match) addReason(pattern string) error {
	glob, err := ParseGlob(reasonSpelling.Replace(strings.ToLower(pattern)))
	if err != nil {
		return err
	}
	found := false
	for _, reason := range Reasons {
		if glob.Matches(reasonSpelling.Replace(string(reason))) {
			found = true
			if !slices.Contains(m.Reasons, reason) {
				m.Reasons = append(m.Reasons, reason)
			}
		}
	}
	if !found {
		return errors.New("is not a reason; use expired, maxlen, rejected, delivery_limit or unknown")
	}
	return nil
}

func (g *Globs) add(pattern string) error {
	glob, err := ParseGlob(pattern)
	if err == nil {
		*g = append(*g, glob)
	}
	return err
}

// Matches reports whether text is one of the alternatives, or there are none.
func (g Globs) Matches(text string) bool {
	for i := range g {
		if g[i].Matches(text) {
			return true
		}
	}
	return len(g) == 0
}

func (m *Match) matches(s *subject) bool {
	l := s.letter
	described := (len(m.Reasons) == 0 || slices.Contains(m.Reasons, l.Reason)) &&
		m.Origin.Matches(l.Origin) && m.Source.Matches(s.dlq.Source) && m.DLQ.Matches(s.dlq.Queue) &&
		m.Exchange.Matches(l.Exchange) && m.RoutingKey.Matches(l.RoutingKey) && m.Type.Matches(l.MessageType) &&
		(m.Error.Matches(l.ErrorType) || m.Error.Matches(l.ErrorMessage))
	if !described {
		return false
	}
	for _, h := range m.Headers {
		if text, ok := scalarText(s.withHeader().fields[h.Name]); !ok || !h.Values.Matches(text) {
			return false
		}
	}
	return true
}

// scalarText returns a value as the JSON copy of the headers shows it, without quotes.
func scalarText(v wire.Value) (string, bool) {
	switch text, _ := v.Text(); v.Kind() {
	case 0, wire.KindVoid, wire.KindTable, wire.KindArray:
		return "", false
	case wire.KindString:
		return CleanText(text), true
	case wire.KindBytes:
		return text, isText(text)
	case wire.KindFloat32, wire.KindFloat64, wire.KindDecimal: // PostgreSQL writes a number in full
		text = string(appendValueJSON(nil, v, 0))
		if number, ok := new(big.Rat).SetString(text); ok {
			places, _ := number.FloatPrec()
			_, scale, _ := v.Decimal()
			return number.FloatString(max(places, int(scale))), true
		}
		return strings.Trim(text, `"`), true
	default:
		return strings.Trim(string(appendValueJSON(nil, v, 0)), `"`), true
	}
}

// String describes the match, as `origin=orders.* reason=expired|maxlen`.
func (m *Match) String() string {
	var parts []string
	add := func(key string, values []string) {
		if len(values) > 0 {
			parts = append(parts, key+"="+strings.Join(values, "|"))
		}
	}
	var reasons []string
	for _, reason := range m.Reasons {
		reasons = append(reasons, string(reason))
	}
	for i, values := range [][]string{
		m.Source.patterns(), m.DLQ.patterns(), m.Origin.patterns(), reasons,
		m.Exchange.patterns(), m.RoutingKey.patterns(), m.Type.patterns(), m.Error.patterns(),
	} {
		add(MatchKeys[i], values)
	}
	for _, h := range m.Headers {
		add("header:"+h.Name, h.Values.patterns())
	}
	return strings.Join(parts, " ")
}

func (g Globs) patterns() (patterns []string) {
	for _, glob := range g {
		patterns = append(patterns, glob.pattern)
	}
	return patterns
}
