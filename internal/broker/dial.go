package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// headStart is how long an address may be silent before the next is tried beside it.
const headStart = 2 * time.Second

// dialOrder has the node that last answered first, and the one that last failed last.
type dialOrder struct {
	mu    sync.Mutex
	nodes []node
}

func (o *dialOrder) current() []node {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.nodes)
}

func (o *dialOrder) putFirst(n node) { o.move(n, 0) }

func (o *dialOrder) putLast(n node) { o.move(n, maxAddresses) }

func (o *dialOrder) move(n node, to int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	others := slices.DeleteFunc(o.nodes, func(other node) bool { return other == n })
	o.nodes = slices.Insert(others, min(to, len(others)), n)
}

// attempt is the outcome at one address.
type attempt struct {
	node node
	conn *Conn
	err  error
}

// Dial connects to the first address that answers, giving up when ctx ends. name shows
// in the broker's list of connections. receiver may be nil if nothing will be consumed.
func Dial(ctx context.Context, e Endpoint, name string, receiver Receiver) (*Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	nodes := e.order.current()
	attempts, failures := make(chan attempt), map[node]error{}
	for started := 0; len(failures) < len(nodes); {
		var overdue <-chan time.Time
		if started < len(nodes) {
			go nodes[started].try(ctx, name, receiver, e.order, attempts)
			started, overdue = started+1, time.After(headStart)
		}
		select {
		case <-overdue:
		case a := <-attempts:
			if a.err != nil {
				failures[a.node] = a.err
				continue
			}
			for _, overtaken := range nodes[:slices.Index(nodes, a.node)] {
				e.order.putLast(overtaken)
			}
			e.order.putFirst(a.node)
			go discard(attempts, started-len(failures)-1)
			return a.conn, nil
		}
	}
	return nil, fmt.Errorf("%w at %s, vhost %q: %w", ErrUnreachable, e, e.Vhost(), e.explain(failures))
}

func (n node) try(ctx context.Context, name string, receiver Receiver, order *dialOrder, outcome chan<- attempt) {
	ctx, cancel := context.WithTimeout(ctx, n.dialTimeout())
	defer cancel()
	conn, err := n.open(ctx, name, receiver)
	if err == nil {
		conn.watch(func() { order.putLast(n) })
	} else if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("no answer within %s", n.dialTimeout())
	}
	outcome <- attempt{n, conn, err}
}

// discard waits for the attempts that came too late.
func discard(attempts <-chan attempt, n int) {
	for range n {
		if a := <-attempts; a.err == nil {
			a.conn.Close()
		}
	}
}

// explain gives the causes in the order of the URL, so that one outage keeps one text.
func (e Endpoint) explain(failures map[node]error) error {
	if len(e.nodes) == 1 {
		return failures[e.nodes[0]]
	}
	causes := make([]string, len(e.nodes))
	for i, n := range e.nodes {
		causes[i] = fmt.Sprintf("%s: %s", n.address(), failures[n])
	}
	return errors.New(strings.Join(causes, "; "))
}
