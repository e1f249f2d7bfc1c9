package rig

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
)

const (
	chunkSize = 64 << 10
	// lookBehind is how much of a pattern may lie in earlier chunks.
	lookBehind = 1 << 10
)

// link is one client's connection through a Proxy, whose mutex guards it.
type link struct {
	conns    []net.Conn
	stopDial context.CancelFunc
	closed   bool
}

// halfCloser is a TCP or TLS connection.
type halfCloser interface {
	CloseWrite() error
}

// cut closes both ends of l. The caller holds p.mu.
func (p *Proxy) cut(l *link) {
	l.closed = true
	l.stopDial()
	for _, conn := range l.conns {
		conn.Close()
	}
	delete(p.links, l)
	p.changed.Broadcast()
}

func (p *Proxy) hangUp(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut(l)
}

func (p *Proxy) serve(ctx context.Context, l *link, client net.Conn) {
	defer p.hangUp(l)
	server, err := new(net.Dialer).DialContext(ctx, "tcp", p.target)
	if err != nil {
		return
	}
	p.mu.Lock()
	l.conns = append(l.conns, server)
	closed := l.closed
	p.mu.Unlock()
	if closed {
		return
	}
	if p.tls != nil {
		client = tls.Server(client, p.tls)
	}
	var pumps sync.WaitGroup
	pumps.Go(func() { p.pump(l, ToServer, client, server) })
	p.pump(l, ToClient, server, client)
	pumps.Wait()
}

// pump forwards one direction, and then its end. A failed write ends only this
// direction: the other one learns of the failure by reading, in its turn.
func (p *Proxy) pump(l *link, d Direction, from, to net.Conn) {
	window := make([]byte, lookBehind+chunkSize)
	seen := 0 // window[:seen] has been forwarded already
	for {
		n, readErr := from.Read(window[seen : seen+chunkSize])
		forwarded, open := p.admit(l, d, window[:seen+n], seen)
		if !open {
			return
		}
		_, writeErr := to.Write(window[seen : seen+n])
		for _, t := range forwarded {
			close(t.sprung)
		}
		half, canHalfClose := to.(halfCloser)
		switch {
		case errors.Is(readErr, io.EOF) && canHalfClose:
			_ = half.CloseWrite() // fails only if that peer has gone too
			return
		case readErr != nil:
			p.hangUp(l)
			return
		case writeErr != nil:
			return
		}
		seen = copy(window, lastBytes(window[:seen+n], lookBehind))
	}
}

// admit waits until the chunk window[seen:] may be forwarded, or the link is
// closed. It returns the traps to spring once the chunk has been written.
func (p *Proxy) admit(l *link, d Direction, window []byte, seen int) (forwarded []*trap, open bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		for p.frozen[d] && !l.closed {
			p.changed.Wait()
		}
		if l.closed {
			return nil, false
		}
		held := p.takeTraps(d, false, window, seen)
		if len(held) == 0 {
			return p.takeTraps(d, true, window, seen), true
		}
		for _, t := range held {
			close(t.sprung)
		}
	}
}

// takeTraps disarms and returns the traps of one kind whose pattern ends in
// window[seen:], and freezes the proxy if there are any. The caller holds p.mu.
func (p *Proxy) takeTraps(d Direction, forward bool, window []byte, seen int) []*trap {
	var taken []*trap
	p.traps = slices.DeleteFunc(p.traps, func(t *trap) bool {
		start := min(seen, max(0, seen-len(t.pattern)+1))
		if t.direction != d || t.forward != forward || !bytes.Contains(window[start:], t.pattern) {
			return false
		}
		taken = append(taken, t)
		p.frozen = [2]bool{true, true}
		return true
	})
	return taken
}
