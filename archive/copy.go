package archive

import (
	"bytes"
	"encoding/binary"
	"io"
	"time"
)

// copyStream is an io.Reader of rows in COPY's binary format. pgx's own encoder
// boxes every value and copies every body; this one allocates nothing for a row
// and reads bodies where they lie.
type copyStream struct {
	rows   []row
	encode func(*copyStream, *row)
	buffer bytes.Buffer
	tail   []byte // a long last field, to be read after buffer
	ended  bool
}

const copyChunk = 60 << 10

func newCopyStream(rows []row, encode func(*copyStream, *row)) *copyStream {
	s := &copyStream{rows: rows, encode: encode}
	s.buffer.Grow(min(copyChunk, 2048*len(rows)) + 8192)
	s.buffer.WriteString("PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00") // signature, flags, extension
	return s
}

func (s *copyStream) Read(p []byte) (int, error) {
	for len(s.rows) > 0 && len(s.tail) == 0 && s.buffer.Len() < copyChunk {
		s.encode(s, &s.rows[0])
		s.rows = s.rows[1:]
	}
	if len(s.rows) == 0 && len(s.tail) == 0 && !s.ended {
		s.ended = true
		s.fields(-1)
	}
	n, _ := s.buffer.Read(p)
	if s.buffer.Len() == 0 {
		copied := copy(p[n:], s.tail)
		s.tail, n = s.tail[copied:], n+copied
	}
	if n == 0 {
		return 0, io.EOF
	}
	return n, nil
}

// fields starts a row.
func (s *copyStream) fields(n int16) {
	s.buffer.Write(binary.BigEndian.AppendUint16(s.buffer.AvailableBuffer(), uint16(n)))
}

func (s *copyStream) length(n int) {
	s.buffer.Write(binary.BigEndian.AppendUint32(s.buffer.AvailableBuffer(), uint32(n)))
}

func (s *copyStream) null() { s.length(-1) }

func (s *copyStream) smallint(n int16) {
	s.length(2)
	s.fields(n)
}

func (s *copyStream) integer(n int) {
	s.length(4)
	s.length(n)
}

func (s *copyStream) bigint(n int64) {
	s.length(8)
	s.buffer.Write(binary.BigEndian.AppendUint64(s.buffer.AvailableBuffer(), uint64(n)))
}

func (s *copyStream) boolean(b bool) {
	if b {
		s.text("\x01")
	} else {
		s.text("\x00")
	}
}

// text writes a text or bytea value.
func (s *copyStream) text(v string) {
	s.length(len(v))
	s.buffer.WriteString(v)
}

func (s *copyStream) textIf(v string, present bool) {
	if present {
		s.text(v)
	} else {
		s.null()
	}
}

func (s *copyStream) textOrNull(v string) { s.textIf(v, v != "") }

func (s *copyStream) bigintOrNull(n int64) {
	if n == 0 {
		s.null()
	} else {
		s.bigint(n)
	}
}

func (s *copyStream) timeOrNull(t time.Time) {
	const postgresEpoch = 946684800_000_000 // 2000-01-01 in Unix microseconds
	if t.IsZero() {
		s.null()
	} else {
		s.bigint(t.UnixMicro() - postgresEpoch)
	}
}

func (s *copyStream) uuid(v *[16]byte) {
	s.length(len(v))
	s.buffer.Write(v[:])
}

func (s *copyStream) jsonbIf(document string, present bool) {
	if !present {
		s.null()
		return
	}
	s.length(1 + len(document))
	s.buffer.WriteByte(1) // format version
	s.buffer.WriteString(document)
}

// lastBytea writes a bytea value that ends its row.
func (s *copyStream) lastBytea(v []byte) {
	s.length(len(v))
	if len(v) > 4096 {
		s.tail = v
	} else {
		s.buffer.Write(v)
	}
}
