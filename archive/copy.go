package archive

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// runCopies sends a query of several COPY statements and all their data without
// waiting for the server between them, and returns how many rows it kept.
// pgx's CopyFrom takes a round trip for each statement, boxes every value and
// copies every body.
func runCopies(ctx context.Context, conn *pgconn.PgConn, query string, send func(*copyWriter)) (rows int64, err error) {
	socket := conn.Conn()
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	broken := func(err error) (int64, error) {
		socket.Close()
		conn.Close(ctx) // so that the pool does not lend it again
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		return 0, fmt.Errorf("copy: %w", err)
	}

	buffer := copyBuffers.Get().(*copyBuffer)
	defer copyBuffers.Put(buffer)
	w := &copyWriter{to: socket}
	w.buffer, w.err = (&pgproto3.Query{String: query}).Encode(buffer[:0])
	send(w)
	if w.flush(); w.err != nil {
		return broken(w.err)
	}

	// After an error the server skips the rest of the data, and then is ready.
	for {
		message, receiveErr := conn.ReceiveMessage(ctx)
		if receiveErr != nil {
			return broken(receiveErr)
		}
		switch m := message.(type) {
		case *pgproto3.CommandComplete:
			if tag := pgconn.NewCommandTag(string(m.CommandTag)); !tag.Select() {
				rows += tag.RowsAffected()
			}
		case *pgproto3.ErrorResponse:
			err = pgconn.ErrorResponseToPgError(m)
		case *pgproto3.ReadyForQuery:
			return rows, err
		}
	}
}

const (
	flushBytes = 128 << 10
	// A longer body is sent from where it lies, in pieces that the server can buffer cheaply.
	inlineBodyBytes = 32 << 10
	bodyPieceBytes  = 1 << 20
)

type copyBuffer [flushBytes + 2*inlineBodyBytes]byte

var copyBuffers = sync.Pool{New: func() any { return new(copyBuffer) }}

// copyWriter encodes rows in COPY's binary format, as CopyData messages.
type copyWriter struct {
	to      io.Writer
	err     error
	buffer  []byte
	message int // where the length of the open message goes
}

// table writes the data of one COPY statement.
func (w *copyWriter) table(rows []row, encode func(*copyWriter, *row)) {
	w.openMessage()
	w.buffer = append(w.buffer, "PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00"...) // signature, flags, extension
	for i := range rows {
		if encode(w, &rows[i]); len(w.buffer) >= flushBytes {
			w.flushWith(nil)
		}
	}
	w.fields(-1)
	w.closeMessage(0)
	w.buffer = append(w.buffer, 'c', 0, 0, 0, 4) // CopyDone
}

func (w *copyWriter) openMessage() {
	w.buffer = append(w.buffer, 'd', 0, 0, 0, 0)
	w.message = len(w.buffer) - 4
}

func (w *copyWriter) closeMessage(unbuffered int) {
	binary.BigEndian.PutUint32(w.buffer[w.message:], uint32(len(w.buffer)-w.message+unbuffered))
}

// flushWith ends the open message with tail, sends it, and opens another.
func (w *copyWriter) flushWith(tail []byte) {
	w.closeMessage(len(tail))
	w.flush()
	w.send(tail)
	w.openMessage()
}

func (w *copyWriter) flush() {
	w.send(w.buffer)
	w.buffer = w.buffer[:0]
}

func (w *copyWriter) send(data []byte) {
	if w.err == nil && len(data) > 0 {
		_, w.err = w.to.Write(data)
	}
}

// fields starts a row.
func (w *copyWriter) fields(n int16) { w.buffer = binary.BigEndian.AppendUint16(w.buffer, uint16(n)) }

func (w *copyWriter) length(n int) { w.buffer = binary.BigEndian.AppendUint32(w.buffer, uint32(n)) }

func (w *copyWriter) null() { w.length(-1) }

func (w *copyWriter) smallint(n int16) {
	w.length(2)
	w.buffer = binary.BigEndian.AppendUint16(w.buffer, uint16(n))
}

func (w *copyWriter) integer(n int) {
	w.length(4)
	w.buffer = binary.BigEndian.AppendUint32(w.buffer, uint32(n))
}

func (w *copyWriter) bigint(n int64) {
	w.length(8)
	w.buffer = binary.BigEndian.AppendUint64(w.buffer, uint64(n))
}

func (w *copyWriter) bigintOrNull(n int64) {
	if n == 0 {
		w.null()
	} else {
		w.bigint(n)
	}
}

func (w *copyWriter) timeOrNull(t time.Time) {
	const postgresEpoch = 946684800_000_000 // 2000-01-01 in Unix microseconds
	if t.IsZero() {
		w.null()
	} else {
		w.bigint(t.UnixMicro() - postgresEpoch)
	}
}

func (w *copyWriter) boolean(b bool) {
	if b {
		w.text("\x01")
	} else {
		w.text("\x00")
	}
}

// text writes a text or bytea value.
func (w *copyWriter) text(v string) {
	w.length(len(v))
	w.buffer = append(w.buffer, v...)
}

func (w *copyWriter) textIf(v string, present bool) {
	if present {
		w.text(v)
	} else {
		w.null()
	}
}

func (w *copyWriter) textOrNull(v string) { w.textIf(v, v != "") }

func (w *copyWriter) jsonbIf(document string, present bool) {
	if !present {
		w.null()
		return
	}
	const formatVersion = 1
	w.length(1 + len(document))
	w.buffer = append(append(w.buffer, formatVersion), document...)
}

// bytes writes a bytea or uuid value.
func (w *copyWriter) bytes(v []byte) {
	w.length(len(v))
	for len(v) > inlineBodyBytes {
		piece := min(len(v), bodyPieceBytes)
		w.flushWith(v[:piece])
		v = v[piece:]
	}
	w.buffer = append(w.buffer, v...)
}
