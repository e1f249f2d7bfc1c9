package topology

import (
	"regexp"
	"slices"
	"strings"
)

// ShadowPrefix starts the name of a queue that gets copies of dead letters, for a trial.
const ShadowPrefix = "coroner.shadow."

// IsShadow reports whether it is such a queue.
func (q *Queue) IsShadow() bool { return strings.HasPrefix(q.Name, ShadowPrefix) }

// nameKind is what a queue's name suggests. A delay queue and an origin with
// a TTL can be declared alike, so names decide where nothing else does.
type nameKind int

const (
	plainName   nameKind = iota
	failureName          // as fit for a DLQ as for a queue of events, such as payment.failed
	deadName
	delayName
)

var (
	nameWords = regexp.MustCompile(`[A-Z]+[a-z]*|[a-z]+`)
	wordKinds = func() map[string]nameKind {
		kinds := map[string]nameKind{}
		for kind, words := range map[nameKind]string{
			failureName: "err error errors fail failed failure failures fault faults skipped rejected rejects expired unrouted unroutable parking",
			deadName:    "dl dlq dlqs dlx dlqueue dead deadletter deadletters deadletterqueue xq poison parked parkinglot graveyard quarantine",
			delayName:   "retry retries retrying delay delayed delays wait waiting backoff defer deferred requeue",
		} {
			for word := range strings.FieldsSeq(words) {
				kinds[word] = kind
			}
		}
		return kinds
	}()
)

// kindOf goes by the last word that suggests anything, so orders.retry.dlq is a DLQ's name.
func kindOf(name string) (found nameKind) {
	for _, word := range nameWords.FindAllString(name, -1) {
		if kind := wordKinds[strings.ToLower(word)]; kind > failureName || kind == failureName && found != deadName {
			found = kind
		}
	}
	return found
}

func nameOf(q *Queue) nameKind {
	if q.nameKind == nil {
		q.nameKind = new(kindOf(q.Name))
	}
	return *q.nameKind
}

// framework returns the one whose error queue this is by its default name and bindings, or "".
func (v *Vhost) framework(q *Queue) string {
	// An endpoint has an exchange of its own name too, but subscribes it to others.
	isSubscription := func(b *Binding) bool { return !b.carriesDead }
	boundOnlyTo := func(exchanges ...string) bool {
		return !slices.ContainsFunc(q.Bindings, func(b *Binding) bool {
			return !slices.Contains(exchanges, b.Source.Name) || slices.ContainsFunc(b.Source.inbound, isSubscription)
		})
	}
	follows := func(suffix string) bool {
		origin, found := strings.CutSuffix(q.Name, suffix)
		return found && v.queues[origin] != nil && boundOnlyTo(q.Name)
	}
	switch {
	case q.Name == "error" && boundOnlyTo("error", "RebusDirect"):
		return "NServiceBus or Rebus"
	case q.Name == "EasyNetQ_Default_Error_Queue":
		return "EasyNetQ"
	case q.Name == "wolverine-dead-letter-queue":
		return "Wolverine"
	case follows("_error") || follows("_skipped"):
		return "MassTransit"
	case follows("-error"):
		return "Sneakers"
	case follows(".XQ"):
		return "Dramatiq"
	case strings.HasSuffix(q.Name, ".dlq") && slices.ContainsFunc(q.Bindings, func(b *Binding) bool { return strings.HasSuffix(b.Source.Name, "DLX") }):
		return "Spring Cloud Stream"
	}
	return ""
}
