package broker

import (
	"errors"
	"fmt"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

// TargetError means that nothing can be sent to a queue until a person acts.
type TargetError struct{ Reason, Remedy string }

func (e *TargetError) Error() string { return e.Reason + "; " + e.Remedy }

// Look returns the depth of a queue that is to be published to. Any error ends the connection.
func (p *Publisher) Look(queue string) (Depth, error) {
	q, err := p.channel.QueueDeclarePassive(queue, false, false, false, false, nil)
	return Depth{Ready: q.Messages, Consumers: q.Consumers}, p.explainTarget(err, queue, "grant that user a permission on the queue")
}

// Bind sees to it that the fanout exchange leads to the queue. Where the user may
// not bind, an exchange that exists is taken to be bound. doubt says what to do
// if a message comes back from it.
//
// The exchange is made only once a bind has shown that it can be bound: a policy
// can give an unbound one an alternate exchange, which would swallow messages.
func (p *Publisher) Bind(exchange, queue string) (doubt *TargetError, err error) {
	bind := func(c *amqp.Channel) error { return c.QueueBind(queue, "", exchange, false, nil) }
	grant := fmt.Sprintf("grant that user configure, write and read permission on the exchange %q, and write permission on the queue %q",
		exchange, queue)
	doubt = &TargetError{
		Reason: fmt.Sprintf("the exchange %q did not route it to the queue", exchange),
		Remedy: "delete that exchange, and Coroner will make it again as a fanout",
	}
	err = p.aside(bind)
	switch refusal, _ := errors.AsType[*amqp.Error](err); {
	case refusal == nil:
	case refusal.Code == amqp.NotFound && !strings.Contains(refusal.Reason, "- no queue"):
		if err = p.aside(func(c *amqp.Channel) error {
			return c.ExchangeDeclare(exchange, amqp.ExchangeFanout, true, true, false, false, nil)
		}); err == nil {
			err = p.aside(bind)
		}
	case refusal.Code == amqp.AccessRefused:
		if p.aside(func(c *amqp.Channel) error {
			return c.ExchangeDeclarePassive(exchange, amqp.ExchangeFanout, true, true, false, false, nil)
		}) == nil {
			return &TargetError{Reason: refusal.Reason, Remedy: grant}, nil
		}
	}
	return doubt, p.explainTarget(err, queue, grant)
}

// aside makes a call on a channel of its own, since a refusal closes the channel.
func (p *Publisher) aside(call func(*amqp.Channel) error) error {
	channel, err := p.connection.Channel()
	if err != nil {
		return err
	}
	defer channel.Close()
	return call(channel)
}

func (p *Publisher) explainTarget(err error, queue, grant string) error {
	refusal, ok := errors.AsType[*amqp.Error](err)
	switch {
	case !ok || !refusal.Server:
	case refusal.Code == amqp.NotFound && strings.Contains(refusal.Reason, "- no queue"):
		return &TargetError{Reason: fmt.Sprintf("the queue %q does not exist", queue), Remedy: "Coroner never creates a queue"}
	case refusal.Code == amqp.ResourceLocked:
		return &TargetError{Reason: fmt.Sprintf("the queue %q is exclusive to another connection", queue), Remedy: "only that one can bind it"}
	case refusal.Code == amqp.AccessRefused:
		return &TargetError{Reason: refusal.Reason, Remedy: grant}
	default:
		return fmt.Errorf("the broker says: %s", refusal.Reason)
	}
	return p.explain(err)
}
