package framework

import (
	"cmp"

	"github.com/go-json-experiment/json/jsontext"

	"coroner/triage/wire"
)

// sneakers is the Maxretry handler of Sneakers and Kicks, which publishes the
// body with one header, holding the error and the original properties as JSON.
type sneakers struct{}

const retryInfoHeader = "retry_info"

type retryInfo struct {
	Error, ErrorClass, ErrorMessage, FailedAt loose[string]
	NumAttempts                               int
	Properties                                *properties
}

func (sneakers) marks() []string { return []string{retryInfoHeader} }

func readRetryInfo(m *Message) (retryInfo, bool) {
	latest := jsontext.Value(m.text(retryInfoHeader))
	if latest.Kind() == '[' { // earlier failures follow, in no fixed shape
		for _, latest = range members(latest) {
			break
		}
	}
	info, ok := decode[retryInfo](latest)
	return info, ok && info.NumAttempts > 0 && info.Properties != nil
}

func (sneakers) read(m *Message) (Report, bool) {
	info, ok := readRetryInfo(m)
	if !ok {
		return Report{}, false
	}
	var u unwrapper
	inner := u.header(info.Properties, u.plain)
	r := Report{
		Framework: "sneakers", Moved: true, RoutingKey: m.RoutingKey, HasRoutingKey: true,
		FailedAt: parseTime(info.FailedAt.value), MessageType: inner.Type, Sent: textIn(inner.Headers, SendHeader),
		ErrorType: info.ErrorClass.value, ErrorMessage: cmp.Or(info.ErrorMessage.value, info.Error.value),
	}
	// Each retry began with a rejection. That is better evidence than the error
	// queue's name, which can be set, and shared between workers.
	if info.NumAttempts == 1 {
		r.Origin = stem(m.Queue, "-error")
	} else if rejection := latestDeath(inner.Headers, death.rejected); rejection != "" {
		r.Origin = rejection.queue()
		r.Exchange, r.HasExchange = wire.Table(rejection).Get("exchange").Text()
	}
	if u.dropped {
		r.Caveat = caveatDropped
	}
	return r, true
}

func (sneakers) undo(m *Message) {
	info, _ := readRetryInfo(m)
	var u unwrapper
	m.Header = u.header(info.Properties, u.plain)
	m.strip(named(retryInfoHeader, "x-death")) // which is its retry counter
}
