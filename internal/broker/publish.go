package broker

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"coroner/triage"
	"coroner/triage/wire"
)

// Fate is what the broker said of a published message.
type Fate byte

// The fates.
const (
	Unanswered Fate = iota // it may or may not be in the queue
	Accepted
	Nacked   // the queue is full, or failed
	Returned // no queue is bound to the exchange
)

// Publisher is a connection that publishes with confirms. It writes the frames
// itself, so that a header goes out exactly as it is stored, whatever
// amqp091-go could encode. Make one call at a time.
type Publisher struct {
	*Conn
	frameMax int
	output   *bufio.Writer

	mu       sync.Mutex
	blocked  string
	fates    []Fate // of the messages being published; nil before the first
	firstTag uint64 // of fates[0]
	returned map[triage.SendID]bool
	pending  int
	answered chan struct{} // closed when pending reaches zero
}

// DialPublisher is Dial for publishing.
func DialPublisher(ctx context.Context, e Endpoint, name string) (*Publisher, error) {
	p := &Publisher{firstTag: 1, returned: map[triage.SendID]bool{}}
	var err error
	if p.Conn, err = Dial(ctx, e, name, (*answers)(p)); err != nil {
		return nil, err
	}
	p.frameMax, p.output = p.connection.Config.FrameSize, bufio.NewWriterSize(p.writer.stream, 64<<10)
	if p.frameMax == 0 {
		p.frameMax = maxMessageBytes
	}
	blockings := p.connection.NotifyBlocked(make(chan amqp.Blocking, 1))
	go func() {
		for blocking := range blockings {
			p.mu.Lock()
			p.blocked = blocking.Reason
			p.mu.Unlock()
		}
	}()
	return p, nil
}

// User returns the only user_id that the broker is sure to accept, or "".
func (p *Publisher) User() string { return p.node.user() }

// Blocked returns why the broker has stopped reading the connection, or "".
// Calls do not return while it has.
func (p *Publisher) Blocked() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.blocked
}

const frameOverhead = framePrefix + 1

// Fits returns an error for a message that would make the broker close the connection.
func (p *Publisher) Fits(m triage.Outgoing) error {
	if size := len(m.Header) + frameOverhead; size > p.frameMax {
		return fmt.Errorf("its headers are too large to send: they take %d bytes, and the broker's frame_max is %d", size, p.frameMax)
	}
	return nil
}

// Publish sends one or more messages as mandatory, and waits for the broker to answer for
// each. With an error, which ends the connection, some fates are Unanswered.
func (p *Publisher) Publish(exchange string, messages []triage.Outgoing) ([]Fate, error) {
	if p.fates == nil {
		if err := p.channel.Confirm(false); err != nil {
			return make([]Fate, len(messages)), p.explainPublish(err)
		}
	}
	p.mu.Lock()
	p.firstTag += uint64(len(p.fates))
	p.fates, p.pending, p.answered = make([]Fate, len(messages)), len(messages), make(chan struct{})
	clear(p.returned)
	p.mu.Unlock()

	// After a failed write, the reader finds out why.
	p.write(exchange, messages)
	select {
	case <-p.answered:
	case <-p.Done():
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	fates := slices.Clone(p.fates)
	for i, m := range messages {
		if p.returned[m.ID] {
			fates[i] = Returned
		}
	}
	if p.pending > 0 {
		return fates, p.explainPublish(p.Err())
	}
	return fates, nil
}

// write holds the lock throughout, as nothing else may come between the frames of a message.
func (p *Publisher) write(exchange string, messages []triage.Outgoing) {
	const mandatory = 1
	p.writer.mu.Lock()
	defer p.writer.mu.Unlock()
	method := wire.AppendShort([]byte{0, 60, 0, 40, 0, 0}, exchange) // basic.publish
	for _, m := range messages {
		p.writeFrame(frameMethod, append(wire.AppendShort(method, m.RoutingKey), mandatory))
		p.writeFrame(frameHeader, m.Header)
		for piece := range slices.Chunk(m.Body, p.frameMax-frameOverhead) {
			p.writeFrame(frameBody, piece)
		}
	}
	_ = p.output.Flush()
}

// writeFrame leaves errors to Flush.
func (p *Publisher) writeFrame(kind byte, payload []byte) {
	const channel = 1
	_, _ = p.output.Write(binary.BigEndian.AppendUint32(append(p.output.AvailableBuffer(), kind, 0, channel), uint32(len(payload))))
	_, _ = p.output.Write(payload)
	_ = p.output.WriteByte(frameEnd)
}

// answers takes the broker's confirms and returns from the tap.
type answers Publisher

func (*answers) Reserve(context.Context, int) error { return nil }

// Receive takes a returned message, which comes before its confirm.
func (a *answers) Receive(m triage.Message) {
	header, _ := wire.ParseHeader(m.Header)
	token, _ := header.Headers.Get(triage.SendHeader).Text()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.returned[triage.ParseSendID(token)] = true
}

func (a *answers) confirm(tag uint64, multiple bool, fate Fate) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if tag < a.firstTag || tag-a.firstTag >= uint64(len(a.fates)) {
		return
	}
	for i := int(tag - a.firstTag); i >= 0; i-- {
		if a.fates[i] == Unanswered {
			a.fates[i] = fate
			if a.pending--; a.pending == 0 {
				close(a.answered)
			}
		}
		if !multiple {
			break
		}
	}
}

// Errors of a publish that say who is at fault.
var (
	// ErrNoExchange means that the exchange has gone, as it does with its queue.
	ErrNoExchange = errors.New("the exchange no longer exists")
	// ErrBadMessage means that the broker objected to one of the messages.
	ErrBadMessage = errors.New("the broker refused it")
)

func (p *Publisher) explainPublish(err error) error {
	refusal, ok := errors.AsType[*amqp.Error](err)
	switch {
	case errors.Is(err, ErrFault):
		return fmt.Errorf("%w with 541 INTERNAL_ERROR", ErrBadMessage)
	case !ok || !refusal.Server:
		return err
	}
	switch refusal.Code {
	case amqp.NotFound:
		return ErrNoExchange
	case amqp.AccessRefused:
		return &TargetError{Reason: refusal.Reason, Remedy: "grant that user write permission on the exchange"}
	case amqp.PreconditionFailed, amqp.FrameError, amqp.SyntaxError, amqp.ContentTooLarge:
		return fmt.Errorf("%w: %s", ErrBadMessage, refusal.Reason)
	}
	return err
}
