package triage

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

// Free takes the number of ready messages, and returns how many more may be sent now.
func (r *Room) Free(ready int, p Pace, hasOverflowed bool) int {
	if ready == 0 && r.lastSent > r.burst {
		if r.burst = 2*r.burst + 1; r.burst >= trustedBurst {
			r.burst = defaultMaxDepth
		}
	}
	r.deepest, r.lastSent = max(r.deepest, ready), 0
	limit := min(max(r.deepest, r.burst+1), defaultMaxDepth)
	if p.MaxDepth > 0 {
		limit = p.MaxDepth
	} else if hasOverflowed {
		limit = 1
	}
	return max(limit-ready, 0)
}

// Used notes that n messages were sent.
func (r *Room) Used(n int) { r.lastSent += n }
