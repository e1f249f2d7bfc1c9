package framework

import (
	"github.com/go-json-experiment/json/jsontext"

	"coroner/triage/wire"
)

const (
	// maxDepth bounds the nesting of a header from an envelope, and so how often a byte is scanned.
	maxDepth = 16

	caveatDropped = "a property or header in its envelope cannot be sent, and is left out"
)

// properties is a message's properties as an envelope records them in JSON.
// Expiration is not read, because it is never sent back.
type properties struct {
	ContentType, ContentEncoding loose[string]
	CorrelationID, MessageID     loose[string]
	ReplyTo, Type, UserID, AppID loose[string]
	DeliveryMode, Priority       loose[uint8]
	Timestamp, Headers           jsontext.Value
}

// unwrapper turns recorded properties into real ones, leaving out what AMQP cannot carry.
type unwrapper struct {
	dropped bool
}

// converter returns the absent value for JSON that it cannot convert.
type converter func(value jsontext.Value, depth int) wire.Value

func (u *unwrapper) header(p *properties, convert converter) wire.Header {
	h := wire.Header{
		ContentType: u.short(p.ContentType), ContentEncoding: u.short(p.ContentEncoding),
		CorrelationID: u.short(p.CorrelationID), MessageID: u.short(p.MessageID),
		ReplyTo: u.short(p.ReplyTo), Type: u.short(p.Type), UserID: u.short(p.UserID), AppID: u.short(p.AppID),
		DeliveryMode: p.DeliveryMode.value, Priority: p.Priority.value,
	}
	if t := moment(u.plain(p.Timestamp, maxDepth)); !t.IsZero() {
		h.Timestamp = t.Unix()
	}
	if p.Headers.Kind() == '{' {
		h.Headers, _ = u.container(p.Headers, 0, convert).Table()
	}
	return h
}

func (u *unwrapper) short(property loose[string]) string {
	if len(property.value) > wire.MaxShort {
		u.dropped = true
		return ""
	}
	return property.value
}

// container converts an object to a table, and an array to an array.
func (u *unwrapper) container(value jsontext.Value, depth int, convert converter) wire.Value {
	isTable := value.Kind() == '{'
	if depth >= maxDepth || !isTable && value.Kind() != '[' {
		return wire.Value{}
	}
	var encoded []byte
	for name, member := range members(value) {
		switch converted := convert(member, depth+1); {
		case converted.Kind() == 0 || len(name) > wire.MaxShort:
			u.dropped = true
		case isTable:
			encoded = wire.AppendField(encoded, name, converted)
		default:
			encoded = converted.Append(encoded)
		}
	}
	if isTable {
		return wire.Nested(encoded)
	}
	return wire.Array(encoded)
}

// plain is the converter for JSON that does not say which AMQP type it had.
func (u *unwrapper) plain(value jsontext.Value, depth int) wire.Value {
	switch value.Kind() {
	case 'n':
		return wire.Void()
	case 't', 'f':
		return scalar(value, wire.Bool)
	case '"':
		return scalar(value, wire.String)
	case '0':
		if n, ok := decode[int64](value); ok {
			return wire.Int(wire.KindInt64, n)
		}
		return scalar(value, wire.Float64)
	default:
		return u.container(value, depth, u.plain)
	}
}

// scalar returns the absent value unless the JSON is a T.
func scalar[T any](value jsontext.Value, encode func(T) wire.Value) wire.Value {
	if decoded, ok := decode[T](value); ok {
		return encode(decoded)
	}
	return wire.Value{}
}
