// Package framework reads the marks that messaging frameworks put on a failed
// message, and takes them off again. It does no I/O, and nothing in it can fail:
// any field may be missing or have any type.
package framework

import (
	"time"

	"coroner/triage/wire"
)

// Message is a delivery from an error queue or a DLQ.
type Message struct {
	Queue      string // that it was drained from
	Exchange   string // that routed it there
	RoutingKey string // that it was routed there with
	Header     wire.Header
	Body       []byte
}

// Report is what a framework recorded. Its text is as found, and "" means absent.
type Report struct {
	Framework string
	// Moved says that the framework published this copy to the error queue, so
	// that any x-death is from an earlier journey. Otherwise the broker
	// dead-lettered it, and x-death says where and why.
	Moved bool

	Origin        string
	Exchange      string
	HasExchange   bool // "" is the default exchange
	RoutingKey    string
	HasRoutingKey bool
	FailedAt      time.Time

	MessageType  string
	ErrorType    string
	ErrorMessage string
	// Caveat says why sending the message back may not give its consumer a fresh
	// start. It is fixed text, with nothing from the message.
	Caveat string
}

// framework knows one framework's conventions.
type framework interface {
	// marks lists the headers of which any one makes read worth calling.
	marks() []string
	// hasShape reports, in a few comparisons, whether read is worth calling for a message with none of the marks.
	hasShape(m *Message) bool
	// read reports false if the message is not this framework's after all.
	read(m *Message) (Report, bool)
	// undo changes the header, and the body if that is an envelope, to what the consumer should get.
	// It is called only after read has reported true.
	undo(m *Message)
}

// frameworks is in order of precedence, and has at most 32 entries.
var frameworks = []framework{spring{}}

// marked has, for each header, a bit for each framework that it is a mark of.
var marked = func() map[string]uint32 {
	bits := map[string]uint32{}
	for i, f := range frameworks {
		for _, name := range f.marks() {
			bits[name] |= 1 << i
		}
	}
	return bits
}()

func recognise(m *Message) (framework, Report) {
	var candidates uint32
	for name := range m.Header.Headers.Fields() {
		candidates |= marked[name]
	}
	for i, f := range frameworks {
		if candidates&(1<<i) == 0 && !f.hasShape(m) {
			continue
		}
		if report, ok := f.read(m); ok {
			return f, report
		}
	}
	return nil, Report{}
}

// Read returns the zero value unless a framework is recognised.
func Read(m *Message) Report {
	_, report := recognise(m)
	return report
}

// Undo is Read, and also takes the failure marks off m. It leaves the broker's own headers.
func Undo(m *Message) Report {
	f, report := recognise(m)
	if f != nil {
		f.undo(m)
	}
	return report
}

// text returns a header that is a string or bytes, or "".
func (m *Message) text(name string) string {
	text, _ := m.Header.Headers.Get(name).Text()
	return text
}

// strip removes the headers that spent reports.
func (m *Message) strip(spent func(name string) bool) {
	m.Header.Headers = wire.Table(m.Header.Headers.AppendWithout(nil, spent))
}
