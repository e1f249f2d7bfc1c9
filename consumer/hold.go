package consumer

import (
	"fmt"

	"coroner/triage"
)

// maxFaults is how many subscriptions in a row the broker may end with an
// internal error. The second and third have a window of one, so by then it is
// the message at the head of the DLQ that does it.
const maxFaults = 3

// uncleanHold returns why the subscription must not start, or "". It leaves a
// quarter of the delivery limit for returns that Coroner does not see, such as an
// operator's peek, and for resuming.
func uncleanHold(sub triage.Subscription, deliveryLimit int) string {
	if sub.Unclean < max(deliveryLimit*3/4, 1) || sub.Unclean <= sub.Excused {
		return ""
	}
	return fmt.Sprintf("%d subscriptions were cut short before the messages at the head of the DLQ were stored, and a quorum "+
		"queue with a delivery limit of %d deletes a message that is returned more often than that. Find what keeps ending the "+
		"process or its connection, and raise the DLQ's limit if it has one. Then allow one more attempt with: %s",
		sub.Unclean, deliveryLimit, triage.ResumeCommand(sub.DLQ))
}

func faultHold(dlq triage.DLQ) string {
	return "the broker cannot deliver the message at the head of the DLQ: it closes the connection with 541 INTERNAL_ERROR " +
		"each time. Known causes are an AMQP 1.0 message with a UUID property, and a malformed x-death header on RabbitMQ 3.10. " +
		"Take that one message out with an AMQP 1.0 client, or with the management UI's Get Message(s) set to Automatic ack " +
		"and a count of 1, which removes it even if it cannot show it. Then run: " + triage.ResumeCommand(dlq)
}
