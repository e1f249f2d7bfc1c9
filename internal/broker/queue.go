package broker

import (
	"errors"
	"fmt"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Depth is a queue's load at one moment.
type Depth struct {
	Ready     int // messages that no consumer has
	Consumers int
}

// Depth looks at a queue without changing it.
func (c *Conn) Depth(queue string) (Depth, error) {
	q, err := c.channel.QueueDeclarePassive(queue, false, false, false, false, nil)
	return Depth{Ready: q.Messages, Consumers: q.Consumers}, c.explain(err)
}

// Consume starts deliveries, of which at most window are unacknowledged, or
// changes that window. Acknowledge nothing while it runs: a quorum queue
// returns, and counts, what is on its way to a consumer being cancelled.
//
// The broker fixes a consumer's window when it starts, so a change takes a new
// consumer. That starts before the old one is cancelled, because an auto-delete
// queue is deleted, messages and all, the moment it has none.
func (c *Conn) Consume(queue string, window int) error {
	tag, err := c.startConsumer(queue, window)
	if err == nil && c.consumer != "" {
		err = c.Cancel()
	}
	c.consumer = tag
	return err
}

// Nudge starts and cancels a spare consumer. On RabbitMQ 3, a classic queue with
// a single active consumer delivers nothing after Consume has replaced that
// consumer, until it gets another message or another consumer.
func (c *Conn) Nudge(queue string) error {
	tag, err := c.startConsumer(queue, 1)
	if err != nil {
		return err
	}
	return c.explain(c.channel.Cancel(tag, false))
}

func (c *Conn) startConsumer(queue string, window int) (tag string, err error) {
	c.consumers++
	tag = fmt.Sprintf("coroner-%d", c.consumers)
	if err = c.channel.Qos(window, 0, false); err == nil {
		// Priority 0 is the default. Streams refuse the argument, which is how we know one.
		_, err = c.channel.Consume(queue, tag, false, false, false, false, amqp.Table{"x-priority": int32(0)})
	}
	return tag, c.explain(err)
}

// Cancel stops deliveries. When it returns nil, the receiver has had them all.
func (c *Conn) Cancel() error {
	return c.explain(c.channel.Cancel(c.consumer, false))
}

// Ack acknowledges every delivery up to tag. A nil error does not prove that the broker saw it.
func (c *Conn) Ack(tag uint64) error {
	return c.explain(c.channel.Ack(tag, true))
}

// TryConsume returns the error that Consume would, or else the queue's type,
// and takes no message. It asks for a consumer with arguments that no type of
// queue accepts together; the broker checks permissions first, and then names
// the type in its refusal. That closes the channel.
func (c *Conn) TryConsume(queue string) (string, error) {
	if err := c.channel.Qos(1, 0, false); err != nil {
		return "", c.explain(err)
	}
	_, err := c.channel.Consume(queue, "", false, false, false, false, amqp.Table{"x-priority": int32(0), "x-stream-offset": "next"})
	if refusal, ok := errors.AsType[*amqp.Error](err); ok && queueType(refusal) != "stream" && strings.Contains(refusal.Reason, "'x-stream-offset'") {
		return queueType(refusal), nil
	}
	return "", c.explain(err)
}

func (c *Conn) explain(err error) error {
	if errors.Is(err, amqp.ErrClosed) {
		<-c.Done() // which knows why
		return c.Err()
	}
	return explainCall(err)
}
