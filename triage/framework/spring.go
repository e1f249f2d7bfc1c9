package framework

import (
	"slices"
	"strings"
)

// spring is Spring AMQP's RepublishMessageRecoverer.
type spring struct{}

func (spring) marks() []string { return []string{"x-original-routingKey", "x-exception-message"} }

func (spring) hasShape(*Message) bool { return false }

func (spring) read(m *Message) (Report, bool) {
	r := Report{Framework: "spring", Moved: true, MessageType: m.text("__TypeId__"), ErrorMessage: m.text("x-exception-message")}
	r.Exchange, r.HasExchange = m.Header.Headers.Get("x-original-exchange").Text()
	r.RoutingKey, r.HasRoutingKey = m.Header.Headers.Get("x-original-routingKey").Text()
	if r.HasExchange && r.Exchange == "" {
		r.Origin = r.RoutingKey
	}
	trace := m.text("x-exception-stacktrace")
	if at := strings.LastIndex(trace, "\nCaused by: "); at >= 0 {
		trace = trace[at+len("\nCaused by: "):]
	}
	line, _, _ := strings.Cut(trace, "\n")
	r.ErrorType, _, _ = strings.Cut(strings.TrimSpace(line), ":")
	return r, r.HasRoutingKey
}

func (spring) undo(m *Message) {
	m.strip(func(name string) bool {
		return slices.Contains([]string{
			"x-exception-message", "x-exception-stacktrace", "x-original-exchange", "x-original-routingKey", "retry-count",
		}, name)
	})
}
