package broker

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"coroner/triage"
	"coroner/triage/wire"
)

// Receiver takes the deliveries of a connection, in order, on the goroutine that reads it.
type Receiver interface {
	// Reserve is called with a message's size before its body is read. While it
	// blocks, nothing is read. ctx ends when the connection is closed.
	Reserve(ctx context.Context, size int) error
	// Receive is called once the message is whole. The nth message has delivery tag n.
	Receive(message triage.Message)
}

const (
	frameMethod    = 1
	frameHeader    = 2
	frameBody      = 3
	frameHeartbeat = 8
	frameEnd       = 0xCE
	framePrefix    = 7 // type, channel, size

	// maxMessageBytes is twice the most that RabbitMQ can be set to accept.
	// A larger size means that the peer is something else.
	maxMessageBytes = 1 << 30
)

// The methods that the tap takes, each as its class and its number.
const (
	basicReturn  = 60<<16 | 50
	basicDeliver = 60<<16 | 60
	basicAck     = 60<<16 | 80
	basicNack    = 60<<16 | 120
)

var errNotAMQP = errors.New("the peer does not speak AMQP 0-9-1; check the port, and amqp:// against amqps://")

// tap is the stream that amqp091-go reads. It passes on every frame but those
// of deliveries, returns and confirms, which go to the receiver. So the library
// never sees a header that is too large or too deep for it, and bodies are not copied.
// And when a call such as basic.cancel returns, all deliveries before its reply have been received.
type tap struct {
	ctx      context.Context
	source   *bufio.Reader
	receiver Receiver
	maxSize  uint64

	passing bytes.Buffer // frames that the library has yet to read
	payload bytes.Buffer // of the frame being read
	lastTag uint64

	// The delivery being read.
	expect  byte // its next type of frame, or 0
	message triage.Message
	filled  int
}

func (t *tap) Read(p []byte) (int, error) {
	for t.passing.Len() == 0 {
		if err := t.readFrame(); err != nil {
			return 0, err
		}
	}
	return t.passing.Read(p)
}

func (t *tap) readFrame() error {
	peeked, err := t.source.Peek(framePrefix)
	if err != nil {
		return err
	}
	prefix := [framePrefix]byte(peeked)
	_, _ = t.source.Discard(framePrefix) // cannot fail after the peek
	kind, size := prefix[0], int64(binary.BigEndian.Uint32(prefix[3:]))

	switch {
	case kind == frameBody && t.expect == frameBody:
		return t.readBody(size)
	case kind == frameHeader && t.expect == frameHeader:
		return t.readHeader(size)
	case kind != frameMethod && kind != frameHeartbeat:
		return errNotAMQP
	}
	payload, err := t.readPayload(size)
	if err != nil {
		return err
	}
	if kind == frameMethod && len(payload) >= 4 {
		switch method := binary.BigEndian.Uint32(payload); method {
		case basicDeliver:
			return t.startDelivery(payload[4:])
		case basicReturn, basicAck, basicNack:
			return t.readAnswer(method, payload[4:])
		}
	}
	t.passing.Write(prefix[:])
	t.passing.Write(payload)
	return t.passing.WriteByte(frameEnd)
}

// readPayload returns bytes that are good until the next read. It allocates
// only for what arrives, not for what the size claims.
func (t *tap) readPayload(size int64) ([]byte, error) {
	if uint64(size) > t.maxSize {
		return nil, errNotAMQP
	}
	if t.payload.Reset(); t.payload.Cap() > 1<<20 {
		t.payload = bytes.Buffer{}
	}
	if buffered, err := t.source.Peek(int(size)); err == nil {
		t.payload.Write(buffered)
		_, _ = t.source.Discard(len(buffered))
	} else if !errors.Is(err, bufio.ErrBufferFull) {
		return nil, err
	} else if _, err := io.CopyN(&t.payload, t.source, size); err != nil {
		return nil, err
	}
	return t.payload.Bytes(), t.readEnd()
}

func (t *tap) readEnd() error {
	end, err := t.source.ReadByte()
	if err == nil && end != frameEnd {
		return errNotAMQP
	}
	return err
}

// readAnswer reads a method that answers a publish.
func (t *tap) readAnswer(method uint32, arguments []byte) error {
	publisher, ok := t.receiver.(*answers)
	switch {
	case !ok || t.expect != 0 || method != basicReturn && len(arguments) < 9:
		return errNotAMQP
	case method == basicReturn:
		t.expect = frameHeader
	case method == basicAck:
		publisher.confirm(binary.BigEndian.Uint64(arguments), arguments[8]&1 != 0, Accepted)
	default:
		publisher.confirm(binary.BigEndian.Uint64(arguments), arguments[8]&1 != 0, Nacked)
	}
	return nil
}

// startDelivery reads the arguments of basic.deliver.
func (t *tap) startDelivery(arguments []byte) error {
	_, rest, ok := cutShortString(arguments) // the consumer tag
	if !ok || len(rest) < 9 || t.expect != 0 || t.receiver == nil {
		return errNotAMQP
	}
	// A multiple ack covers every lower tag, so a gap would acknowledge a message never seen.
	if tag := binary.BigEndian.Uint64(rest); tag != t.lastTag+1 {
		return fmt.Errorf("delivery tag %d follows %d", tag, t.lastTag)
	}
	redelivered := rest[8]&1 != 0
	exchange, rest, _ := cutShortString(rest[9:])
	routingKey, _, ok := cutShortString(rest)
	if !ok {
		return errNotAMQP
	}
	t.message = triage.Message{Exchange: string(exchange), RoutingKey: string(routingKey), Redelivered: redelivered}
	t.expect = frameHeader
	return nil
}

func cutShortString(b []byte) (value, rest []byte, ok bool) {
	if len(b) == 0 || len(b) <= int(b[0]) {
		return nil, nil, false
	}
	return b[1 : 1+int(b[0])], b[1+int(b[0]):], true
}

func (t *tap) readHeader(size int64) error {
	payload, err := t.readPayload(size)
	if err != nil {
		return err
	}
	t.message.Header = string(payload)
	bodySize, err := wire.BodySize(t.message.Header)
	if err != nil || bodySize > t.maxSize {
		return errNotAMQP
	}
	if err := t.receiver.Reserve(t.ctx, len(payload)+int(bodySize)); err != nil {
		return err
	}
	t.message.Body, t.filled, t.expect = make([]byte, bodySize), 0, frameBody
	t.finishIfWhole()
	return nil
}

func (t *tap) readBody(size int64) error {
	missing := t.message.Body[t.filled:]
	if size > int64(len(missing)) {
		return errNotAMQP
	}
	if _, err := io.ReadFull(t.source, missing[:size]); err != nil {
		return err
	}
	if err := t.readEnd(); err != nil {
		return err
	}
	t.filled += int(size)
	t.finishIfWhole()
	return nil
}

func (t *tap) finishIfWhole() {
	if t.filled == len(t.message.Body) {
		t.lastTag++
		t.receiver.Receive(t.message)
		t.message, t.expect = triage.Message{}, 0
	}
}
