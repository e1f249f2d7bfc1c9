package consumer

import (
	"os/exec"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/semaphore"
	"pgregory.net/rapid"

	"coroner/internal/broker"
	"coroner/triage"
)

func TestWindowAtMostDoublesAfterACrashAndSparesTheBroker(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		window := rapid.IntRange(1, maxWindow).Draw(t, "window")
		unacknowledged := rapid.IntRange(1, window).Draw(t, "unacknowledged")
		size := rapid.IntRange(0, 512<<20).Draw(t, "size")
		next := nextWindow(window, growth(triage.Subscription{Unclean: 1}), unacknowledged, size)
		require.True(t, next >= 1 && next <= min(2*window, maxWindow), next)
		require.True(t, next <= 4 || next*size <= 2*windowBytes, next)
		require.True(t, next <= window || unacknowledged == window, next)
	})
	assert.Equal(t, 2, nextWindow(1, 2, 1, 1024))
	assert.Equal(t, 8, nextWindow(1, growth(triage.Subscription{}), 1, 1024))
	assert.Equal(t, 2, nextWindow(maxWindow, 2, 1, 15<<20))
}

func TestSuspectsRemainUntilEveryReturnedMessageIsStored(t *testing.T) {
	fresh, again := &triage.Letter{}, &triage.Letter{Message: triage.Message{Redelivered: true}}
	crashed := triage.Subscription{Unclean: 1}
	remain := func(s suspects, committed int, letters ...*triage.Letter) bool {
		return s.after(committed, letters).remain
	}

	assert.False(t, newSuspects(triage.Subscription{}, broker.Depth{Ready: 2}).remain)
	two := newSuspects(crashed, broker.Depth{Ready: 2})
	assert.True(t, remain(two, 0, again))
	assert.False(t, remain(two, 1, again))
	assert.False(t, remain(two, 0, fresh), "a fresh message comes after all returned ones")

	elsewhere := newSuspects(crashed, broker.Depth{Consumers: 1})
	assert.True(t, remain(elsewhere, 100_000, fresh), "a dead connection may still have them")
	elsewhere.locate(10, 50)
	assert.True(t, remain(elsewhere, 8, fresh, fresh), "these came before they were returned")
	assert.False(t, remain(elsewhere, 10, fresh))
	elsewhere.locate(12, 0)
	assert.True(t, remain(elsewhere, 11))
	assert.False(t, remain(elsewhere, 12))
}

func TestPrintedCommandKeepsAnyQueueNameOneArgument(t *testing.T) {
	for queue, dashes := range map[string]string{"orders.dlq": "", "it's $(echo x); `y` *": "", "-h": "[--]"} {
		output, err := exec.CommandContext(t.Context(), "sh", "-c",
			`coroner() { printf '[%s]' "$@"; }; `+triage.ResumeCommand(triage.DLQ{Source: "eu west", Queue: queue})).Output()
		require.NoError(t, err)
		assert.Equal(t, "[resume][--source][eu west]"+dashes+"["+queue+"]", string(output))
	}
}

func TestInboxAdmitsAnyOneMessageAndGivesAllMemoryBack(t *testing.T) {
	memory := semaphore.NewWeighted(memoryBudget)
	var rules atomic.Pointer[triage.Rules]
	rules.Store(&triage.Rules{})
	in := newInbox(triage.DLQ{}, memory, &rules)
	huge := triage.Message{Body: make([]byte, memoryBudget+1)}
	require.NoError(t, in.Reserve(t.Context(), huge.Size()))
	in.Receive(huge)
	assert.False(t, in.share.TryAcquire(1))
	other := newInbox(triage.DLQ{}, memory, &rules)
	require.NoError(t, other.Reserve(t.Context(), 512<<10), "one DLQ must not starve the others")
	other.close()
	in.release(in.take())

	require.NoError(t, in.Reserve(t.Context(), 10)) // and the connection breaks before the body
	in.close()
	require.ErrorIs(t, in.Reserve(t.Context(), 10), errInboxClosed)
	assert.True(t, memory.TryAcquire(memoryBudget))
}
