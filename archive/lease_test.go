package archive_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"coroner/triage"
)

func (f *fixture) rivalTakes() bool {
	require.NoError(f.t, f.Renew(f.t.Context(), rival, time.Hour, triage.Duties{}))
	_, taken, err := f.Subscribe(f.t.Context(), rival, f.dlq(0), false)
	require.NoError(f.t, err)
	return taken
}

func TestLeaseIsFreeOnlyOnceItExpires(t *testing.T) {
	f := newFixture(t)
	stale := f.subscribe(0)
	assert.False(t, f.rivalTakes())
	require.NoError(t, f.Renew(t.Context(), replica, 0, triage.Duties{}))
	assert.True(t, f.rivalTakes())

	require.NoError(t, f.Unsubscribe(t.Context(), stale.Subscription, triage.Ending{Hold: "too late"}))
	assert.Equal(t, triage.DLQStatus{DLQ: stale.DLQ, ID: stale.ID, Epoch: 2, Holder: rival}, f.dlq(0))
}

func TestOneOfManyRacingReplicasGetsTheLease(t *testing.T) {
	f := newFixture(t)
	dlq := f.dlq(0)
	for round := range 20 {
		f.exec(`DELETE FROM coroner.replica`)
		var winners atomic.Int32
		var replicas errgroup.Group
		for i := range 4 {
			replicas.Go(func() error {
				racer := triage.Replica{Token: fmt.Sprint(round, i)}
				if err := f.Renew(t.Context(), racer, time.Hour, triage.Duties{}); err != nil {
					return err
				}
				_, taken, err := f.Subscribe(t.Context(), racer, dlq, false)
				if taken {
					winners.Add(1)
				}
				return err
			})
		}
		require.NoError(t, replicas.Wait())
		require.EqualValues(t, 1, winners.Load())
	}
}

func TestUncleanSubscriptionsCountUntilTheirMessagesAreStored(t *testing.T) {
	f := newFixture(t)
	f.subscribe(0)
	feed := f.subscribe(0)
	assert.Equal(t, 1, feed.Unclean)

	f.save(feed.batch(message("a", "")))
	for range 2 {
		require.NoError(t, f.Unsubscribe(t.Context(), feed.Subscription, triage.Ending{Clean: true}))
	}
	require.NoError(t, f.Pause(t.Context(), f.dlq(0), triage.Act{}))
	assert.False(t, f.rivalTakes())
	require.NoError(t, f.Resume(t.Context(), f.dlq(0), triage.Act{}))
	assert.Equal(t, 1, f.subscribe(0).Unclean, "a commit, a clean end and a pause neither add nor forgive")

	feed = f.subscribe(0)
	assert.Equal(t, 2, feed.Unclean)
	batch := feed.batch(message("b", ""))
	batch.Cleared = true
	f.save(batch)
	assert.Equal(t, 1, f.subscribe(0).Unclean)
}
