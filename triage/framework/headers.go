package framework

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"coroner/triage/wire"
)

// text returns a header that is a string or bytes, or "".
func (m *Message) text(name string) string { return textIn(m.Header.Headers, name) }

func (m *Message) has(name string) bool { return m.Header.Headers.Get(name).Kind() != 0 }

// strip removes the headers that spent reports.
func (m *Message) strip(spent func(name string) bool) {
	m.Header.Headers = wire.Table(m.Header.Headers.AppendWithout(nil, spent))
}

// set adds or replaces a header.
func (m *Message) set(name string, value wire.Value) {
	m.Header.Headers = wire.Table(m.Header.Headers.AppendWithout(wire.AppendField(nil, name, value), named(name)))
}

func named(names ...string) func(string) bool {
	return func(name string) bool { return slices.Contains(names, name) }
}

func prefixed(prefixes ...string) func(string) bool {
	return func(name string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	}
}

func textIn(table wire.Table, name string) string {
	text, _ := table.Get(name).Text()
	return text
}

// integer also takes a decimal string.
func integer(v wire.Value) (int64, bool) {
	if text, ok := v.Text(); ok {
		n, err := strconv.ParseInt(text, 10, 64)
		return n, err == nil
	}
	return v.Int()
}

// moment reads Unix seconds or a date with a zone, and is otherwise zero.
func moment(v wire.Value) time.Time {
	if seconds, ok := v.Int(); ok {
		return time.Unix(seconds, 0).UTC()
	}
	text, _ := v.Text()
	return parseTime(text)
}

// parseTime reads ISO 8601, or the like with spaces, as Ruby and NServiceBus write it.
func parseTime(text string) time.Time {
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05 Z0700", "2006-01-02 15:04:05 UTC"} {
		if t, err := time.Parse(layout, text); err == nil {
			return t.UTC()
		}
	}
	return time.Time{}
}

// stem returns the queue that an error queue is named after, or "" if it lacks the suffix.
func stem(errorQueue, suffix string) string {
	if queue, ok := strings.CutSuffix(errorQueue, suffix); ok {
		return queue
	}
	return ""
}

// startsWith is bytes.HasPrefix for a constant.
func startsWith(body []byte, prefix string) bool {
	return len(body) >= len(prefix) && string(body[:len(prefix)]) == prefix
}
