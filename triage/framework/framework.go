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
	// Sent is the SendHeader among the headers inside an envelope.
	Sent string
}

// SendHeader marks a message that Coroner has sent back.
const SendHeader = "x-coroner-send"

// NeedsPerson reports a caveat under which sending the message back can lose, damage or repeat it.
func (r *Report) NeedsPerson() bool {
	switch r.Caveat {
	case caveatFailureStamp, caveatStillRetried, caveatBinary, caveatBase64, caveatDelayQueue:
		return true
	}
	return false
}

// framework knows one framework's conventions.
type framework interface {
	// marks lists the headers of which any one makes read worth calling.
	marks() []string
	// read reports false if the message is not this framework's after all.
	read(m *Message) (Report, bool)
	// undo changes the header, and the body if that is an envelope, to what the consumer should get.
	// It is called only after read has reported true.
	undo(m *Message)
}

// shaped is a framework whose messages may have none of its marks.
type shaped interface {
	// hasShape reports, in a few comparisons, whether read is worth calling.
	hasShape(queue, typeProperty string, body []byte) bool
}

// frameworks is in order of precedence, and has at most 32 entries. Those that
// never move a message come last, as another may have moved one of theirs.
var frameworks = []framework{
	easyNetQ{}, sneakers{}, massTransit{}, nServiceBus{}, rebus{}, wolverine{},
	cloudStream{}, spring{}, rascal{}, symfony{}, celery{}, dramatiq{},
}

// marked has, for each header, a bit for each framework that it is a mark of.
// shapes has the same indexes as frameworks, with nil for one that is not shaped.
var marked, shapes = func() (map[string]uint32, []shaped) {
	bits, shapes := map[string]uint32{}, make([]shaped, len(frameworks))
	for i, f := range frameworks {
		for _, name := range f.marks() {
			bits[name] |= 1 << i
		}
		shapes[i], _ = f.(shaped)
	}
	return bits, shapes
}()

func recognise(m *Message) (framework, Report) {
	var candidates uint32
	for name := range m.Header.Headers.Fields() {
		candidates |= marked[name]
	}
	for i, s := range shapes {
		if s != nil && s.hasShape(m.Queue, m.Header.Type, m.Body) {
			candidates |= 1 << i
		}
	}
	if candidates == 0 {
		return nil, Report{}
	}
	escaping := *m // so that the caller's stays on its stack
	for i, f := range frameworks {
		if candidates&(1<<i) == 0 {
			continue
		}
		if report, ok := f.read(&escaping); ok && report.reconcile(m.lastDeath()) {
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
		escaping := *m
		f.undo(&escaping)
		*m = escaping
	}
	return report
}
