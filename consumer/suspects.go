package consumer

import (
	"slices"

	"coroner/internal/broker"
	"coroner/triage"
)

// suspects tracks the messages that earlier subscriptions may have returned.
// Until all are stored, those subscriptions count towards a hold.
//
// The broker delivers returned messages before any other. But it returns them
// only when it notices that their connection is dead, so they cannot be located
// while the DLQ has a consumer that may be such a connection.
type suspects struct {
	remain  bool
	located bool
	// Once located, none comes later than the tag until, or than a fresh message with a tag above from.
	from, until int
}

func newSuspects(sub triage.Subscription, depth broker.Depth) suspects {
	s := suspects{remain: sub.Unclean > 0 || sub.Faults > 0}
	if depth.Consumers == 0 {
		s.locate(0, depth.Ready)
	}
	return s
}

// locate notes that every suspect is among the deliveries received or the messages ready.
func (s *suspects) locate(received, ready int) {
	const mostReturned = 2 * maxWindow // two consumers overlap in a resize
	until := received + min(ready, mostReturned)
	if !s.located {
		s.located, s.from, s.until = true, received, until
	}
	s.until = min(s.until, until)
}

// after returns how things stand once letters, which follow the tag committed, are stored.
func (s suspects) after(committed int, letters []*triage.Letter) suspects {
	if s.remain && s.located {
		later := letters[min(max(s.from-committed, 0), len(letters)):]
		fresh := slices.ContainsFunc(later, func(l *triage.Letter) bool { return !l.Message.Redelivered })
		s.remain = !fresh && committed+len(letters) < s.until
	}
	return s
}
