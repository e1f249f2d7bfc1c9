package triage

import (
	"crypto/sha256"
	"time"

	"coroner/triage/wire"
)

// MaxGroups is how many groups one owner, origin and reason may have. Letters that
// would start a further one share an overflow group.
const MaxGroups = 1000

// GroupKey is equal for letters that failed the same way.
type GroupKey struct {
	Source      string
	Owner       string
	Origin      string
	Reason      Reason
	MessageType string
	Error       string // masked
}

// Fingerprint identifies a group in the store.
type Fingerprint [16]byte

// Group returns the key of the letter's group.
func (l *Letter) Group(source string) GroupKey {
	return GroupKey{Source: source, Owner: l.Owner, Origin: l.Origin, Reason: l.Reason, MessageType: l.MessageType, Error: l.Error}
}

// Fingerprint identifies the group.
func (k GroupKey) Fingerprint() Fingerprint {
	return fingerprint(k.Source, k.Owner, k.Origin, string(k.Reason), k.MessageType, k.Error)
}

// Family identifies all the groups of one owner, origin and reason. It is also the
// fingerprint of their overflow group.
func (k GroupKey) Family() Fingerprint {
	return fingerprint(k.Source, k.Owner, k.Origin, string(k.Reason))
}

func fingerprint(parts ...string) Fingerprint {
	var encoded []byte
	for _, part := range parts {
		encoded = wire.AppendSized(encoded, part)
	}
	sum := sha256.Sum256(encoded)
	return Fingerprint(sum[:16])
}

// Group is a stored group.
type Group struct {
	ID int64
	GroupKey
	Overflow bool
}

// Stream counts the letters of a group that came from one DLQ and took one route, or none.
type Stream struct {
	DLQ, Route      string
	Letters         int64
	Open, Scheduled int64
	Opened          int64 // that have ever been open
	Looping         int64
	GaveUp          int64 // that were left open although the route re-publishes
	LastSeen        time.Time
}
