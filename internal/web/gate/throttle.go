package gate

import (
	"crypto/sha256"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// A client may make freeGuesses at once, and then one each guessCost.
	freeGuesses = 10
	guessCost   = time.Second
	maxClients  = 10_000
)

type digest = [sha256.Size]byte

type verdict int

const (
	newlyWrong verdict = iota
	wrongAgain
	throttled
)

// throttle counts each client's wrong tokens, and the same one only once.
// Behind a proxy all are one client, so it has no say over a right token.
type throttle struct {
	mu      sync.Mutex
	clients map[netip.Prefix]*guesses
}

type guesses struct {
	paidAt time.Time // when they will all have been paid for
	latest []digest
}

// clientOf takes an IPv6 network for one client, as one host can have all its addresses.
func clientOf(r *http.Request) netip.Prefix {
	remote, _ := netip.ParseAddrPort(r.RemoteAddr)
	address := remote.Addr().Unmap()
	client, _ := address.Prefix(min(address.BitLen(), 64))
	return client
}

func (t *throttle) judge(client netip.Prefix, given digest, now time.Time) verdict {
	t.mu.Lock()
	defer t.mu.Unlock()
	g := t.clients[client]
	switch {
	case g != nil && g.paidAt.Sub(now) > (freeGuesses-1)*guessCost:
		return throttled
	case g == nil:
		g = t.add(client)
	case slices.Contains(g.latest, given):
		return wrongAgain
	}
	if g.paidAt.Before(now) {
		g.paidAt = now
	}
	g.paidAt, g.latest = g.paidAt.Add(guessCost), append(g.latest[max(len(g.latest)-2*freeGuesses, 0):], given)
	return newlyWrong
}

// add forgets all clients when it knows too many. Whoever has that many addresses gains little by it.
func (t *throttle) add(client netip.Prefix) *guesses {
	if t.clients == nil || len(t.clients) >= maxClients {
		t.clients = map[netip.Prefix]*guesses{}
	}
	t.clients[client] = &guesses{}
	return t.clients[client]
}
