package consumer

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"coroner/internal/broker"
	"coroner/triage"
)

// maxFaults is how many subscriptions in a row the broker may end with an
// internal error. The second and third have a window of one, so by then it is
// the message at the head of the DLQ that does it.
const maxFaults = 3

// maxUnclean leaves a quarter of the delivery limit for returns that Coroner
// does not see, such as an operator's peek, and for resuming.
func maxUnclean(deliveryLimit int) int { return max(deliveryLimit*3/4, 1) }

// suspects tracks the messages that earlier subscriptions may have returned.
// The broker delivers those before any other.
type suspects struct {
	atMost int // how many are still to be committed
}

func newSuspects(sub triage.Subscription, depth broker.Depth) suspects {
	if sub.Unclean == 0 && sub.Faults == 0 {
		return suspects{}
	}
	const mostUnacknowledged = 2 * maxWindow // two consumers overlap in a resize
	if depth.Consumers > 0 {
		// One may be a dead subscription whose messages are yet to come back.
		return suspects{atMost: mostUnacknowledged}
	}
	return suspects{atMost: min(depth.Ready, mostUnacknowledged)}
}

func (s suspects) remain() bool { return s.atMost > 0 }

// after returns what is left once the letters are committed.
func (s suspects) after(letters []*triage.Letter) suspects {
	if slices.ContainsFunc(letters, func(l *triage.Letter) bool { return !l.Message.Redelivered }) {
		return suspects{}
	}
	return suspects{atMost: max(s.atMost-len(letters), 0)}
}

func uncleanHold(sub triage.Subscription) string {
	return fmt.Sprintf("%d subscriptions were cut short before the messages at the head of the DLQ were stored, "+
		"and a quorum queue deletes a message that is returned too often. Find what keeps ending the process or its "+
		"connection, raise the DLQ's delivery limit if it has one, then run: %s", sub.Unclean, resumeCommand(sub.DLQ))
}

func faultHold(dlq triage.DLQ) string {
	return "the broker cannot deliver the message at the head of the DLQ: it closes the connection with 541 INTERNAL_ERROR " +
		"each time. Known causes are an AMQP 1.0 message with a UUID property, and a malformed x-death header on RabbitMQ 3.10. " +
		"Take that one message out with an AMQP 1.0 client, or with the management UI's Get Message(s) set to Automatic ack " +
		"and a count of 1, which removes it even if it cannot show it. Then run: " + resumeCommand(dlq)
}

func resumeCommand(dlq triage.DLQ) string {
	command := "coroner resume --source " + shellWord(dlq.Source) + " "
	if strings.HasPrefix(dlq.Queue, "-") {
		command += "-- "
	}
	return command + shellWord(dlq.Queue)
}

var plainWord = regexp.MustCompile(`^[\w.:/@-]+$`)

func shellWord(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
