// Package rigtest gives tests the servers of package rig and cleans up after
// them. A server that cannot be had fails the test; nothing is skipped.
//
// A package that uses the shared servers closes them with
//
//	func TestMain(m *testing.M) { os.Exit(rigtest.Main(m)) }
package rigtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"testing"

	"coroner/internal/rig"
)

var (
	broker   = shared[*rig.Broker]{start: rig.StartBroker}
	postgres = shared[*rig.Postgres]{start: rig.StartPostgres}
)

// Main runs the tests, closes the shared servers and returns the exit code.
func Main(m *testing.M) int {
	code := m.Run()
	if err := errors.Join(broker.close(), postgres.close()); err != nil {
		fmt.Fprintln(os.Stderr, "close the shared servers:", err)
		return max(code, 1)
	}
	return code
}

// Broker returns the broker that this process's tests share. Do not kill or close it.
func Broker(t testing.TB) *rig.Broker {
	t.Helper()
	return broker.get(t)
}

// Postgres returns the server that this process's tests share. Do not kill or close it.
func Postgres(t testing.TB) *rig.Postgres {
	t.Helper()
	return postgres.get(t)
}

// Vhost returns a new vhost on the shared broker.
func Vhost(t testing.TB) *rig.Vhost {
	t.Helper()
	return own(t, Broker(t).NewVhost)
}

// Database returns a new database on the shared server.
func Database(t testing.TB) *rig.Database {
	t.Helper()
	return own(t, Postgres(t).NewDatabase)
}

// OwnBroker returns a broker that the test may kill and restart.
func OwnBroker(t testing.TB) *rig.Broker {
	t.Helper()
	return own(t, rig.StartKillableBroker)
}

// PrivateBroker returns a broker whose settings the test may change with Control.
func PrivateBroker(t testing.TB) *rig.Broker {
	t.Helper()
	return own(t, rig.StartPrivateBroker)
}

// OwnPostgres returns a server that the test may kill and restart.
func OwnPostgres(t testing.TB) *rig.Postgres {
	t.Helper()
	return own(t, rig.StartKillablePostgres)
}

// Proxy returns a new proxy in front of url.
func Proxy(t testing.TB, url string) *rig.Proxy {
	t.Helper()
	return own(t, func(context.Context) (*rig.Proxy, error) { return rig.NewProxy(url) })
}

// own opens something that is closed when the test ends.
func own[T io.Closer](t testing.TB, open func(context.Context) (T, error)) T {
	t.Helper()
	opened, err := open(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := opened.Close(); err != nil {
			t.Errorf("close %T: %v", opened, err)
		}
	})
	return opened
}

// shared is a server that the first test to ask for it starts. If that fails,
// every later test fails at once with the same error.
type shared[T io.Closer] struct {
	start func(context.Context) (T, error)

	once   sync.Once
	server T
	err    error
}

func (s *shared[T]) get(t testing.TB) T {
	t.Helper()
	s.once.Do(func() { s.server, s.err = s.start(context.WithoutCancel(t.Context())) })
	if s.err != nil {
		t.Fatal(s.err)
	}
	return s.server
}

func (s *shared[T]) close() error {
	s.once.Do(func() { s.err = errors.New("the tests have ended") })
	if s.err == nil {
		return s.server.Close()
	}
	return nil
}
