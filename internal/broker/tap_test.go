package broker

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/triage"
	"coroner/triage/wire"
	"coroner/triage/wire/wiretest"
)

// collector is a Receiver with no limit on memory.
type collector chan triage.Message

func (collector) Reserve(context.Context, int) error { return nil }
func (c collector) Receive(m triage.Message)         { c <- m }

func frame(kind byte, payload string) []byte {
	return append(wire.AppendSized([]byte{kind, 0, 1}, payload), frameEnd)
}

func deliver(tag uint64) []byte {
	return frame(frameMethod, "\x00\x3c\x00\x3c\x01c"+string(binary.BigEndian.AppendUint64(nil, tag))+"\x01\x02ex\x03key")
}

// readThrough returns what the library would read, and what the receiver got.
func readThrough(stream io.Reader, size int) (passed []byte, received []triage.Message, err error) {
	messages := make(collector, size)
	passed, err = io.ReadAll(&tap{source: bufio.NewReaderSize(stream, 64), receiver: messages, maxSize: 1 << 16})
	close(messages)
	for m := range messages {
		received = append(received, m)
	}
	return passed, received, err
}

var (
	heartbeat = frame(frameHeartbeat, "")
	cancelOK  = frame(frameMethod, "\x00\x3c\x00\x1f\x01c")
	header    = wiretest.Frame(wire.Table(strings.Repeat("\x01aV", 50)), "id", 4)
	session   = slices.Concat(
		deliver(1), frame(frameHeader, header), frame(frameBody, "ab"), heartbeat, frame(frameBody, "cd"),
		deliver(2), frame(frameHeader, wiretest.Frame("", "", 0)), cancelOK)
)

func TestTapLiftsOutDeliveriesAndPassesTheRest(t *testing.T) {
	passed, received, err := readThrough(iotest.OneByteReader(bytes.NewReader(session)), 2)
	require.NoError(t, err)
	assert.Equal(t, slices.Concat(heartbeat, cancelOK), passed)
	assert.Equal(t, []triage.Message{
		{Exchange: "ex", RoutingKey: "key", Redelivered: true, Header: header, Body: []byte("abcd")},
		{Exchange: "ex", RoutingKey: "key", Redelivered: true, Header: wiretest.Frame("", "", 0), Body: []byte{}},
	}, received)
}

func TestTapRefusesAGapInDeliveryTags(t *testing.T) {
	_, _, err := readThrough(bytes.NewReader(slices.Concat(session, deliver(4))), 2)
	require.EqualError(t, err, "delivery tag 4 follows 2")
}

func FuzzTap(f *testing.F) {
	f.Add(session)
	f.Add([]byte("HTTP/1.1 400 Bad Request\r\n"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		passed, received, _ := readThrough(bytes.NewReader(stream), len(stream)/20)
		total := len(passed)
		for _, m := range received {
			size, err := wire.BodySize(m.Header)
			require.NoError(t, err)
			require.Len(t, m.Body, int(size))
			total += m.Size()
		}
		require.LessOrEqual(t, total, len(stream))
	})
}
