package triage

// Advice returns the first thing to check about letters that died for a reason.
func Advice(reason Reason, looping bool) string {
	switch {
	case looping:
		return "These messages are going round in circles: look for a DLX that leads back to the origin."
	case reason == Expired:
		return "They expired before a consumer took them: compare the TTL with the consumers' latency."
	case reason == Maxlen:
		return "The queue is at its length limit: its consumers are behind, or the limit is too low."
	case reason == Rejected:
		return "The consumer refused them: read its logs from around this time."
	case reason == DeliveryLimit:
		return "They keep crashing the consumer or being requeued by it: look for restarts, and at what these messages hold."
	default:
		return "They carry no record of a death: find what publishes straight to the DLQ."
	}
}
