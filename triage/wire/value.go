package wire

import (
	"encoding/binary"
	"math"
)

// MaxShort is the most bytes that a field's name or a text property can have.
const MaxShort = 255

// Void returns the null value.
func Void() Value { return Value{kind: KindVoid} }

// Bool returns a boolean.
func Bool(b bool) Value {
	if b {
		return Value{KindBool, "\x01"}
	}
	return Value{KindBool, "\x00"}
}

// Int returns an integer or a timestamp, or the absent value if that kind cannot hold n.
func Int(kind Kind, n int64) Value {
	// A decoder finds the kind's width, and reading back finds an overflow.
	sample, _, _ := cutValue(string(kind) + "\x00\x00\x00\x00\x00\x00\x00\x00")
	v := Value{kind, lowBytes(uint64(n), len(sample.raw))}
	if held, ok := v.Int(); !ok || held != n {
		return Value{}
	}
	return v
}

// Float32 returns a single-precision number.
func Float32(f float32) Value { return Value{KindFloat32, lowBytes(uint64(math.Float32bits(f)), 4)} }

// Float64 returns a double-precision number.
func Float64(f float64) Value { return Value{KindFloat64, lowBytes(math.Float64bits(f), 8)} }

// Decimal returns digits / 10^scale.
func Decimal(digits int32, scale uint8) Value {
	return Value{KindDecimal, lowBytes(uint64(scale)<<32|uint64(uint32(digits)), 5)}
}

// String returns a long string.
func String(s string) Value { return Value{KindString, s} }

// Bytes returns a byte array.
func Bytes(b []byte) Value { return Value{KindBytes, string(b)} }

// Array returns an array of the elements that Value.Append wrote.
func Array(elements []byte) Value { return Value{KindArray, string(elements)} }

// Nested returns a table of the fields that AppendField wrote.
func Nested(fields []byte) Value { return Value{KindTable, string(fields)} }

func lowBytes(n uint64, width int) string {
	return string(binary.BigEndian.AppendUint64(nil, n)[8-width:])
}

// Append appends v, which must not be absent, as an element of an array.
func (v Value) Append(dst []byte) []byte {
	dst = append(dst, byte(v.kind))
	switch v.kind {
	case KindString, KindBytes, KindArray, KindTable:
		return AppendSized(dst, v.raw)
	default:
		return append(dst, v.raw...)
	}
}

// AppendField appends a field. Its name must not be over MaxShort, nor its value absent.
func AppendField(dst []byte, name string, v Value) []byte { return v.Append(AppendShort(dst, name)) }
