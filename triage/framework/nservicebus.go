package framework

import "strings"

// nServiceBus moves a message to a shared error queue.
type nServiceBus struct{}

func (nServiceBus) marks() []string { return []string{"NServiceBus.FailedQ"} }

func (nServiceBus) read(m *Message) (Report, bool) {
	r := Report{
		Framework: "nservicebus", Moved: true, Origin: m.text("NServiceBus.FailedQ"),
		MessageType:  m.text("NServiceBus.EnclosedMessageTypes"),
		ErrorType:    m.text("NServiceBus.ExceptionInfo.ExceptionType"),
		ErrorMessage: m.text("NServiceBus.ExceptionInfo.Message"),
	}
	if end := strings.IndexAny(r.MessageType, ",;"); end >= 0 { // the assembly, or the next type
		r.MessageType = r.MessageType[:end]
	}
	const colon = len("2006-01-02 15:04:05") // before the fraction
	if text := m.text("NServiceBus.TimeOfFailure"); len(text) > colon {
		r.FailedAt = parseTime(text[:colon] + "." + text[colon+1:])
	}
	return r, r.Origin != ""
}

func (nServiceBus) undo(m *Message) {
	m.strip(prefixed("NServiceBus.Retries", "NServiceBus.FailedQ", "NServiceBus.TimeOfFailure",
		"NServiceBus.ExceptionInfo.", "ServiceControl.EditOf"))
}
