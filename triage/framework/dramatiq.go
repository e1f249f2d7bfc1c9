package framework

import "strings"

const (
	caveatRetriesSpent = "Dramatiq counts retries in the body, so those it has used stay used"
	caveatDelayQueue   = "it died in Dramatiq's delay queue, and belongs in the actor's queue"
)

// dramatiq keeps everything in the body, and leaves dead-lettering to the broker.
type dramatiq struct{}

func (dramatiq) marks() []string { return nil }

func (dramatiq) hasShape(queue, _ string, body []byte) bool {
	return startsWith(body, `{"queue_name":`) || strings.HasSuffix(queue, ".XQ")
}

func (dramatiq) read(m *Message) (Report, bool) {
	body, ok := decode[struct {
		QueueName, ActorName, MessageID string
		Options                         struct {
			Retries   loose[int]
			Traceback loose[string]
		}
	}](m.Body)
	r := Report{Framework: "dramatiq", MessageType: body.ActorName}
	r.ErrorType, r.ErrorMessage = pythonException(body.Options.Traceback.value)
	if strings.HasSuffix(m.lastDeath().queue(), ".DQ") {
		r.Caveat = caveatDelayQueue
	} else if body.Options.Retries.value > 0 {
		r.Caveat = caveatRetriesSpent
	}
	return r, ok && body.QueueName != "" && body.ActorName != "" && body.MessageID != ""
}

func (dramatiq) undo(*Message) {}

// pythonException reads the first line after the frames of the last exception in a chain.
func pythonException(traceback string) (errorType, message string) {
	for line := range strings.Lines(afterLast(traceback, "Traceback (most recent call last):\n")) {
		if !strings.HasPrefix(line, " ") {
			return exception(line)
		}
	}
	return "", ""
}
