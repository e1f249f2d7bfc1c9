// Package triage says what a dead letter is and what should become of it: why
// and where it died, its group, its route, and how it is sent back. It does no I/O.
package triage

import (
	"bytes"
	"cmp"
	"sync"
	"time"
	"unicode/utf8"

	"coroner/triage/framework"
	"coroner/triage/wire"
)

// Message is one delivery from a DLQ, byte for byte.
type Message struct {
	Exchange    string // the exchange that routed it to the DLQ
	RoutingKey  string // the key it was routed to the DLQ with
	Redelivered bool
	Header      string // the payload of the content-header frame
	Body        []byte
}

// DLQ names a dead-letter queue.
type DLQ struct {
	Source string
	Vhost  string
	Queue  string
}

// Letter is a message and what was understood of it. Message is the truth;
// all other text is a copy made safe to store, and "" means absent.
type Letter struct {
	Message Message
	Verdict
	Digest Digest
	Death  Digest // equal for the copies that a DLX sends to several DLQs
	// Sent is the re-publish that the message says it came from, or zero. Such a
	// letter is routed only once its parent has been looked up.
	Sent SendID
	Lineage
	Routing

	MessageID     string
	CorrelationID string
	MessageType   string
	ContentType   string
	Framework     string
	Caveat        string // why its framework may not give it a fresh start
	NeedsPerson   bool   // the caveat is too grave for a route to send it
	ErrorType     string
	ErrorMessage  string
	Error         string // the two before, masked
	BodyIsText    bool   // valid UTF-8 with no NUL
	Implied       Implied
	Headers       string // a JSON object of the headers that are not implied
	Properties    string // a JSON object of the properties not named above
}

// scratchBuffer is room to encode the header of an ordinary message without allocating.
type scratchBuffer [8 << 10]byte

var scratchBuffers = sync.Pool{New: func() any { return new(scratchBuffer) }}

// Examine is that of rules which name no headers of their own.
func Examine(dlq DLQ, m Message) *Letter { return new(Rules).Examine(dlq, m) }

// Examine makes a letter of a message that came from dlq. It cannot fail:
// whatever is malformed is left out of the copies and stays in the message.
func (r *Rules) Examine(dlq DLQ, m Message) *Letter {
	header, _ := wire.ParseHeader(m.Header) // what precedes any damage is still worth having
	record := readRecord(header.Headers)
	letter := &Letter{
		Message:       m,
		Verdict:       classify(dlq.Queue, m.RoutingKey, &record),
		MessageID:     cleanName(header.MessageID),
		CorrelationID: cleanName(header.CorrelationID),
		MessageType:   cleanName(header.Type),
		ContentType:   cleanName(header.ContentType),
		BodyIsText:    bytes.IndexByte(m.Body, 0) < 0 && utf8.Valid(m.Body),
	}
	report := framework.Read(m.forFramework(dlq.Queue, &header))
	if r.Headers.complete(&report, header.Headers, letter.Origin != "") || report.Framework != "" {
		letter.believe(&report)
		record.send = cmp.Or(record.send, ParseSendID(report.Sent))
	}
	if letter.Sent = record.send; letter.Sent == (SendID{}) { // otherwise Adopt may change the verdict
		letter.Implied = implied(&record, &letter.Verdict)
	}

	buffer := scratchBuffers.Get().(*scratchBuffer)
	defer scratchBuffers.Put(buffer)
	scratch := buffer[:0]
	letter.Death, letter.Digest = digests(scratch, dlq, m, &header, letter.DiedAt)
	letter.Headers = string(appendTableJSON(scratch, header.Headers, 1, letter.Implied))
	letter.Properties = string(appendPropertiesJSON(scratch, &header))
	return letter
}

func (m *Message) forFramework(dlq string, header *wire.Header) *framework.Message {
	return &framework.Message{Queue: dlq, Exchange: m.Exchange, RoutingKey: m.RoutingKey, Header: *header, Body: m.Body}
}

// believe takes a framework's record. If the framework moved the message, that
// wins over x-death, which may be left from a retry delay queue.
func (l *Letter) believe(r *framework.Report) {
	l.Framework, l.Caveat, l.NeedsPerson = r.Framework, r.Caveat, r.NeedsPerson()
	l.MessageType = cmp.Or(cleanName(r.MessageType), l.MessageType)
	l.ErrorType, l.ErrorMessage = cleanName(r.ErrorType), Clip(CleanText(r.ErrorMessage[:min(len(r.ErrorMessage), 2*maxErrorBytes)]), maxErrorBytes)
	l.Error = Summarise(l.ErrorType, l.ErrorMessage)
	if !r.Moved {
		return
	}
	if l.Reason != Rejected { // otherwise x-death knows the consumer's queue
		l.Origin, l.Exchange, l.HasExchange = "", "", false
	}
	l.Reason, l.Origin = Rejected, cmp.Or(cleanName(r.Origin), cleanName(replayedTo(r.Exchange)), l.Origin)
	if r.HasExchange {
		l.Exchange, l.HasExchange = cleanName(r.Exchange), true
	}
	if r.HasRoutingKey {
		l.RoutingKey = cleanName(r.RoutingKey)
	}
	if l.DiedAt, l.Repeat = (time.Time{}), false; isCalendarTime(r.FailedAt.Unix()) {
		l.DiedAt = r.FailedAt.UTC()
	}
}

// Size is the bytes of header and body.
func (m *Message) Size() int { return len(m.Header) + len(m.Body) }
