package triage

import (
	"encoding/binary"
	"errors"
	"time"
)

// LaneKind says what sort of work a lane carries. The values are stored.
type LaneKind string

// The kinds of lane.
const (
	QueueLane LaneKind = "queue"   // sends to one target queue
	AlertLane LaneKind = "webhook" // alerts to one webhook
	FeedLane  LaneKind = "feed"    // each letter to one webhook
)

// Lane is a destination that one replica at a time works for, so that its limits hold across replicas.
type Lane struct {
	Kind   LaneKind
	Source string
	Vhost  string
	Name   string
}

// ID identifies the lane in the store.
func (l Lane) ID() int64 {
	return fingerprint(string(l.Kind), l.Source, l.Vhost, l.Name).id()
}

func (f Fingerprint) id() int64 { return int64(binary.BigEndian.Uint64(f[:])) }

// LaneStatus is a lane with unfinished work, or one such flow of a queue's lane.
type LaneStatus struct {
	Lane
	Flow    int64
	Expired bool          // the flow's first send is past its max_age, or its replay is cancelled
	DueIn   time.Duration // until its first work is due; not positive if it is
	RestFor time.Duration // until it may be taken
	Taken   bool          // by another live replica
}

// ErrLeaseLost means that the lane is, or may at any moment be, another replica's.
var ErrLeaseLost = errors.New("the lease has ended")

// Lease is one replica's turn at a lane.
type Lease struct {
	Lane
	Epoch   int64
	Holder  string
	Problem string // what last held the lane up
	Faults  int    // how many turns in a row have ended with one
}
