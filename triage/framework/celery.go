package framework

import "coroner/triage/wire"

const caveatExpires = "Celery revokes the task if its expires time has passed"

// celery records no failure: the broker dead-letters a task that a worker rejects. This is protocol 2.
type celery struct{}

func (celery) marks() []string { return []string{"task"} }

func (celery) read(m *Message) (Report, bool) {
	r, id := Report{Framework: "celery", MessageType: m.text("task")}, m.text("id")
	if m.text("expires") != "" {
		r.Caveat = caveatExpires
	}
	// Anyone may use the names task, id and lang.
	return r, r.MessageType != "" && id != "" && m.has("lang") && (m.has("root_id") || m.Header.CorrelationID == id)
}

func (celery) undo(m *Message) {
	if m.has("retries") {
		m.set("retries", wire.Int(wire.KindInt32, 0))
	}
}
