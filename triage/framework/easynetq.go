package framework

import (
	"encoding/base64"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"coroner/triage/wire"
)

const (
	caveatBinary  = "EasyNetQ recorded its body as text, which has damaged any binary data"
	caveatBase64  = "EasyNetQ may have recorded its body as base64, which is not decoded"
	caveatUntyped = "EasyNetQ recorded its headers without their types, so text may go back as base64"
)

// easyNetQ publishes a new message, whose JSON body holds the one that failed.
type easyNetQ struct{}

type easyNetQError struct {
	Exchange, RoutingKey, Message *string
	Queue, Exception, DateTime    loose[string]
	BasicProperties               loose[properties]
}

func (easyNetQ) marks() []string { return nil }

func (easyNetQ) hasShape(_, typeProperty string, _ []byte) bool {
	return strings.HasPrefix(typeProperty, "EasyNetQ.SystemMessages.Error")
}

func (easyNetQ) read(m *Message) (Report, bool) {
	e, ok := decode[easyNetQError](m.Body)
	if !ok || e.Message == nil {
		return Report{}, false
	}
	var u typedUnwrapper
	inner := u.header(&e.BasicProperties.value, u.typed)
	r := Report{
		Framework: "easynetq", Moved: true, Origin: e.Queue.value, FailedAt: dotNetTime(e.DateTime.value),
		MessageType: inner.Type, Sent: recordedSend(inner.Headers),
	}
	if r.HasExchange = e.Exchange != nil; r.HasExchange {
		r.Exchange = *e.Exchange
	}
	if r.HasRoutingKey = e.RoutingKey != nil; r.HasRoutingKey {
		r.RoutingKey = *e.RoutingKey
	}
	r.ErrorType, r.ErrorMessage = dotNetException(e.Exception.value)
	switch {
	case strings.ContainsRune(*e.Message, utf8.RuneError):
		r.Caveat = caveatBinary
	case fromBase64(*e.Message) != "":
		r.Caveat = caveatBase64
	case u.dropped:
		r.Caveat = caveatDropped
	case u.untyped:
		r.Caveat = caveatUntyped
	}
	return r, true
}

func (easyNetQ) undo(m *Message) {
	e, _ := decode[easyNetQError](m.Body)
	var u typedUnwrapper
	m.Header, m.Body = u.header(&e.BasicProperties.value, u.typed), []byte(*e.Message)
}

// recordedSend also finds the header where a serializer without types has left
// it as base64, bare or under $value. A send's id is never valid base64.
func recordedSend(headers wire.Table) string {
	text := textIn(headers, SendHeader)
	if boxed, ok := headers.Get(SendHeader).Table(); ok {
		text = textIn(boxed, "$value")
	}
	if decoded := fromBase64(text); decoded != "" {
		return decoded
	}
	return text
}

// fromBase64 returns "" unless all of text is base64.
func fromBase64(text string) string {
	decoded, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return ""
	}
	return string(decoded)
}

// dotNetTime also reads the old /Date(milliseconds+zone)/, whose number is in UTC whatever the zone.
func dotNetTime(text string) time.Time {
	number, ok := strings.CutPrefix(text, "/Date(")
	if end := strings.IndexAny(number, "+-)"); ok && end > 0 {
		if milliseconds, err := strconv.ParseInt(number[:end], 10, 64); err == nil {
			return time.UnixMilli(milliseconds).UTC()
		}
	}
	return parseTime(text)
}

// typedUnwrapper reads the {"Type": code, "Value": …} headers of the default serializer.
type typedUnwrapper struct {
	unwrapper
	untyped bool
}

// headerType is EasyNetQ's JsonHeaderType.
type headerType int

const (
	typeNull headerType = iota + 1
	typeBool
	typeUint8
	typeInt8
	typeInt16
	typeInt32
	typeUint32
	typeInt64
	typeFloat32
	typeFloat64
	typeDecimal
	typeTimestamp
	typeString
	typeBytes
	typeList
	typeTable
	typeBinary
)

var integerKinds = map[headerType]wire.Kind{
	typeUint8: wire.KindUint8, typeInt8: wire.KindInt8, typeInt16: wire.KindInt16, typeInt32: wire.KindInt32,
	typeUint32: wire.KindUint32, typeInt64: wire.KindInt64, typeTimestamp: wire.KindTimestamp,
}

func (u *typedUnwrapper) typed(value jsontext.Value, depth int) wire.Value {
	box, _ := decode[struct {
		Type  headerType
		Value jsontext.Value
	}](value)
	if kind, ok := integerKinds[box.Type]; ok {
		return scalar(box.Value, func(n int64) wire.Value { return wire.Int(kind, n) })
	}
	switch box.Type {
	case typeNull:
		return wire.Void()
	case typeBool:
		return scalar(box.Value, wire.Bool)
	case typeFloat32:
		return scalar(box.Value, wire.Float32)
	case typeFloat64:
		return scalar(box.Value, wire.Float64)
	case typeDecimal:
		return decimal(string(box.Value))
	case typeString:
		return scalar(box.Value, wire.String)
	case typeBytes: // which is how .NET's client presents a string
		return scalar(box.Value, func(b []byte) wire.Value { return wire.String(string(b)) })
	case typeBinary:
		return scalar(box.Value, wire.Bytes)
	case typeList, typeTable:
		return u.container(box.Value, depth, u.typed)
	default:
		u.untyped = true
		return u.plain(value, depth)
	}
}

func decimal(number string) wire.Value {
	whole, fraction, _ := strings.Cut(number, ".")
	digits, err := strconv.ParseInt(whole+fraction, 10, 32)
	if err != nil || len(fraction) > math.MaxUint8 {
		return wire.Value{}
	}
	return wire.Decimal(int32(digits), uint8(len(fraction)))
}
