package broker

import (
	"errors"
	"fmt"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

var (
	// ErrUnreachable covers every failure to connect and log in.
	ErrUnreachable = errors.New("cannot connect to the broker")
	// ErrRefused means that the broker answered, and will not let the queue be consumed.
	ErrRefused = errors.New("cannot consume")
	// ErrCancelled means that the broker ended the consumer.
	ErrCancelled = errors.New("the broker cancelled the consumer, as it does when the queue is deleted or its node fails")
	// ErrFault means that the broker's channel crashed, as it does on a message that it cannot deliver.
	ErrFault = errors.New("the broker closed the connection with 541 INTERNAL_ERROR")
)

func explainClose(err *amqp.Error) error {
	if err == nil {
		return errors.New("the connection to the broker is closed")
	}
	// A crash has no text after the name; timeouts inside a cluster do.
	if err.Code == amqp.InternalError && err.Reason == "INTERNAL_ERROR" {
		return ErrFault
	}
	return fmt.Errorf("lost the connection to the broker: %w", err)
}

// explainCall turns the error of a call about a queue into a cause and a way out.
func explainCall(err error) error {
	refusal, ok := errors.AsType[*amqp.Error](err)
	switch {
	case !ok:
		return err
	case refusal.Code == amqp.NotFound && strings.Contains(refusal.Reason, "no queue"):
		return fmt.Errorf("%w: the queue does not exist; create it, or check its name and the vhost", ErrRefused)
	case refusal.Code == amqp.AccessRefused && !strings.Contains(refusal.Reason, "exclusive"):
		return fmt.Errorf("%w: %s; grant that user read permission on the queue", ErrRefused, refusal.Reason)
	case queueType(refusal) == "stream":
		return fmt.Errorf("%w: the queue is a stream, which keeps acknowledged messages and drops some headers; "+
			"dead-letter to a classic or quorum queue", ErrRefused)
	case refusal.Server && refusal.Recover:
		return fmt.Errorf("%w: %s", ErrRefused, refusal.Reason)
	}
	return explainClose(refusal)
}

// queueType returns the type that the broker names when it refuses a consumer's argument, or "".
func queueType(refusal *amqp.Error) string {
	if refusal.Code != amqp.PreconditionFailed {
		return ""
	}
	_, name, _ := strings.Cut(refusal.Reason, " of queue type rabbit_")
	return strings.TrimSuffix(name, "_queue")
}
