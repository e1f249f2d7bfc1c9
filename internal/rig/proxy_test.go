package rig

import (
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const patience = 10 * time.Second

// proxied is a proxy in front of a listener that the test answers itself.
type proxied struct {
	*Proxy
	t      *testing.T
	target net.Listener
}

func newProxied(t *testing.T) proxied {
	t.Helper()
	target, err := net.Listen("tcp", address(0))
	require.NoError(t, err)
	t.Cleanup(func() { target.Close() })
	proxy, err := NewProxy("tcp://" + target.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, proxy.Close()) })
	return proxied{Proxy: proxy, t: t, target: target}
}

func (p proxied) dial() peer {
	p.t.Helper()
	return p.peer(net.Dial("tcp", strings.TrimPrefix(p.URL, "tcp://")))
}

func (p proxied) connect() (client, server peer) {
	p.t.Helper()
	return p.dial(), p.peer(p.target.Accept())
}

func (p proxied) peer(conn net.Conn, err error) peer {
	p.t.Helper()
	require.NoError(p.t, err)
	p.t.Cleanup(func() { conn.Close() })
	require.NoError(p.t, conn.SetDeadline(time.Now().Add(patience)))
	return peer{Conn: conn, t: p.t}
}

func (p proxied) await(sprung <-chan struct{}) {
	p.t.Helper()
	select {
	case <-sprung:
	case <-time.After(patience):
		p.t.Fatal("the proxy never saw the pattern")
	}
}

// peer is one end of a connection through the proxy.
type peer struct {
	net.Conn
	t *testing.T
}

func (p peer) send(text string) {
	p.t.Helper()
	_, err := io.WriteString(p, text)
	require.NoError(p.t, err)
}

func (p peer) expect(text string) {
	p.t.Helper()
	got := make([]byte, len(text))
	_, err := io.ReadFull(p, got)
	require.NoError(p.t, err)
	require.Equal(p.t, text, string(got))
}

// expectEnd fails unless the connection is closed or reset with nothing more to read.
func (p peer) expectEnd() {
	p.t.Helper()
	rest, err := io.ReadAll(p)
	require.NotErrorIs(p.t, err, os.ErrDeadlineExceeded)
	require.Empty(p.t, string(rest))
}

func TestProxyURLDiffersOnlyInItsAddress(t *testing.T) {
	t.Parallel()
	proxy, err := NewProxy("amqp://user:p%40ss@localhost/%2F?heartbeat=5")
	require.NoError(t, err)
	defer proxy.Close()
	require.Regexp(t, `^amqp://user:p%40ss@127\.0\.0\.1:\d+/%2F\?heartbeat=5$`, proxy.URL)
}

func TestCutClosesOpenConnectionsOnly(t *testing.T) {
	t.Parallel()
	proxy := newProxied(t)
	client, server := proxy.connect()
	proxy.Cut()
	client.expectEnd()
	server.expectEnd()

	client, server = proxy.connect()
	client.send("again")
	server.expect("again")
}

func TestDownRefusesConnectionsUntilRestore(t *testing.T) {
	t.Parallel()
	proxy := newProxied(t)
	proxy.Down()
	proxy.dial().expectEnd()

	proxy.Restore()
	client, server := proxy.connect()
	server.send("back")
	client.expect("back")
}

func TestFreezeHoldsOneDirectionOfANewConnection(t *testing.T) {
	t.Parallel()
	proxy := newProxied(t)
	proxy.Freeze(ToClient)
	client, server := proxy.connect()
	server.send("held")
	client.send("passes")
	server.expect("passes")
	proxy.Cut()
	client.expectEnd()
}

func TestRestoreForwardsWhatWasHeldAndThenTheHangUp(t *testing.T) {
	t.Parallel()
	proxy := newProxied(t)
	client, server := proxy.connect()
	sprung := proxy.FreezeAt(ToServer, []byte("COMMIT"))
	client.send("COMMIT")
	proxy.await(sprung)
	long := strings.Repeat("0123456789", 1000)
	client.send(long)
	require.NoError(t, client.Close())

	proxy.Restore()
	server.expect("COMMIT" + long)
	server.expectEnd()
}

func TestFreezeAtWithholdsAPatternSplitAcrossChunks(t *testing.T) {
	t.Parallel()
	proxy := newProxied(t)
	client, server := proxy.connect()
	sprung := proxy.FreezeAt(ToServer, []byte("COMMIT"))
	server.send("COMMIT, but the other way")
	client.expect("COMMIT, but the other way")
	client.send("BEGIN; COM")
	server.expect("BEGIN; COM")
	client.send("MIT")
	proxy.await(sprung)
	proxy.Cut()
	server.expectEnd()
}

func TestFreezeAfterForwardsThePatternButNotTheReply(t *testing.T) {
	t.Parallel()
	proxy := newProxied(t)
	client, server := proxy.connect()
	sprung := proxy.FreezeAfter(ToServer, []byte("COMMIT"))
	client.send("COMMIT")
	proxy.await(sprung)
	server.expect("COMMIT")
	server.send("done")
	proxy.Cut()
	client.expectEnd()

	client, server = proxy.connect()
	client.send("COMMIT")
	server.expect("COMMIT")
	server.send("done")
	client.expect("done")
}
