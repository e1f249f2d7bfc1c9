package triage

import (
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"coroner/triage/framework"
	"coroner/triage/wire"
)

// The headers that Coroner adds.
const (
	SendHeader   = framework.SendHeader
	UserIDHeader = "x-coroner-user-id"
)

const replayPrefix = "coroner.replay."

// ReplayExchange names the fanout exchange that leads to a queue and to no other.
func ReplayExchange(queue string) string {
	name, longest := replayPrefix+queue, maxNameBytes
	if utf8.RuneCountInString(name) < len(name) {
		longest = 128 // the broker crashes on an error that quotes a long name unless it is ASCII
	}
	if len(name) <= longest {
		return name
	}
	hash := fingerprint(queue)
	suffix := "." + hex.EncodeToString(hash[:])
	return strings.ToValidUTF8(name[:longest-len(suffix)], "") + suffix
}

// replayedTo undoes ReplayExchange. It returns "" for any other exchange, and
// for a name so long that it may have been shortened.
func replayedTo(exchange string) string {
	if queue, ok := strings.CutPrefix(exchange, replayPrefix); ok && len(exchange) <= 128-utf8.UTFMax {
		return queue
	}
	return ""
}

// Outgoing is a message to publish, byte for byte.
type Outgoing struct {
	ID         SendID
	RoutingKey string
	Header     []byte // the payload of the content-header frame
	Body       []byte
}

// Resend returns a message from dlq as user is to publish it again: with its
// original routing key, and without what would misroute it, expire it or get it refused.
func Resend(dlq string, m Message, id SendID, user string, own *OwnHeaders) (Outgoing, error) {
	header, err := wire.ParseHeader(m.Header)
	if err != nil {
		return Outgoing{}, errMalformed
	}
	record, restored := readRecord(header.Headers), m.forFramework(dlq, &header)
	report := framework.Undo(restored)
	out := Outgoing{ID: id, RoutingKey: m.RoutingKey, Body: restored.Body}
	if header = restored.Header; report.Moved && report.HasRoutingKey {
		out.RoutingKey = report.RoutingKey
	} else if cause := record.history("").cause; cause.hasRoutingKey {
		out.RoutingKey = cause.routingKey
	}
	if len(out.RoutingKey) > maxNameBytes {
		return Outgoing{}, errors.New("its recorded routing key is longer than AMQP allows")
	}

	header.ClearExpiration()
	out.Header = rewrite(header, len(out.Body), user, id, func(name string) bool { return isSpent(name) || own.isMark(name) })
	return out, nil
}

// Restore returns a stored message as user is to put it back in its DLQ, with its history.
func Restore(m Message, user string) (Outgoing, error) {
	header, err := wire.ParseHeader(m.Header)
	if err != nil {
		return Outgoing{}, errMalformed
	}
	frame := rewrite(header, len(m.Body), user, SendID{}, func(name string) bool { return slices.Contains(deliveryCounters, name) })
	return Outgoing{ID: readRecord(header.Headers).send, RoutingKey: m.RoutingKey, Header: frame, Body: m.Body}, nil
}

var errMalformed = errors.New("its properties are malformed")

// rewrite returns a frame without the headers that omit reports, with a token
// unless id is zero, and with a user_id that user may not claim moved to a header.
func rewrite(header wire.Header, bodySize int, user string, id SendID, omit func(string) bool) []byte {
	buffer := scratchBuffers.Get().(*scratchBuffer)
	defer scratchBuffers.Put(buffer)
	foreign := header.UserID != "" && header.UserID != user
	fields := header.Headers.AppendWithout(buffer[:0], func(name string) bool { return omit(name) || foreign && name == UserIDHeader })
	if id != (SendID{}) {
		fields = wire.AppendText(fields, SendHeader, id.String())
	}
	if foreign {
		fields = wire.AppendText(fields, UserIDHeader, header.UserID)
	}
	if header.UserID != user {
		header.ClearUserID()
	}
	header.Headers = wire.Table(fields)
	return header.Append(make([]byte, 0, len(fields)+128), bodySize)
}

// isSpent reports a header that belongs to a message's last journey. RabbitMQ 3
// drops as a cycle a message that is published with its x-death, and CC and BCC
// send copies to other queues.
func isSpent(name string) bool {
	switch name {
	case "x-delivery-count", "x-acquired-count", "CC", "BCC", SendHeader:
		return true
	}
	return ImpliedLast.covers(name)
}
