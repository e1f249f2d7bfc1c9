package rig

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"sync"
)

// Direction is one of the two ways through a Proxy.
type Direction int

// The directions.
const (
	ToServer Direction = iota
	ToClient
)

var defaultPorts = map[string]string{
	"amqp": "5672", "amqps": "5671", "postgres": "5432", "postgresql": "5432", "http": "80", "https": "443",
}

// Proxy forwards TCP connections from a loopback port, and fails on request. It
// is safe for concurrent use.
type Proxy struct {
	// URL is the target's URL with the proxy's address.
	URL string

	target   string
	listener net.Listener
	tls      *tls.Config // set if the proxy ends TLS
	running  sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond // signalled on a thaw and when a link is cut
	links   map[*link]struct{}
	down    bool
	frozen  [2]bool // by Direction
	traps   []*trap
}

// trap is a FreezeAt or FreezeAfter that waits for its pattern.
type trap struct {
	direction Direction
	pattern   []byte
	forward   bool // whether the chunk that springs it goes through
	sprung    chan struct{}
}

// NewProxy starts a proxy for the server at targetURL.
func NewProxy(targetURL string) (*Proxy, error) {
	return newProxy(targetURL, nil)
}

func newProxy(targetURL string, config *tls.Config) (*Proxy, error) {
	u, err := url.Parse(targetURL)
	if err != nil {
		return nil, errors.New("start a proxy: the target is not a URL")
	}
	port := cmp.Or(u.Port(), defaultPorts[u.Scheme])
	if u.Hostname() == "" || port == "" {
		return nil, fmt.Errorf("start a proxy: %s lacks a host or a port", u.Redacted())
	}
	listener, err := net.Listen("tcp", address(0))
	if err != nil {
		return nil, fmt.Errorf("start a proxy: %w", err)
	}
	p := &Proxy{target: net.JoinHostPort(u.Hostname(), port), listener: listener, tls: config, links: map[*link]struct{}{}}
	p.changed = sync.NewCond(&p.mu)
	u.Host = listener.Addr().String()
	p.URL = u.String()
	p.running.Go(p.accept)
	return p, nil
}

// Cut closes every open connection, discarding what frozen ones hold. It also
// ends a freeze, so new connections work unless the proxy is down.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cutAll()
}

// Down is Cut, and new connections are closed at once until Restore.
func (p *Proxy) Down() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down = true
	p.cutAll()
}

func (p *Proxy) cutAll() {
	for l := range p.links {
		p.cut(l)
	}
	p.frozen = [2]bool{}
}

// Freeze stops forwarding in the directions given, or in both, on open and new
// connections. Nothing is dropped or closed: even a peer's hang-up is held.
func (p *Proxy) Freeze(directions ...Direction) {
	if len(directions) == 0 {
		directions = []Direction{ToServer, ToClient}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, d := range directions {
		p.frozen[d] = true
	}
}

// FreezeAt freezes both ways just before forwarding the first chunk in direction
// d that holds pattern, or the end of it, and then closes the channel. It fires
// once, and waits through any Cut, Down or Restore until it has.
func (p *Proxy) FreezeAt(d Direction, pattern []byte) <-chan struct{} {
	return p.arm(d, pattern, false)
}

// FreezeAfter is FreezeAt, but that chunk is forwarded, and nothing after it in
// either direction. The server may not yet have read it when the channel closes.
func (p *Proxy) FreezeAfter(d Direction, pattern []byte) <-chan struct{} {
	return p.arm(d, pattern, true)
}

func (p *Proxy) arm(d Direction, pattern []byte, forward bool) <-chan struct{} {
	t := &trap{direction: d, pattern: slices.Clone(pattern), forward: forward, sprung: make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traps = append(p.traps, t)
	return t.sprung
}

// Restore undoes Down and any freeze. What was held is forwarded.
func (p *Proxy) Restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down, p.frozen = false, [2]bool{}
	p.changed.Broadcast()
}

// Close closes the port and every connection, and waits for the proxy's
// goroutines. It may be called again.
func (p *Proxy) Close() error {
	err := p.listener.Close()
	p.Down()
	p.running.Wait()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		ctx, cancel := context.WithCancel(context.Background())
		l := &link{stopDial: cancel}
		p.mu.Lock()
		l.conns = append(l.conns, client)
		p.links[l] = struct{}{}
		if p.down {
			p.cut(l)
		} else {
			p.running.Go(func() { p.serve(ctx, l, client) })
		}
		p.mu.Unlock()
	}
}
