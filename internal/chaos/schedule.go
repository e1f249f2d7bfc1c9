package chaos

import (
	"math/rand/v2"
	"slices"
	"time"
)

// Kind is a kind of fault.
type Kind string

// The kinds.
const (
	KillReplica      Kind = "SIGKILL a replica"
	KillBeforeCommit Kind = "SIGKILL a replica before its commit"
	KillBeforeAck    Kind = "SIGKILL a replica before its ack"
	StopReplica      Kind = "SIGSTOP a replica"
	KillNode         Kind = "SIGKILL a broker node"
	CrashPostgres    Kind = "SIGKILL PostgreSQL"
	CutBroker        Kind = "cut connections to the broker"
	CutDatabase      Kind = "cut connections to the database"
	FreezeBroker     Kind = "freeze connections to the broker"
	FreezeDatabase   Kind = "freeze connections to the database"
	RaiseAlarm       Kind = "raise a memory alarm"
)

// Kinds has them all.
var Kinds = []Kind{
	KillReplica, KillBeforeCommit, KillBeforeAck, StopReplica, KillNode, CrashPostgres,
	CutBroker, CutDatabase, FreezeBroker, FreezeDatabase, RaiseAlarm,
}

// Most faults are brief. A long one outlasts a lease, and may outlast a heartbeat.
const (
	minBrief, maxBrief = 200 * time.Millisecond, 3 * time.Second
	minLong, maxLong   = 11 * time.Second, 18 * time.Second
)

// fault is one step of a schedule.
type fault struct {
	kind   Kind
	after  int // confirmed messages
	target int // a node; or a DLQ, for the replica that is draining it
	lasts  time.Duration
	heals  bool // frozen connections go on afterwards, and are not cut
}

// schedule spreads faults evenly over messages. Every kind occurs once before any occurs again.
func schedule(seed uint64, faults, messages int) []fault {
	random := rand.New(rand.NewPCG(seed, 0))
	between := func(least, most time.Duration) time.Duration {
		return (least + time.Duration(random.Int64N(int64(most-least)))).Round(time.Millisecond)
	}
	all := make([]fault, faults)
	deck := slices.Clone(Kinds)
	for i := range all {
		if i%len(deck) == 0 {
			random.Shuffle(len(deck), func(a, b int) { deck[a], deck[b] = deck[b], deck[a] })
		}
		f := fault{kind: deck[i%len(deck)], target: random.IntN(clusterSize), lasts: between(minBrief, maxBrief), heals: random.IntN(2) == 0}
		f.after = int((float64(i) + 0.5 + random.Float64()/2) / float64(faults) * float64(messages))
		// The others stop everything, or are long anyway for the time that a server takes to start.
		if f.kind != KillNode && f.kind != CrashPostgres && f.kind != RaiseAlarm && random.IntN(3) == 0 {
			f.lasts = between(minLong, maxLong)
		}
		all[i] = f
	}
	return all
}
