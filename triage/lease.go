package triage

import "time"

// The types in this file pass between the consumer and the store.

// Replica is one running process.
type Replica struct {
	Name  string // host and HTTP address; the same after a restart
	Token string // unique to this run
}

// Duties is what a replica is set up for.
type Duties struct {
	Routes   []string // that re-publish
	Webhooks []int64  // the ids of their lanes
}

// DLQStatus is what the store knows of a DLQ.
type DLQStatus struct {
	DLQ
	ID     int32
	Epoch  int64
	Holder Replica // zero if no live replica has the lease
	Paused bool
	Held   string // why draining has stopped until an operator resumes it
	// AskedAt, unless it is zero, is when a canary asked to be told once all that the DLQ holds is committed.
	AskedAt time.Time
}

// Subscription is a lease on a DLQ, good for one connection to the broker.
type Subscription struct {
	DLQ
	ID int32
	// Epoch rises with each subscription to the DLQ. A database that is restored or
	// fails over can give one out twice, so Holder, the replica's token, is checked too.
	Epoch  int64
	Holder string

	// Unclean counts the earlier subscriptions that may have returned the
	// messages now at the head of the DLQ.
	Unclean int
	// Excused is what Unclean was when an operator last lifted a hold, or zero.
	Excused int
	// Faults counts the subscriptions that the broker ended with an internal error
	// since the last commit, and is at least 1 while their messages may remain.
	Faults int
}

// Ending says how a subscription ended.
type Ending struct {
	Clean bool   // no message went back to the DLQ
	Fault bool   // the broker failed to deliver a message
	Hold  string // if set, why the DLQ must now be held
}

// Batch is letters from one subscription that commit together.
type Batch struct {
	Subscription Subscription
	Number       int64 // from 1 in each subscription; it makes saving idempotent
	Letters      []*Letter
	// HasSiblings says that the source has other DLQs, which the same deaths may reach.
	HasSiblings bool
	// Cleared says that with this batch every message returned by an earlier
	// subscription is stored.
	Cleared bool
}

// Receipt says what became of a batch.
type Receipt struct {
	// Fenced means that a later subscription has the DLQ. The batch must not be acknowledged.
	Fenced bool
	// Known lists, by index in the batch, the redeliveries that were stored already.
	Known []int
	// Scheduled says that the batch left work for a handler.
	Scheduled bool
}

// Size is the bytes of all headers and bodies.
func (b *Batch) Size() int {
	size := 0
	for _, letter := range b.Letters {
		size += letter.Message.Size()
	}
	return size
}
