package framework

import (
	"net/url"
	"strings"
	"time"
)

const caveatDeliverBy = "Wolverine discards it if its deliver-by time has passed"

// wolverine marks a message only in its enhanced and interop-friendly dead-letter modes.
type wolverine struct{}

func (wolverine) marks() []string { return []string{"exception-type"} }

func (wolverine) read(m *Message) (Report, bool) {
	// Each of the names is common, so all must be there.
	milliseconds, ok := integer(m.Header.Headers.Get("failed-at"))
	if !ok || !m.has("exception-message") || !m.has("exception-stack") {
		return Report{}, false
	}
	r := Report{
		Framework: "wolverine", Moved: true, FailedAt: time.UnixMilli(milliseconds).UTC(),
		ErrorType: m.text("exception-type"), ErrorMessage: m.text("exception-message"),
	}
	if queue, ok := strings.CutPrefix(m.text("original-destination"), "rabbitmq://queue/"); ok {
		r.Origin, _ = url.PathUnescape(strings.TrimSuffix(queue, "/"))
	}
	if r.Origin == "" && m.lastDeath().rejected() {
		r.Moved = false // x-death is all there is to go by
	}
	if m.has("deliver-by") {
		r.Caveat = caveatDeliverBy
	}
	return r, true
}

func (wolverine) undo(m *Message) {
	m.strip(named("exception-type", "exception-message", "exception-stack", "failed-at",
		"original-destination", "original-partition", "original-offset", "attempts"))
}
