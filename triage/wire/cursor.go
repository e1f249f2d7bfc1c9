package wire

import "encoding/binary"

// cursor reads from the front of a string. Once a read runs past the end it
// is failed, and every later read returns "".
type cursor struct {
	rest   string
	failed bool
}

func (c *cursor) take(n uint64) string {
	if c.failed || n > uint64(len(c.rest)) {
		c.failed = true
		return ""
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

// takeSized reads a length of prefix bytes, and then that many bytes.
func (c *cursor) takeSized(prefix int) string {
	return c.take(bigEndian(c.take(uint64(prefix))))
}

func bigEndian(s string) uint64 {
	var n uint64
	for i := range len(s) {
		n = n<<8 | uint64(s[i])
	}
	return n
}

// AppendSized appends s as an AMQP long string: its length, then its bytes.
func AppendSized(dst []byte, s string) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(s))), s...)
}
