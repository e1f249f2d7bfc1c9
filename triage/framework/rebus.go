package framework

import "strings"

// rebus moves a message to a shared error queue.
type rebus struct{}

func (rebus) marks() []string { return []string{"rbs2-error-details"} }

func (rebus) read(m *Message) (Report, bool) {
	r := Report{Framework: "rebus", Moved: true, Origin: m.text("rbs2-source-queue"), MessageType: m.text("rbs2-msg-type")}
	// The details are "<n> unhandled exceptions: <time>: <exception>", and more
	// attempts that may be cut short. The time is in the consumer's locale.
	details := m.text("rbs2-error-details")
	for details != "" && '0' <= details[0] && details[0] <= '9' {
		_, rest, ok := strings.Cut(details, ": ")
		if !ok {
			break
		}
		details = rest
	}
	r.ErrorType, r.ErrorMessage = dotNetException(details)
	return r, true
}

func (rebus) undo(m *Message) {
	m.strip(named("rbs2-error-details", "rbs2-source-queue", "rbs2-delivery-count"))
}
