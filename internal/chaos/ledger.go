package chaos

import (
	"bytes"
	"maps"
	"slices"
	"sync"
)

// account is what the world outside Coroner has seen.
type account struct {
	// confirmed has an entry for each message that was published. Those that are true are
	// owed; the others may or may not have reached the broker, and are never published again.
	confirmed []bool
	owed      int

	resent    map[int64]resend // by the letter that it came from
	recovered map[message]bool // the application has accepted it
	garbled   []string         // the ids of deliveries that were not as published

	posted  map[int64]post  // by letter
	alerted map[int64]int64 // the most open letters that an alert has told of, by group
}

// resend is a re-publish as the application got it.
type resend struct {
	message  message
	copies   int
	rejected bool
}

// post is a letter as the each_letter webhook got it.
type post struct {
	messageID string
	copies    int
}

func newAccount() account {
	return account{resent: map[int64]resend{}, recovered: map[message]bool{}, posted: map[int64]post{}, alerted: map[int64]int64{}}
}

// published returns the message with this id and body, if there was one.
func (a *account) published(id string, body []byte) (m message, known, intact bool) {
	m, known = parseMessage(id)
	known = known && int(m) < len(a.confirmed)
	return m, known, known && bytes.Equal(body, m.body())
}

// ledger keeps an account. It is safe for concurrent use.
type ledger struct {
	mu      sync.Mutex
	account account
	refused map[message]bool // a re-publish of it has been rejected
}

func newLedger() *ledger { return &ledger{account: newAccount(), refused: map[message]bool{}} }

// issue returns the first of n new messages.
func (l *ledger) issue(n int) message {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := len(l.account.confirmed)
	l.account.confirmed = append(l.account.confirmed, make([]bool, n)...)
	return message(first)
}

func (l *ledger) confirm(messages []message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, m := range messages {
		l.account.confirmed[m] = true
	}
	l.account.owed += len(messages)
}

func (l *ledger) owed() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.account.owed
}

// receive notes a re-publish of a letter, and reports whether the application
// accepts it. Every copy of one re-publish gets the same answer.
func (l *ledger) receive(letter int64, id string, body []byte) (accepted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	m, _, intact := l.account.published(id, body)
	if !intact || m.stream() != orders {
		l.account.garbled = append(l.account.garbled, id)
		return true
	}
	r, seen := l.account.resent[letter]
	if !seen {
		r = resend{message: m, rejected: m.diesTwice() && !l.refused[m]}
	}
	r.copies++
	if l.account.resent[letter] = r; r.rejected {
		l.refused[m] = true
	} else {
		l.account.recovered[m] = true
	}
	return !r.rejected
}

// snapshot returns a copy of the account, with nothing about webhooks.
func (l *ledger) snapshot() account {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := newAccount()
	a.confirmed, a.owed, a.garbled = slices.Clone(l.account.confirmed), l.account.owed, slices.Clone(l.account.garbled)
	maps.Copy(a.resent, l.account.resent)
	maps.Copy(a.recovered, l.account.recovered)
	return a
}
