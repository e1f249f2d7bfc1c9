// Package triage says what a dead letter is: why and where it died, which
// group it belongs to, and whether it was seen before. It does no I/O.
package triage

import (
	"bytes"
	"coroner/triage/wire"
	"unicode/utf8"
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

	MessageID     string
	CorrelationID string
	MessageType   string
	ContentType   string
	BodyIsText    bool   // valid UTF-8 with no NUL
	Headers       []byte // a JSON object
	Properties    []byte // a JSON object of the properties not named above
}

// Examine makes a letter of a message that came from dlq. It cannot fail:
// whatever is malformed is left out of the copies and stays in the message.
func Examine(dlq DLQ, m Message) *Letter {
	header, _ := wire.ParseHeader(m.Header) // what precedes any damage is still worth having
	letter := &Letter{
		Message:       m,
		Verdict:       classify(dlq.Queue, m.RoutingKey, header.Headers),
		MessageID:     cleanName(header.MessageID),
		CorrelationID: cleanName(header.CorrelationID),
		MessageType:   cleanName(header.Type),
		ContentType:   cleanName(header.ContentType),
		BodyIsText:    bytes.IndexByte(m.Body, 0) < 0 && utf8.Valid(m.Body),
	}
	letter.Digest = digest(dlq, m, &header, letter.DiedAt)

	json := appendHeadersJSON(make([]byte, 0, len(m.Header)+32), header.Headers)
	split := len(json)
	json = appendPropertiesJSON(json, &header)
	letter.Headers, letter.Properties = json[:split:split], json[split:]
	return letter
}

// Size is the bytes of header and body.
func (m *Message) Size() int { return len(m.Header) + len(m.Body) }
