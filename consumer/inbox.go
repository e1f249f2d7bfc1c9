package consumer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"coroner/triage"
)

const (
	// memoryBudget bounds the uncommitted messages of the whole process. A larger
	// message is read when nothing else is in hand.
	memoryBudget = 32 << 20
	// inboxBudget leaves room for other DLQs when one cannot commit.
	inboxBudget = memoryBudget - 1<<20
	// letterOverhead is roughly what a letter takes beyond its header and body.
	letterOverhead = 1 << 10

	// A batch is committed when it is this large, when no message has come for
	// quietPeriod, or after maxLinger.
	batchLetters = 512
	batchBytes   = 4 << 20
	quietPeriod  = 3 * time.Millisecond
	maxLinger    = 24 * time.Millisecond
)

var errInboxClosed = errors.New("the subscription has ended")

// inbox holds the letters of one connection from their arrival to their commit.
// The connection's reader calls Reserve and Receive; one other goroutine calls the rest.
type inbox struct {
	dlq    triage.DLQ
	rules  *atomic.Pointer[triage.Rules]
	memory *semaphore.Weighted // of the process
	share  *semaphore.Weighted // of this inbox
	wake   chan struct{}       // has a value whenever letters are waiting and nobody is lingering

	mu       sync.Mutex
	letters  []*triage.Letter
	bytes    int   // of letters
	full     int   // the number of letters at which to end a linger
	reserved int64 // from memory
	closed   bool
}

func newInbox(dlq triage.DLQ, memory *semaphore.Weighted, rules *atomic.Pointer[triage.Rules]) *inbox {
	return &inbox{dlq: dlq, rules: rules, memory: memory, share: semaphore.NewWeighted(inboxBudget), wake: make(chan struct{}, 1)}
}

func weight(size int) int64 { return int64(min(size+letterOverhead, inboxBudget)) }

// Reserve waits until there is memory for a message.
func (in *inbox) Reserve(ctx context.Context, size int) error {
	if err := in.share.Acquire(ctx, weight(size)); err != nil {
		return err
	}
	if err := in.memory.Acquire(ctx, weight(size)); err != nil {
		return err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.closed {
		in.memory.Release(weight(size))
		return errInboxClosed
	}
	in.reserved += weight(size)
	return nil
}

// Receive classifies and routes a message and keeps it for the next batch.
func (in *inbox) Receive(message triage.Message) {
	rules := in.rules.Load()
	letter := rules.Examine(in.dlq, message)
	if letter.Sent == (triage.SendID{}) {
		letter.Routing = rules.Apply(in.dlq, letter)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.letters = append(in.letters, letter)
	in.bytes += message.Size()
	if len(in.letters) == 1 || in.isFull() {
		in.signal()
	}
}

func (in *inbox) isFull() bool { return len(in.letters) >= in.full || in.bytes >= batchBytes }

func (in *inbox) signal() {
	select {
	case in.wake <- struct{}{}:
	default:
	}
}

func (in *inbox) waiting() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.letters)
}

// linger waits for a batch of full letters while they keep coming.
func (in *inbox) linger(full int) {
	progress := func() (int, bool) {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.full = full
		return len(in.letters), in.isFull()
	}
	before, done := progress()
	if done {
		return
	}
	ticker := time.NewTicker(quietPeriod)
	defer ticker.Stop()
	for deadline := time.Now().Add(maxLinger); !done; {
		select {
		case <-in.wake:
			_, done = progress()
		case now := <-ticker.C:
			count := in.waiting()
			done, before = count == before || now.After(deadline), count
		}
	}
}

// take removes the oldest letters, up to about batchBytes of them.
func (in *inbox) take() []*triage.Letter {
	in.mu.Lock()
	defer in.mu.Unlock()
	count, size := 0, 0
	for ; count < len(in.letters) && size < batchBytes; count++ {
		size += in.letters[count].Message.Size()
	}
	taken := slices.Clone(in.letters[:count])
	in.letters, in.bytes = slices.Delete(in.letters, 0, count), in.bytes-size
	if len(in.letters) > 0 {
		in.signal()
	}
	return taken
}

// release gives back the memory of letters that were taken.
func (in *inbox) release(letters []*triage.Letter) {
	var total int64
	for _, letter := range letters {
		total += weight(letter.Message.Size())
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.reserved -= total
	in.memory.Release(total)
	in.share.Release(total)
}

// close gives back all memory. Letters not committed by now are left to the broker.
func (in *inbox) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.memory.Release(in.reserved)
	in.letters, in.reserved, in.closed = nil, 0, true
}
