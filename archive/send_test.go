package archive_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"coroner/triage"
	"coroner/triage/wire/wiretest"
)

var ordersLane = triage.Lane{Kind: triage.QueueLane, Source: "default", Vhost: "/", Name: "orders"}

// retrying is subscribe, with a route that re-publishes every letter to orders at once.
func (f *fixture) retrying(index int) *feed {
	feed := f.subscribe(index)
	handler := triage.DefaultRepublish
	handler.Delay, handler.To = 0, "orders"
	feed.rules.Routes = []*triage.Route{{Rule: triage.Rule{Name: "retry"}, Republish: &handler}}
	return feed
}

func (f *fixture) take(by triage.Replica) triage.Lease {
	lease, taken, err := f.Take(f.t.Context(), by, ordersLane)
	require.NoError(f.t, err)
	require.True(f.t, taken)
	return lease
}

func (f *fixture) due(lease triage.Lease) []triage.Send {
	_, due, err := f.DueSends(f.t.Context(), lease, triage.FlowID(ordersLane, "retry"), triage.Send{}, 100)
	require.NoError(f.t, err)
	return due
}

// children returns a batch of two letters that came from one send, by different routing keys.
func (f *fixture) children(feed *feed, send triage.SendID) *triage.Batch {
	header := wiretest.Frame(wiretest.Encode(amqp.Table{triage.SendHeader: send.String()}), "child", 0)
	batch := feed.batch(triage.Message{Header: header, RoutingKey: feed.Queue + "1"}, triage.Message{Header: header, RoutingKey: feed.Queue + "2"})
	parents, err := f.Parents(f.t.Context(), []triage.SendID{send})
	require.NoError(f.t, err)
	for _, letter := range batch.Letters {
		letter.Adopt(parents[send])
	}
	return batch
}

func TestOnlyOneChildOfASendIsScheduled(t *testing.T) {
	f := newFixture(t)
	a, b := f.retrying(0), f.retrying(1)
	var parents []triage.Message
	for range 20 {
		parents = append(parents, message("parent", ""))
	}
	f.save(a.batch(parents...))
	lease := f.take(replica)
	for _, send := range f.due(lease) {
		var racers errgroup.Group
		for _, feed := range []*feed{a, b} {
			batch := f.children(feed, send.SendID)
			racers.Go(func() error {
				_, err := f.Save(t.Context(), []*triage.Batch{batch})
				return err
			})
		}
		require.NoError(t, racers.Wait())
	}
	assert.Equal(t, []string{"(4,1,1)"}, f.rows(`
		SELECT DISTINCT count(*), count(*) FILTER (WHERE state = 'scheduled'), min(attempt)
		FROM coroner.dead_letters WHERE parent_id IS NOT NULL GROUP BY parent_id`))
	assert.True(t, f.due(lease)[0].DiedAgain)

	f.save(f.children(a, triage.SendID{LetterID: 1, Nonce: 1}))
	assert.Equal(t, []string{"(scheduled,0,)"},
		f.rows(`SELECT state, attempt, parent_id FROM coroner.dead_letters ORDER BY id DESC LIMIT 1`), "a guessed token links nothing")
}

func TestRedeliveryIsNotScheduledAgain(t *testing.T) {
	f := newFixture(t)
	assert.True(t, f.save(f.retrying(0).batch(message("m", "")))[0].Scheduled)
	assert.False(t, f.save(f.retrying(0).batch(again(message("m", ""))))[0].Scheduled)
	assert.Equal(t, []string{"(1)"}, f.rows(`SELECT count(*) FROM coroner.republishes`))
}

func TestOutcomeCountsOnceAndOnlyUnderTheLease(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	f.save(f.retrying(0).batch(message("a", ""), message("b", "")))
	require.NoError(t, f.Renew(ctx, rival, time.Hour, triage.Duties{Routes: []string{"retry"}}))
	stale := f.take(replica)
	sends := f.due(stale)
	_, taken, err := f.Take(ctx, rival, ordersLane)
	require.NoError(t, err)
	require.False(t, taken)

	require.NoError(t, f.Renew(ctx, replica, 0, triage.Duties{}))
	_, _, err = f.DueSends(ctx, stale, 0, triage.Send{}, 1)
	require.ErrorIs(t, err, triage.ErrLeaseLost)
	lease := f.take(rival)
	require.ErrorIs(t, f.RecordSends(ctx, stale, nil, []triage.Result{{SendID: sends[1].SendID, Outcome: triage.Confirmed}}), triage.ErrLeaseLost)
	require.NoError(t, f.Release(ctx, stale, 0))

	results := []triage.Result{{SendID: sends[0].SendID, Outcome: triage.Confirmed}, {SendID: sends[1].SendID, Outcome: triage.Failed, Error: "no\x00"}}
	for range 2 {
		require.NoError(t, f.RecordSends(ctx, lease, nil, results))
		assert.Equal(t, []string{"(a,republished,)", "(b,open,no\ufffd)"}, f.rows(`SELECT message_id, state, last_error FROM coroner.dead_letters ORDER BY 1`))
		assert.Equal(t, []string{"(2,1,0,t)"}, f.rows(`SELECT letters, open, scheduled, first_seen = last_seen FROM coroner.groups`))
		assert.Equal(t, []string{"(2)"}, f.rows(`SELECT letters FROM coroner.deaths_per_minute`))
		require.NoError(t, f.fold())
	}

	require.NoError(t, f.Release(ctx, lease, time.Hour))
	_, taken, err = f.Take(ctx, rival, ordersLane)
	require.NoError(t, err)
	assert.False(t, taken, "the lane rests")
}

func TestOneOfManyReplicasGetsALane(t *testing.T) {
	f := newFixture(t)
	f.save(f.retrying(0).batch(message("a", "")))
	var racers errgroup.Group
	for _, name := range []string{"a", "b", "c", "d"} {
		racer := triage.Replica{Name: name, Token: name}
		require.NoError(t, f.Renew(t.Context(), racer, time.Hour, triage.Duties{}))
		racers.Go(func() error {
			_, _, err := f.Take(t.Context(), racer, ordersLane)
			return err
		})
	}
	require.NoError(t, racers.Wait())
	assert.Equal(t, []string{"(1)"}, f.rows(`SELECT epoch FROM coroner.lane`))
}
