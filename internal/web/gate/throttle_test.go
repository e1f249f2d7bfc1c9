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
	judge := func(address string, token byte) verdict {
		return limit.judge(clientOf(&http.Request{RemoteAddr: address}), digest{token}, now)
	}
	for i := range byte(freeGuesses) {
		assert.Equal(t, newlyWrong, judge("[2001:db8::1]:1", i))
	}
	assert.Equal(t, throttled, judge("[2001:db8::2]:2", 99))
	assert.Equal(t, newlyWrong, judge("[2001:db8:1::1]:1", 99))
	now = now.Add(time.Second)
	assert.Equal(t, newlyWrong, judge("[2001:db8::1]:1", 50))
	assert.Equal(t, throttled, judge("[2001:db8::1]:1", 51))

	judge("192.0.2.1:1", 1)
	for range 100 {
		assert.Equal(t, wrongAgain, judge("192.0.2.1:1", 1))
	}
	assert.Equal(t, newlyWrong, judge("192.0.2.1:1", 99), "a script with a revoked token uses up one guess")
}
