package framework

// spring is Spring AMQP's RepublishMessageRecoverer.
type spring struct{}

func (spring) marks() []string { return []string{"x-original-routingKey"} }

func (spring) read(m *Message) (Report, bool) {
	r := Report{Framework: "spring", Moved: true, MessageType: m.text("__TypeId__"), ErrorMessage: m.text("x-exception-message")}
	r.Exchange, r.HasExchange = m.Header.Headers.Get("x-original-exchange").Text()
	r.RoutingKey, r.HasRoutingKey = m.Header.Headers.Get("x-original-routingKey").Text()
	if r.HasExchange && r.Exchange == "" {
		r.Origin = r.RoutingKey
	}
	r.ErrorType, _ = exception(afterLast(m.text("x-exception-stacktrace"), "\nCaused by: "))
	return r, r.HasRoutingKey
}

func (spring) undo(m *Message) {
	m.strip(named("x-exception-message", "x-exception-stacktrace", "x-original-exchange", "x-original-routingKey", "retry-count"))
}
