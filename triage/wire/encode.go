package wire

import "encoding/binary"

// AppendWithout appends the fields of t, byte for byte, but for those that omit reports.
func (t Table) AppendWithout(dst []byte, omit func(name string) bool) []byte {
	for rest := string(t); ; {
		name, _, next, ok := cutField(rest)
		if !ok {
			return append(dst, rest...)
		}
		if !omit(name) {
			dst = append(dst, rest[:len(rest)-len(next)]...)
		}
		rest = next
	}
}

// AppendText appends a field that holds a string.
func AppendText(dst []byte, name, value string) []byte {
	return AppendSized(append(AppendShort(dst, name), byte(KindString)), value)
}

// AppendShort appends an AMQP short string, which must not be over 255 bytes.
func AppendShort(dst []byte, s string) []byte {
	return append(append(dst, byte(len(s))), s...)
}

// ClearExpiration removes the property.
func (h *Header) ClearExpiration() { h.Expiration, h.flags = "", h.flags&^flagExpiration }

// ClearUserID removes the property.
func (h *Header) ClearUserID() { h.UserID, h.flags = "", h.flags&^flagUserID }

// Append appends the payload of a content-header frame. A property is written
// if it is not zero, or if the frame that h was parsed from had it.
func (h *Header) Append(dst []byte, bodySize int) []byte {
	const basicClass = 60
	dst = binary.BigEndian.AppendUint64(append(dst, 0, basicClass, 0, 0), uint64(bodySize))
	flags, at := h.flags, len(dst)
	dst = append(dst, 0, 0)
	present := func(flag uint16, isSet bool) bool {
		if isSet {
			flags |= flag
		}
		return flags&flag != 0
	}
	text := func(flag uint16, value string) {
		if present(flag, value != "") {
			dst = AppendShort(dst, value)
		}
	}
	octet := func(flag uint16, value uint8) {
		if present(flag, value != 0) {
			dst = append(dst, value)
		}
	}

	text(flagContentType, h.ContentType)
	text(flagContentEncoding, h.ContentEncoding)
	if present(flagHeaders, h.Headers != "") {
		dst = AppendSized(dst, string(h.Headers))
	}
	octet(flagDeliveryMode, h.DeliveryMode)
	octet(flagPriority, h.Priority)
	text(flagCorrelationID, h.CorrelationID)
	text(flagReplyTo, h.ReplyTo)
	text(flagExpiration, h.Expiration)
	text(flagMessageID, h.MessageID)
	if present(flagTimestamp, h.Timestamp != 0) {
		dst = binary.BigEndian.AppendUint64(dst, uint64(h.Timestamp))
	}
	text(flagType, h.Type)
	text(flagUserID, h.UserID)
	text(flagAppID, h.AppID)
	binary.BigEndian.PutUint16(dst[at:], flags)
	return append(dst, h.trailing...)
}
