package config

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDiscoverAloneMakesASource(t *testing.T) {
	setGoodEnvironment(t)
	t.Setenv("CORONER_QUEUES", "")
	t.Setenv("CORONER_DISCOVER", ` "*.dlq", {a,b}_error,x\,y`+"\r\n")
	_, err := read(t).Load(Serving)
	require.ErrorContains(t, err, "set CORONER_MANAGEMENT_URL")

	t.Setenv("CORONER_MANAGEMENT_URL", "http://rabbit:15672/")
	c, err := read(t).Load(Checking)
	require.NoError(t, err)
	assert.Equal(t, `http://rabbit:15672 [*.dlq {a,b}_error x\,y]`, fmt.Sprint(c.Sources[0].Management, c.Sources[0].Discover))

	for value, want := range map[string]string{`^.*\.dlq$`: "regular expression", "{a": "has a {", "amqp://u:hunter2@h": "holds a URL"} {
		t.Setenv("CORONER_EXCLUDE", value)
		_, err := read(t).Load(Serving)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestSourcesInTheFileCanDiscover(t *testing.T) {
	c, err := load(`
sources:
  - {name: eu, url: ['amqp://u:p@a/shop', 'amqp://u:p@b/shop'], management_url: 'http://a:15672', queues: [],
     discover: "*.dlq, *_error", exclude: ["audit.*"], allow_delay_queues: yes}
  - {name: us, url: 'amqp://c', management_url: '${UNSET:-}', queues: q}
routes: [{name: r, match: {dlq: new.dlq}}]`)
	require.NoError(t, err)
	assert.Empty(t, c.Warnings)
	eu := c.Sources[0]
	assert.Equal(t, "[*.dlq *_error] [audit.*] true", fmt.Sprint(eu.Discover, eu.Exclude, eu.AllowDelayQueues))
	assert.Len(t, eu.Endpoint.Addresses(), 2)
	assert.False(t, c.Sources[1].Management.IsSet())

	for keys, want := range map[string]string{
		"discover: '*'": "needs the management API",
		"discover: [], management_url: 'http://h'":       "queues is missing",
		"queues: q, management_url: 'u:hunter2@h:15672'": "is not an HTTP URL",
	} {
		_, err := load("sources: [{name: eu, url: 'amqp://h', " + keys + "}]")
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
