package broker

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"coroner/internal/rig"
	"coroner/internal/rig/rigtest"
)

func TestDialMovesOnFromAnAddressThatFailsAndStaysAway(t *testing.T) {
	vhost := rigtest.Vhost(t)
	var proxies []*rig.Proxy
	var urls []string
	for range 3 {
		proxy := rigtest.Proxy(t, vhost.URL)
		proxies, urls = append(proxies, proxy), append(urls, proxy.URL+"?connection_timeout=600000")
	}
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	e, err := ParseURL(strings.Join(urls, ","))
	require.NoError(t, err)
	dial := func(want int) *Conn {
		t.Helper()
		conn, err := Dial(t.Context(), e, "test", nil)
		require.NoError(t, err)
		require.Equal(t, e.Addresses()[want], conn.node.address())
		return conn
	}

	proxies[0].Down()
	proxies[1].Freeze()
	conn := dial(2)
	assert.Equal(t, []node{e.nodes[2], e.nodes[0], e.nodes[1]}, e.order.current())

	_, err = conn.Depth("missing")
	require.ErrorIs(t, err, ErrRefused)
	<-conn.Done()
	conn.Close()
	conn = dial(2)
	assert.Equal(t, e.nodes[2], e.order.current()[0], "a refusal is no fault of the node")

	proxies[0].Restore()
	proxies[2].Down()
	<-conn.Done()
	conn.Close()
	assert.Equal(t, []node{e.nodes[0], e.nodes[1], e.nodes[2]}, e.order.current(), "a lost connection is")
	require.NoError(t, dial(0).Close())

	for _, proxy := range proxies {
		require.NoError(t, proxy.Close())
	}
	_, err = Dial(t.Context(), e, "test", nil)
	require.ErrorIs(t, err, ErrUnreachable)
	for _, address := range e.Addresses() {
		require.ErrorContains(t, err, address+": dial tcp")
	}
	_, password := e.Login()
	assert.NotContains(t, err.Error(), ":"+password+"@")
}
