package framework

import "strings"

// cloudStream is Spring Cloud Stream's republishToDlq, which writes Spring's
// headers and by default routes the copy by the name of the consumer's queue.
// With any other naming, the key proves nothing and the message is left to spring.
type cloudStream struct{ spring }

func (c cloudStream) read(m *Message) (Report, bool) {
	queue := stem(m.Queue, ".dlq")
	partition, isPartition := strings.CutPrefix(m.RoutingKey, queue+"-")
	isPartition = isPartition && partition != "" && strings.Trim(partition, "0123456789") == ""
	if queue == "" || m.RoutingKey != queue && !isPartition || !strings.HasSuffix(m.Exchange, "DLX") {
		return Report{}, false
	}
	r, ok := c.spring.read(m)
	if r.Origin != "" && r.Origin != m.RoutingKey { // Spring AMQP, with names that look alike
		return Report{}, false
	}
	r.Framework, r.Origin = "spring-cloud-stream", m.RoutingKey
	return r, ok && m.has("x-exception-stacktrace")
}
