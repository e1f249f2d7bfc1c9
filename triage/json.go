package triage

import (
	"encoding/base64"
	"math"
	"strconv"
	"time"

	"coroner/triage/wire"
)

// Limits on the JSON copy of the headers. The stored frame has none.
const (
	maxJSONDepth = 100
	maxJSONBytes = 4 << 20
	omittedJSON  = `"(omitted: see header_frame)"`
)

// HeaderJSON returns all the headers of a content-header frame, and the properties that have no column, as JSON objects.
func HeaderJSON(frame string) (headers, properties []byte) {
	header, _ := wire.ParseHeader(frame)
	return appendTableJSON(make([]byte, 0, 2*len(header.Headers)+2), header.Headers, 1, ImpliedNone), appendPropertiesJSON(nil, &header)
}

// appendTableJSON appends a JSON object that jsonb accepts, whatever the table holds.
func appendTableJSON(dst []byte, table wire.Table, depth int, omit Implied) []byte {
	dst = append(dst, '{')
	for name, value := range table.Fields() {
		if len(dst) > maxJSONBytes {
			break
		}
		if !omit.covers(name) {
			dst = appendValueJSON(appendKey(dst, name), value, depth)
		}
	}
	return append(dst, '}')
}

func appendArrayJSON(dst []byte, array wire.Value, depth int) []byte {
	dst = append(dst, '[')
	for element := range array.Elements() {
		if len(dst) > maxJSONBytes {
			break
		}
		dst = appendValueJSON(appendComma(dst), element, depth)
	}
	return append(dst, ']')
}

func appendValueJSON(dst []byte, v wire.Value, depth int) []byte {
	switch v.Kind() {
	case wire.KindString, wire.KindBytes:
		return appendTextJSON(dst, v)
	case wire.KindTable, wire.KindArray:
		if depth >= maxJSONDepth {
			return append(dst, omittedJSON...)
		}
		if table, ok := v.Table(); ok {
			return appendTableJSON(dst, table, depth+1, ImpliedNone)
		}
		return appendArrayJSON(dst, v, depth+1)
	case wire.KindTimestamp:
		seconds, _ := v.Int()
		return appendTimestamp(dst, seconds)
	case wire.KindBool:
		b, _ := v.Bool()
		return strconv.AppendBool(dst, b)
	case wire.KindFloat32, wire.KindFloat64:
		return appendFloatJSON(dst, v)
	case wire.KindDecimal:
		digits, scale, _ := v.Decimal()
		dst = append(strconv.AppendInt(dst, int64(digits), 10), "e-"...)
		return strconv.AppendInt(dst, int64(scale), 10)
	case wire.KindVoid:
		return append(dst, "null"...)
	default:
		n, _ := v.Int()
		return strconv.AppendInt(dst, n, 10)
	}
}

func appendTextJSON(dst []byte, v wire.Value) []byte {
	text, _ := v.Text()
	switch {
	case len(text) > maxJSONBytes/4:
		return append(dst, omittedJSON...)
	case v.Kind() == wire.KindBytes && !isText(text):
		dst = base64.StdEncoding.AppendEncode(append(dst, `{"base64":"`...), []byte(text))
		return append(dst, `"}`...)
	default:
		return appendString(dst, text)
	}
}

func appendFloatJSON(dst []byte, v wire.Value) []byte {
	f, _ := v.Float()
	bits := 64
	if v.Kind() == wire.KindFloat32 {
		bits = 32
	}
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return appendString(dst, strconv.FormatFloat(f, 'g', -1, bits))
	}
	return strconv.AppendFloat(dst, f, 'g', -1, bits)
}

// appendTimestamp appends RFC 3339 text, or the number itself if it is no date.
func appendTimestamp(dst []byte, seconds int64) []byte {
	if !isCalendarTime(seconds) {
		return strconv.AppendInt(dst, seconds, 10)
	}
	dst = time.Unix(seconds, 0).UTC().AppendFormat(append(dst, '"'), time.RFC3339)
	return append(dst, '"')
}

func appendPropertiesJSON(dst []byte, h *wire.Header) []byte {
	text := func(name, value string) {
		if value != "" {
			dst = appendString(appendKey(dst, name), value)
		}
	}
	number := func(name string, value uint8) {
		if value != 0 {
			dst = strconv.AppendInt(appendKey(dst, name), int64(value), 10)
		}
	}
	dst = append(dst, '{')
	text("app_id", h.AppID)
	text("content_encoding", h.ContentEncoding)
	number("delivery_mode", h.DeliveryMode)
	text("expiration", h.Expiration)
	number("priority", h.Priority)
	text("reply_to", h.ReplyTo)
	if h.Timestamp != 0 {
		dst = appendTimestamp(appendKey(dst, "timestamp"), h.Timestamp)
	}
	text("user_id", h.UserID)
	return append(dst, '}')
}

func appendKey(dst []byte, name string) []byte {
	return append(appendString(appendComma(dst), name), ':')
}

// appendComma separates a member from the one before it, if there is one.
func appendComma(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '{' || last == '[' {
		return dst
	}
	return append(dst, ',')
}

func appendString(dst []byte, s string) []byte {
	const hex = "0123456789abcdef"
	s = CleanText(s)
	dst = append(dst, '"')
	copied := 0
	for i := range len(s) {
		if c := s[i]; c < ' ' || c == '"' || c == '\\' {
			dst = append(append(dst, s[copied:i]...), '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
			copied = i + 1
		}
	}
	return append(append(dst, s[copied:]...), '"')
}
