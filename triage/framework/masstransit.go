package framework

import (
	"cmp"
	"net/url"
	"strings"
)

const caveatSkipped = "MassTransit skipped it, and will again unless the endpoint now has a consumer for it"

// massTransit moves a message to <queue>_error or <queue>_skipped.
type massTransit struct{}

func (massTransit) marks() []string { return []string{"MT-Reason"} }

func (massTransit) read(m *Message) (Report, bool) {
	r := Report{Framework: "masstransit", Moved: true, RoutingKey: m.RoutingKey, HasRoutingKey: true}
	switch m.text("MT-Reason") {
	case "fault":
		r.Origin = cmp.Or(endpointQueue(m.text("MT-Fault-InputAddress")), stem(m.Queue, "_error"))
		r.FailedAt, r.MessageType = moment(m.Header.Headers.Get("MT-Fault-Timestamp")), m.text("MT-Fault-MessageType")
		r.ErrorType, r.ErrorMessage = m.text("MT-Fault-ExceptionType"), m.text("MT-Fault-Message")
	case "dead-letter": // any fault headers are from an earlier journey
		r.Origin, r.Caveat = stem(m.Queue, "_skipped"), caveatSkipped
	default:
		return Report{}, false
	}
	if r.MessageType == "" && strings.HasPrefix(m.Header.ContentType, "application/vnd.masstransit+json") {
		if body, _ := decode[struct{ MessageType []string }](m.Body); len(body.MessageType) > 0 {
			// Spelled as in the header, so that one route matches both.
			r.MessageType = strings.ReplaceAll(strings.TrimPrefix(body.MessageType[0], "urn:message:"), ":", ".")
		}
	}
	return r, true
}

// endpointQueue returns the queue of rabbitmq://host/[vhost/]name?options, or "".
func endpointQueue(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || !strings.HasPrefix(parsed.Scheme, "rabbitmq") && !strings.HasPrefix(parsed.Scheme, "amqp") {
		return ""
	}
	return cmp.Or(parsed.Query().Get("queue"), afterLast(parsed.Path, "/"))
}

func (massTransit) undo(m *Message) {
	isMark := prefixed("MT-Reason", "MT-Fault-", "MT-Host-", "MT-Redelivery-Count")
	// MT-Fault-Address is the sender's, and says where to report faults.
	m.strip(func(name string) bool { return isMark(name) && name != "MT-Fault-Address" })
}
