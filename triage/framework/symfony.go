package framework

import "strings"

const (
	caveatFailureStamp = "Symfony's failure stamp is inside the body, so if it fails again it is dropped, not moved to the failure transport"
	caveatStillRetried = "Symfony rejects a message after every failed attempt, so it may have retried this one itself"
)

const (
	stampNamespace = `Symfony\Component\Messenger\Stamp\`
	stampHeader    = "X-Message-Stamp-" + stampNamespace

	failureStamp    = "SentToFailureTransportStamp"
	errorStamp      = "ErrorDetailsStamp"
	redeliveryStamp = "RedeliveryStamp"

	// How the PHP serializer's body begins, as it is and in base64.
	phpEnvelope       = `O:36:\"Symfony\\Component\\Messenger\\Envelope\"`
	phpEnvelopeBase64 = "TzozNjpcIlN5bWZvbnlcXENvbXBvbmVudFxcTWVzc2VuZ2VyXFxFbnZlbG9wZVwi"
)

// symfony is Symfony Messenger. Its stamps are in headers with the Symfony
// serializer, and in the body with the PHP serializer.
type symfony struct{}

func (symfony) marks() []string {
	return []string{stampHeader + failureStamp, stampHeader + errorStamp, stampHeader + redeliveryStamp, stampHeader + "BusNameStamp"}
}

func (symfony) hasShape(_, _ string, body []byte) bool {
	return startsWith(body, phpEnvelope) || startsWith(body, phpEnvelopeBase64)
}

func (s symfony) read(m *Message) (Report, bool) {
	r := Report{Framework: "symfony"}
	if s.hasShape("", "", m.Body) {
		readPHPStamps(string(m.Body), &r)
	} else {
		readStampHeaders(m, &r)
	}
	switch last := m.lastDeath(); {
	case !r.Moved && last.rejected():
		r.Caveat = caveatStillRetried
	case !r.Moved || m.RoutingKey == m.Queue:
	case last == "" || last.queue() == m.RoutingKey || strings.HasPrefix(last.queue(), "delay_"):
		r.Origin = m.RoutingKey // after any other death, the key may be the broker's
	}
	return r, true
}

func readStampHeaders(m *Message, r *Report) {
	failure := newestStamp[struct{ ExceptionClass, ExceptionMessage string }](m, errorStamp)
	r.ErrorType, r.ErrorMessage = failure.ExceptionClass, failure.ExceptionMessage
	r.FailedAt = parseTime(newestStamp[struct{ RedeliveredAt string }](m, redeliveryStamp).RedeliveredAt)
	r.Moved, r.MessageType = m.has(stampHeader+failureStamp), m.text("type")
}

func newestStamp[T any](m *Message, name string) (newest T) {
	if stamps, _ := decode[[]T]([]byte(m.text(stampHeader + name))); len(stamps) > 0 {
		newest = stamps[len(stamps)-1]
	}
	return newest
}

// readPHPStamps stops at the message, which follows the stamps, so that nothing in it is taken for one.
func readPHPStamps(body string, r *Report) {
	const errorField = "\x00" + stampNamespace + errorStamp + "\x00"
	if strings.HasPrefix(body, phpEnvelopeBase64) {
		body = fromBase64(body)
	}
	var previous string
	for kind, text := range phpTokens(stripSlashes.Replace(body)) {
		switch {
		case previous == "\x00Symfony\\Component\\Messenger\\Envelope\x00message":
			r.MessageType = text
			return
		case previous == errorField+"exceptionClass":
			r.ErrorType = text
		case previous == errorField+"exceptionMessage":
			r.ErrorMessage = text
		case kind == 'O' && text == stampNamespace+failureStamp:
			r.Moved, r.Caveat = true, caveatFailureStamp
		}
		previous = text
	}
}

func (symfony) undo(m *Message) {
	m.strip(named(stampHeader+failureStamp, stampHeader+errorStamp, stampHeader+redeliveryStamp, stampHeader+"DelayStamp"))
}
