package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
)

var errClosed = errors.New("the server is closed")

// server is the life cycle behind a Broker or a Postgres: private or named.
type server interface {
	kill() error
	restart(ctx context.Context) error
	close() error
}

// lifecycle lets one goroutine at a time drive a server, and none after close.
type lifecycle struct {
	mu     sync.Mutex
	server server // nil once closed
}

func (l *lifecycle) kill() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.server == nil {
		return errClosed
	}
	return l.server.kill()
}

func (l *lifecycle) restart(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.server == nil {
		return errClosed
	}
	return l.server.restart(ctx)
}

func (l *lifecycle) close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.server == nil {
		return nil
	}
	defer func() { l.server = nil }()
	return l.server.close()
}

// namedServer is a running server that is not ours to kill. If it is killable,
// clients reach it through proxies, and those go down in its place.
type namedServer struct {
	killable bool
	proxies  []*Proxy
	made     *closers // what was made on or for it, to be undone
}

// expose returns the URL that clients should use for direct.
func (s *namedServer) expose(direct string) (string, error) {
	if !s.killable {
		return direct, nil
	}
	proxy, err := NewProxy(direct)
	if err != nil {
		return "", err
	}
	s.proxies = append(s.proxies, proxy)
	s.made.add(proxy)
	return proxy.URL, nil
}

func (s *namedServer) kill() error {
	if !s.killable {
		return errors.New("a named server can be killed or restarted only if StartKillableBroker or StartKillablePostgres returned it")
	}
	for _, proxy := range s.proxies {
		proxy.Down()
	}
	return nil
}

func (s *namedServer) restart(context.Context) error {
	if err := s.kill(); err != nil {
		return err
	}
	for _, proxy := range s.proxies {
		proxy.Restore()
	}
	return nil
}

func (s *namedServer) close() error {
	return s.made.close()
}

// closers is a list of things to close, the latest first.
type closers struct {
	mu   sync.Mutex
	list []io.Closer
}

func (c *closers) add(closer io.Closer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.list = append(c.list, closer)
}

func (c *closers) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var errs []error
	for _, closer := range slices.Backward(c.list) {
		errs = append(errs, closer.Close())
	}
	c.list = nil
	return errors.Join(errs...)
}

// namedURL reads a URL from the environment. Its errors never quote the value,
// which holds a password.
func namedURL(variable string, schemes ...string) (url.URL, error) {
	parsed, err := url.Parse(os.Getenv(variable))
	if err != nil || parsed.Host == "" || !slices.Contains(schemes, parsed.Scheme) {
		return url.URL{}, fmt.Errorf("%s must be a URL such as %s://user:password@host:port", variable, schemes[0])
	}
	return *parsed, nil
}

// withPath returns rawURL, which this package made or has parsed before, with
// name as its vhost or database.
func withPath(rawURL, name string) *url.URL {
	u, _ := url.Parse(rawURL)
	u.Path, u.RawPath = "/"+name, ""
	return u
}

// randomName needs no quoting in SQL or in a URL.
func randomName() string {
	return "coroner_test_" + strings.ToLower(rand.Text()[:12])
}
