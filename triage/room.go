package triage

import "cmp"

const (
	// defaultMaxDepth is the most that a queue is filled to while its limit is not known.
	defaultMaxDepth = 1000
	// A consumer that takes a burst this large as it arrives is trusted with defaultMaxDepth.
	trustedBurst = 64
)

// Room works out how many messages a queue can take. A full queue drops its
// oldest message for a new one, and AMQP does not reveal when it is full. So
// without a known limit, Room keeps to a depth that the queue has been seen to
// hold, or to a burst that its consumer has been seen to take at once.
type Room struct {
	deepest  int
	burst    int // less one
	lastSent int // since the last look
}

// Capacity is what is known of how much a queue holds.
type Capacity struct {
	HasOverflowed bool // a letter has died in it as maxlen
	// MaxLength is its only length limit, by the management API, or zero.
	MaxLength int
}

// Free takes the number of ready messages, and returns how many more may be sent now.
// It leaves half of a known limit to live messages, unless MaxDepth asks for more.
func (r *Room) Free(ready int, p Pace, c Capacity) int {
	if ready == 0 && r.lastSent > r.burst {
		if r.burst = 2*r.burst + 1; r.burst >= trustedBurst {
			r.burst = defaultMaxDepth
		}
	}
	r.deepest, r.lastSent = max(r.deepest, ready), 0
	limit := min(max(r.deepest, r.burst+1), defaultMaxDepth)
	switch {
	case p.MaxDepth > 0:
		limit = min(p.MaxDepth, cmp.Or(c.MaxLength, p.MaxDepth))
	case c.MaxLength > 0:
		limit = min(max(c.MaxLength/2, 1), defaultMaxDepth)
	case c.HasOverflowed:
		limit = 1
	}
	return max(limit-ready, 0)
}

// Used notes that n messages were sent.
func (r *Room) Used(n int) { r.lastSent += n }
