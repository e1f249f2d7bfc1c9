package gate

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAClientGetsTenGuessesAndThenOneASecond(t *testing.T) {
	var limit throttle
	now := time.Unix(1e9, 0)
	judge := func(address string, token byte, isRight bool) verdict {
		return limit.judge(clientOf(&http.Request{RemoteAddr: address}), digest{token}, isRight, now)
	}
	for i := range byte(freeGuesses) {
		assert.Equal(t, newlyWrong, judge("[2001:db8::1]:1", i, false))
	}
	assert.Equal(t, throttled, judge("[2001:db8::2]:2", 99, true), "or the answer would tell a right guess")
	assert.Equal(t, admitted, judge("[2001:db8:1::1]:1", 99, true))
	now = now.Add(time.Second)
	assert.Equal(t, newlyWrong, judge("[2001:db8::1]:1", 50, false))
	assert.Equal(t, throttled, judge("[2001:db8::1]:1", 51, false))
	now = now.Add(time.Second)
	assert.Equal(t, admitted, judge("[2001:db8::1]:1", 99, true))

	judge("192.0.2.1:1", 1, false)
	for range 100 {
		assert.Equal(t, wrongAgain, judge("192.0.2.1:1", 1, false))
	}
	assert.Equal(t, admitted, judge("192.0.2.1:1", 99, true), "a script with a revoked token locks nobody out")
}
