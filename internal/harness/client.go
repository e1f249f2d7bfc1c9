package harness

import (
	"context"
	"errors"
	"fmt"
	"maps"

	amqp "github.com/rabbitmq/amqp091-go"

	"coroner/triage"
)

// QueueType is the value of x-queue-type.
type QueueType string

// The types of queue.
const (
	Classic QueueType = "classic"
	Quorum  QueueType = "quorum"
	Stream  QueueType = "stream"
)

// Client plays the applications whose messages die. Its channel has confirms on.
type Client struct {
	*amqp.Channel
	connection *amqp.Connection
}

// Dial connects a client.
func Dial(url string) (*Client, error) {
	connection, err := amqp.Dial(url)
	if err != nil {
		return nil, err
	}
	channel, err := connection.Channel()
	if err == nil {
		err = channel.Confirm(false)
	}
	if err != nil {
		return nil, errors.Join(err, connection.Close())
	}
	return &Client{Channel: channel, connection: connection}, nil
}

// Close closes the connection.
func (c *Client) Close() error { return c.connection.Close() }

// Declare makes a durable queue.
func (c *Client) Declare(name string, kind QueueType, arguments amqp.Table) error {
	all := amqp.Table{"x-queue-type": string(kind)}
	maps.Copy(all, arguments)
	_, err := c.QueueDeclare(name, true, false, false, false, all)
	return err
}

// DeclareOrigin makes a queue that dead-letters to dlq.
func (c *Client) DeclareOrigin(name string, kind QueueType, dlq string, arguments amqp.Table) error {
	all := amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": dlq}
	maps.Copy(all, arguments)
	return c.Declare(name, kind, all)
}

// DeclareFullOrigin makes a queue in which every message dies at once, as
// maxlen. It is the fastest way to make real dead letters.
func (c *Client) DeclareFullOrigin(name, dlq string) error {
	return c.DeclareOrigin(name, Classic, dlq, amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish-dlx"})
}

// Send publishes message(0) to message(n-1) to a queue, and waits until the
// broker has accepted or refused them all.
func (c *Client) Send(ctx context.Context, queue string, n int, message func(int) amqp.Publishing) error {
	return c.SendThrough(ctx, "", queue, n, message)
}

// SendThrough is Send to an exchange.
func (c *Client) SendThrough(ctx context.Context, exchange, key string, n int, message func(int) amqp.Publishing) error {
	const bytesInFlight = 4 << 20
	pending := 0
	for i := range n {
		m := message(i)
		confirm, err := c.PublishWithDeferredConfirmWithContext(ctx, exchange, key, false, false, m)
		if err != nil {
			return err
		}
		if pending += len(m.Body) + 1024; pending > bytesInFlight || i == n-1 {
			if _, err := confirm.WaitContext(ctx); err != nil {
				return err
			}
			pending = 0
		}
	}
	return nil
}

// Look returns a queue's ready messages and consumers.
func (c *Client) Look(queue string) (amqp.Queue, error) {
	return c.QueueDeclarePassive(queue, false, false, false, false, nil)
}

// AwaitDepth waits until a queue has exactly n ready messages.
func (c *Client) AwaitDepth(ctx context.Context, queue string, n int) error {
	return Await(ctx, fmt.Sprintf("%d messages in %s", n, queue), func() (bool, error) {
		q, err := c.Look(queue)
		return q.Messages == n, err
	})
}

// RejectNext rejects the next n deliveries from a queue.
func (c *Client) RejectNext(ctx context.Context, queue string, n int, requeue bool) error {
	const tag = "rejecter"
	if err := c.Qos(min(n, 500), 0, false); err != nil {
		return err
	}
	deliveries, err := c.Consume(queue, tag, false, false, false, false, nil)
	if err != nil {
		return err
	}
	for range n {
		select {
		case delivery := <-deliveries:
			if err := delivery.Reject(requeue); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return c.Cancel(tag, false)
}

// SendAndReject declares the queue origin, publishes n messages to it, and rejects them into dlq.
func (c *Client) SendAndReject(ctx context.Context, origin string, kind QueueType, dlq string, n int, message func(int) amqp.Publishing) error {
	if err := c.DeclareOrigin(origin, kind, dlq, nil); err != nil {
		return err
	}
	if err := c.Send(ctx, origin, n, message); err != nil {
		return err
	}
	return c.RejectNext(ctx, origin, n, false)
}

// Doom declares the queue origin so that its messages die for reason into dlq,
// publishes n to it, and sees to it that they do.
func (c *Client) Doom(ctx context.Context, reason triage.Reason, origin, dlq string, n int, message func(int) amqp.Publishing) error {
	const deliveryLimit = 2
	var err error
	switch reason {
	case triage.Expired:
		err = c.DeclareOrigin(origin, Classic, dlq, amqp.Table{"x-message-ttl": 1})
	case triage.Maxlen:
		err = c.DeclareFullOrigin(origin, dlq)
	case triage.Rejected:
		return c.SendAndReject(ctx, origin, Quorum, dlq, n, message)
	case triage.DeliveryLimit:
		err = c.DeclareOrigin(origin, Quorum, dlq, amqp.Table{"x-delivery-limit": deliveryLimit})
	default:
		err = fmt.Errorf("a broker gives no reason %q", reason)
	}
	if err == nil {
		err = c.Send(ctx, origin, n, message)
	}
	if err == nil && reason == triage.DeliveryLimit {
		return c.RejectNext(ctx, origin, n*(deliveryLimit+1), true)
	}
	return err
}
