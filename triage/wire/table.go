package wire

import (
	"encoding/binary"
	"iter"
	"math"
)

// Table is an encoded field table, without its length.
type Table string

// Fields yields the fields in wire order. It stops at the first that is malformed.
func (t Table) Fields() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for rest := string(t); ; {
			name, value, next, ok := cutField(rest)
			if !ok || !yield(name, value) {
				return
			}
			rest = next
		}
	}
}

// Get returns the last field of that name, or the absent value.
func (t Table) Get(name string) (found Value) {
	for other, value := range t.Fields() {
		if other == name {
			found = value
		}
	}
	return found
}

func cutField(encoded string) (name string, value Value, rest string, ok bool) {
	if len(encoded) == 0 || len(encoded) <= int(encoded[0]) {
		return "", Value{}, "", false
	}
	end := 1 + int(encoded[0])
	value, rest, ok = cutValue(encoded[end:])
	return encoded[1:end], value, rest, ok
}

// Kind is the tag that gives a value's type on the wire.
type Kind byte

// The kinds that RabbitMQ sends.
const (
	KindBool      Kind = 't'
	KindInt8      Kind = 'b'
	KindUint8     Kind = 'B'
	KindInt16     Kind = 's'
	KindUint16    Kind = 'u'
	KindInt32     Kind = 'I'
	KindUint32    Kind = 'i'
	KindInt64     Kind = 'l'
	KindLong      Kind = 'L' // RabbitMQ reads it as KindInt64
	KindFloat32   Kind = 'f'
	KindFloat64   Kind = 'd'
	KindDecimal   Kind = 'D'
	KindTimestamp Kind = 'T'
	KindString    Kind = 'S'
	KindBytes     Kind = 'x'
	KindArray     Kind = 'A'
	KindTable     Kind = 'F'
	KindVoid      Kind = 'V'
)

// Value is one value of a table or an array. The zero Value is an absent one.
// An accessor that does not fit the kind reports false or yields nothing.
type Value struct {
	kind Kind
	raw  string
}

func cutValue(encoded string) (value Value, rest string, ok bool) {
	if encoded == "" {
		return Value{}, "", false
	}
	kind, rest := Kind(encoded[0]), encoded[1:]
	var size uint64
	switch kind {
	case KindVoid:
	case KindBool, KindInt8, KindUint8:
		size = 1
	case KindInt16, KindUint16:
		size = 2
	case KindInt32, KindUint32, KindFloat32:
		size = 4
	case KindDecimal:
		size = 5
	case KindInt64, KindLong, KindFloat64, KindTimestamp:
		size = 8
	case KindString, KindBytes, KindArray, KindTable:
		if len(rest) < 4 {
			return Value{}, "", false
		}
		size, rest = uint64(binary.BigEndian.Uint32([]byte(rest[:4]))), rest[4:]
	default:
		return Value{}, "", false
	}
	if size > uint64(len(rest)) {
		return Value{}, "", false
	}
	return Value{kind, rest[:size]}, rest[size:], true
}

// Kind returns the type of v, or zero if it is absent.
func (v Value) Kind() Kind { return v.kind }

// Bool returns the value of a boolean.
func (v Value) Bool() (value, ok bool) {
	return v.kind == KindBool && v.raw != "\x00", v.kind == KindBool
}

// Int returns the value of an integer of any width, or the seconds of a timestamp.
func (v Value) Int() (int64, bool) {
	switch v.kind {
	case KindInt8, KindInt16, KindInt32, KindInt64, KindLong, KindTimestamp:
		unused := 64 - 8*len(v.raw)
		return int64(bigEndian(v.raw)) << unused >> unused, true
	case KindUint8, KindUint16, KindUint32:
		return int64(bigEndian(v.raw)), true
	default:
		return 0, false
	}
}

// Float returns the value of a floating-point number of either width.
func (v Value) Float() (float64, bool) {
	switch v.kind {
	case KindFloat32:
		return float64(math.Float32frombits(uint32(bigEndian(v.raw)))), true
	case KindFloat64:
		return math.Float64frombits(bigEndian(v.raw)), true
	default:
		return 0, false
	}
}

// Decimal returns a decimal, whose value is digits / 10^scale.
func (v Value) Decimal() (digits int32, scale uint8, ok bool) {
	if v.kind != KindDecimal {
		return 0, 0, false
	}
	return int32(bigEndian(v.raw[1:])), v.raw[0], true
}

// Text returns the bytes of a string or a byte array. They need not be UTF-8.
func (v Value) Text() (string, bool) {
	if v.kind != KindString && v.kind != KindBytes {
		return "", false
	}
	return v.raw, true
}

// Table returns a nested table.
func (v Value) Table() (Table, bool) {
	if v.kind != KindTable {
		return "", false
	}
	return Table(v.raw), true
}

// Elements yields the values of an array. It stops at the first that is malformed.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if v.kind != KindArray {
			return
		}
		for rest := v.raw; ; {
			element, next, ok := cutValue(rest)
			if !ok || !yield(element) {
				return
			}
			rest = next
		}
	}
}
