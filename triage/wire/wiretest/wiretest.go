// Package wiretest gives tests amqp091-go's own table codec, which it does not
// export, as a second opinion on package wire.
package wiretest

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"time"
	// The linkname directives need it.
	_ "unsafe"

	amqp "github.com/rabbitmq/amqp091-go"
	"pgregory.net/rapid"

	"coroner/triage/wire"
)

//go:linkname readTable github.com/rabbitmq/amqp091-go.readTable
func readTable(r io.Reader) (amqp.Table, error)

//go:linkname writeTable github.com/rabbitmq/amqp091-go.writeTable
func writeTable(w io.Writer, table amqp.Table) error

// Encode encodes as the library does, in no fixed order. It panics on a type that AMQP lacks.
func Encode(table amqp.Table) wire.Table {
	var encoded bytes.Buffer
	if err := writeTable(&encoded, table); err != nil {
		panic(err)
	}
	return wire.Table(encoded.Bytes()[4:])
}

// Decode decodes as the library does.
func Decode(table wire.Table) (amqp.Table, error) {
	return readTable(bytes.NewReader(wire.AppendSized(nil, string(table))))
}

// Frame returns a content header with these headers and, unless it is empty, this message id.
func Frame(headers wire.Table, messageID string, bodySize int) string {
	frame := binary.BigEndian.AppendUint64([]byte{0, 60, 0, 0}, uint64(bodySize))
	frame = wire.AppendSized(append(frame, 0x20, 0), string(headers))
	if messageID != "" {
		frame[13] = 0x80
		frame = append(append(frame, byte(len(messageID))), messageID...)
	}
	return string(frame)
}

// Text generates strings of up to 60 bytes, some with NUL or invalid UTF-8.
func Text() *rapid.Generator[string] {
	return rapid.OneOf(
		rapid.StringN(0, 15, 60),
		rapid.Map(rapid.SliceOfN(rapid.Byte(), 0, 60), func(b []byte) string { return string(b) }),
	)
}

// Tables generates tables of every type that a broker passes on.
func Tables() *rapid.Generator[amqp.Table] { return tables(3) }

func tables(depth int) *rapid.Generator[amqp.Table] {
	return rapid.Map(rapid.MapOfN(Text(), values(depth), 0, 6), func(m map[string]any) amqp.Table { return m })
}

func values(depth int) *rapid.Generator[any] {
	kinds := []*rapid.Generator[any]{
		rapid.Just[any](nil), rapid.Bool().AsAny(), Text().AsAny(),
		rapid.Map(Text(), func(s string) any { return []byte(s) }),
		rapid.Int8().AsAny(), rapid.Uint8().AsAny(), rapid.Int16().AsAny(), rapid.Uint16().AsAny(),
		rapid.Int32().AsAny(), rapid.Uint32().AsAny(), rapid.Int64().AsAny(),
		rapid.Float32Range(-math.MaxFloat32, math.MaxFloat32).AsAny(),
		rapid.Float64Range(-math.MaxFloat64, math.MaxFloat64).AsAny(),
		rapid.Map(rapid.Int64(), func(seconds int64) any { return time.Unix(seconds, 0) }),
		rapid.Custom(func(t *rapid.T) any {
			return amqp.Decimal{Scale: rapid.Uint8().Draw(t, "scale"), Value: rapid.Int32().Draw(t, "digits")}
		}),
	}
	if depth > 1 {
		kinds = append(kinds, tables(depth-1).AsAny(), rapid.SliceOfN(values(depth-1), 0, 4).AsAny())
	}
	return rapid.OneOf(kinds...)
}

// ToLibrary converts a table, as package wire reads it, to the library's types.
func ToLibrary(table wire.Table) amqp.Table {
	converted := amqp.Table{}
	for name, value := range table.Fields() {
		converted[name] = toLibrary(value)
	}
	return converted
}

func toLibrary(v wire.Value) any {
	n, _ := v.Int()
	f, _ := v.Float()
	b, _ := v.Bool()
	text, _ := v.Text()
	digits, scale, _ := v.Decimal()
	if table, ok := v.Table(); ok {
		return ToLibrary(table)
	}
	var elements []any
	for element := range v.Elements() {
		elements = append(elements, toLibrary(element))
	}
	return map[wire.Kind]any{
		wire.KindBool: b, wire.KindString: text, wire.KindBytes: []byte(text), wire.KindArray: elements,
		wire.KindInt8: int8(n), wire.KindUint8: uint8(n), wire.KindInt16: int16(n), wire.KindUint16: uint16(n),
		wire.KindInt32: int32(n), wire.KindUint32: uint32(n), wire.KindInt64: n, wire.KindLong: n,
		wire.KindFloat32: float32(f), wire.KindFloat64: f,
		wire.KindTimestamp: time.Unix(n, 0), wire.KindDecimal: amqp.Decimal{Scale: scale, Value: digits},
	}[v.Kind()]
}
