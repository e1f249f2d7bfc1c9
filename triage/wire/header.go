// Package wire reads and rewrites AMQP 0-9-1 content headers as RabbitMQ has them.
//
// It decodes lazily and without copying: every result is a substring of the
// frame. Nothing limits the size or nesting of a table, so any header that a
// broker can send can be read.
package wire

import (
	"errors"
	"slices"
	"strings"
)

// ErrMalformed reports a frame that ends in the middle of a property.
var ErrMalformed = errors.New("malformed content header")

// Header holds the properties of one message. An absent property is its zero value.
type Header struct {
	ContentType     string
	ContentEncoding string
	Headers         Table
	DeliveryMode    uint8
	Priority        uint8
	CorrelationID   string
	ReplyTo         string
	Expiration      string
	MessageID       string
	Timestamp       int64 // as sent; meant to be Unix seconds
	Type            string
	UserID          string
	AppID           string

	flags         uint16
	before, after string // the encoded properties on either side of Headers
	trailing      string // what follows app_id: the obsolete cluster_id
}

const (
	flagContentType = 1 << (15 - iota)
	flagContentEncoding
	flagHeaders
	flagDeliveryMode
	flagPriority
	flagCorrelationID
	flagReplyTo
	flagExpiration
	flagMessageID
	flagTimestamp
	flagType
	flagUserID
	flagAppID
)

// A frame starts with a class, a weight, the size of the body and the property flags.
const (
	bodySizeAt   = 4
	flagsAt      = 12
	propertiesAt = 14
)

// BodySize returns the length of the body that follows the frame.
func BodySize(frame string) (uint64, error) {
	if len(frame) < propertiesAt {
		return 0, ErrMalformed
	}
	return bigEndian(frame[bodySizeAt:flagsAt]), nil
}

// ParseHeader reads the payload of a content-header frame. With ErrMalformed
// it also returns the properties that came before the damage.
func ParseHeader(frame string) (Header, error) {
	if len(frame) < propertiesAt {
		return Header{after: frame}, ErrMalformed
	}
	h := Header{flags: uint16(bigEndian(frame[flagsAt:propertiesAt]))}
	c := cursor{rest: frame[propertiesAt:]}
	sized := func(flag uint16, prefix int) string {
		if h.flags&flag == 0 {
			return ""
		}
		return c.takeSized(prefix)
	}
	number := func(flag uint16, width uint64) uint64 {
		if h.flags&flag == 0 {
			return 0
		}
		return bigEndian(c.take(width))
	}

	h.ContentType = sized(flagContentType, 1)
	h.ContentEncoding = sized(flagContentEncoding, 1)
	h.before = frame[propertiesAt : len(frame)-len(c.rest)]
	h.Headers = Table(sized(flagHeaders, 4))
	h.after = c.rest
	h.DeliveryMode = uint8(number(flagDeliveryMode, 1))
	h.Priority = uint8(number(flagPriority, 1))
	h.CorrelationID = sized(flagCorrelationID, 1)
	h.ReplyTo = sized(flagReplyTo, 1)
	h.Expiration = sized(flagExpiration, 1)
	h.MessageID = sized(flagMessageID, 1)
	h.Timestamp = int64(number(flagTimestamp, 8))
	h.Type = sized(flagType, 1)
	h.UserID = sized(flagUserID, 1)
	h.AppID = sized(flagAppID, 1)
	if c.failed {
		return h, ErrMalformed
	}
	h.trailing = c.rest
	return h, nil
}

// AppendCanonical appends a form of h that is equal for two headers exactly
// when they differ in nothing but the omitted fields and the order of the
// others. The broker sorts a table when it adds a field, so order means nothing.
func (h *Header) AppendCanonical(dst []byte, omit []string) []byte {
	type field struct{ name, encoded string }
	fields := make([]field, 0, 24)
	rest := string(h.Headers)
	for {
		name, _, next, ok := cutField(rest)
		if !ok {
			break
		}
		if !slices.Contains(omit, name) {
			fields = append(fields, field{name, rest[:len(rest)-len(next)]})
		}
		rest = next
	}
	slices.SortStableFunc(fields, func(a, b field) int { return strings.Compare(a.name, b.name) })

	flags := h.flags &^ flagHeaders
	dst = append(dst, byte(flags>>8), byte(flags))
	dst = AppendSized(dst, h.before)
	dst = AppendSized(dst, h.after)
	dst = AppendSized(dst, rest)
	for _, f := range fields {
		dst = append(dst, f.encoded...)
	}
	return dst
}
