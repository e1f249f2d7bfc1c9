// Package pace spaces out work that is done in batches.
package pace

import (
	"sync"
	"time"
)

// Tick is about how much time's worth of work should be done at once. It is
// also the most lost time that is made up, so no second holds over 1.05 times the rate.
const Tick = 25 * time.Millisecond

// Pacer keeps work to a rate. The zero value is ready, and it is safe for concurrent use.
type Pacer struct {
	mu   sync.Mutex
	next time.Time
}

// Cost is how long n items take at a rate, which is unlimited if it is zero.
func Cost(n int, rate float64) time.Duration {
	if rate == 0 {
		return 0
	}
	return time.Duration(float64(n) / rate * float64(time.Second))
}

// Book takes the next turn, of this length, and returns how long it is until that starts.
func (p *Pacer) Book(cost time.Duration) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	start := p.next
	if earliest := now.Add(-Tick); start.Before(earliest) {
		start = earliest
	}
	p.next = start.Add(cost)
	return start.Sub(now)
}

// Sleep waits for d, and reports false if stop is closed first.
func Sleep(d time.Duration, stop <-chan struct{}) bool {
	if d <= 0 {
		return true
	}
	select {
	case <-time.After(d):
		return true
	case <-stop:
		return false
	}
}
