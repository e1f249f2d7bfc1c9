package archive_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"coroner/internal/rig"
	"coroner/internal/rig/rigtest"
	"coroner/triage"
	"coroner/triage/wire/wiretest"
)

func TestAnyMessageIsStoredByteForByte(t *testing.T) {
	f := newFixture(t)
	feed := f.subscribe(0)
	messages := rapid.Custom(func(t *rapid.T) triage.Message {
		body := strings.Repeat(wiretest.Text().Draw(t, "body"), rapid.SampledFrom([]int{1, 100, 3000}).Draw(t, "repeats"))
		header := wiretest.Frame(wiretest.Encode(wiretest.Tables().Draw(t, "headers")), wiretest.Text().Draw(t, "id"), len(body))
		return triage.Message{
			Exchange: wiretest.Text().Draw(t, "exchange"), RoutingKey: wiretest.Text().Draw(t, "key"), Header: header, Body: []byte(body),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		sent := rapid.SliceOfN(messages, 1, 8).Draw(t, "messages")
		f.save(feed.batch(sent...))
		rows, err := f.sql.Query(t.Context(), `
			SELECT dlq_exchange, dlq_routing_key, header_frame, body, last_error, to_jsonb(l) IS NOT NULL
			FROM coroner.dead_letters l ORDER BY id DESC LIMIT $1`, len(sent))
		require.NoError(t, err)
		defer rows.Close()
		for _, want := range slices.Backward(sent) {
			var exchange, key, header, body []byte
			var note *string
			require.True(t, rows.Next(), rows.Err())
			require.NoError(t, rows.Scan(&exchange, &key, &header, &body, &note, nil))
			require.Equal(t, want, triage.Message{Exchange: string(exchange), RoutingKey: string(key), Header: string(header), Body: body})
			require.Nil(t, note)
		}
	})
}

func TestLetterThatTheDatabaseRefusesIsStoredBare(t *testing.T) {
	f := newFixture(t)
	f.exec(`ALTER TABLE coroner.letter ADD CHECK (message_id <> 'refused')`)
	f.save(f.subscribe(0).batch(message("a", "1"), message("b", "2"), message("refused", "3"), message("c", "4"), message("d", "5")))
	assert.Equal(t, []string{"(a,1,)", "(b,2,)", "(,3,t)", "(c,4,)", "(d,5,)"}, f.rows(`
		SELECT message_id, encode(body, 'escape'), last_error LIKE '%23514' AND position('refused' IN header_frame) > 0 OR NULL
		FROM coroner.dead_letters ORDER BY id`))
}

func TestRowsThatATriggerDropsAreAnError(t *testing.T) {
	f := newFixture(t)
	feed := f.subscribe(0)
	f.exec(`
		CREATE FUNCTION drop_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
		CREATE TRIGGER drop_row BEFORE INSERT ON coroner.payload FOR EACH ROW EXECUTE FUNCTION drop_row()`)
	_, err := f.Save(t.Context(), []*triage.Batch{feed.batch(message("a", ""))})
	require.ErrorContains(t, err, "kept 1 of 2 rows")
}

func TestCommitWhoseReplyIsLostIsNotRepeated(t *testing.T) {
	f := newFixture(t)
	proxy := rigtest.Proxy(t, f.url)
	distant := open(t, proxy.URL)
	batch := f.subscribe(0).batch(message("", "order"))

	ctx, giveUp := context.WithCancel(t.Context())
	f.save(f.subscribe(1).batch(message("", "makes the group"))) // so that the next COMMIT is the letter's
	committed := proxy.FreezeAt(rig.ToClient, []byte("COMMIT\x00"))
	go func() {
		<-committed
		giveUp()
	}()
	_, err := distant.Save(ctx, []*triage.Batch{batch})
	require.Error(t, err)
	require.Equal(t, []string{"(1)"}, f.rows(`SELECT count(*) FROM coroner.dead_letters WHERE dlq = 'a'`))

	assert.Equal(t, []triage.Receipt{{}}, f.save(batch))
	assert.Equal(t, []string{"(2,2)"}, f.rows(`SELECT count(*), (SELECT letters FROM coroner.groups) FROM coroner.dead_letters`))
}

func TestRacingAttemptsStoreABatchOnce(t *testing.T) {
	f := newFixture(t)
	feed := f.subscribe(0)
	for range 20 {
		batch := feed.batch(message("", "order"))
		var attempts errgroup.Group
		for range 4 {
			attempts.Go(func() error {
				_, err := f.Save(t.Context(), []*triage.Batch{batch})
				return err
			})
		}
		require.NoError(t, attempts.Wait())
	}
	assert.Equal(t, []string{"(20)"}, f.rows(`SELECT count(*) FROM coroner.dead_letters`))
}

func TestTakeoverDuringAWriteFencesOnlyThatDLQ(t *testing.T) {
	f := newFixture(t)
	proxy := rigtest.Proxy(t, f.url)
	distant := open(t, proxy.URL)
	batches := []*triage.Batch{f.subscribe(0).batch(message("stale", "")), f.subscribe(1).batch(message("current", ""))}

	writing := proxy.FreezeAfter(rig.ToServer, []byte("stale"))
	var receipts []triage.Receipt
	var saving errgroup.Group
	saving.Go(func() (err error) {
		receipts, err = distant.Save(t.Context(), batches)
		return err
	})
	<-writing
	f.subscribe(0)
	proxy.Restore()
	require.NoError(t, saving.Wait())
	assert.Equal(t, []triage.Receipt{{Fenced: true}, {}}, receipts)
	assert.Equal(t, []string{"(current)"}, f.rows(`SELECT message_id FROM coroner.dead_letters`))
}

// A restore, or a failover to a replica that is behind, can give an epoch out twice.
func TestReusedEpochDoesNotPassForItsFirstHolder(t *testing.T) {
	f := newFixture(t)
	first := f.subscribe(0)
	f.exec(`UPDATE coroner.dlq SET epoch = 0, holder = NULL`)
	require.True(t, f.rivalTakes())
	second := &feed{Subscription: first.Subscription}
	second.Holder = rival.Token

	assert.Equal(t, []triage.Receipt{{}}, f.save(second.batch(message("a", ""))))
	for range 2 {
		assert.Equal(t, []triage.Receipt{{Fenced: true}}, f.save(first.batch(message("b", ""))))
	}
	require.NoError(t, f.Unsubscribe(t.Context(), first.Subscription, triage.Ending{}))
	assert.Equal(t, rival, f.dlq(0).Holder)
}

func TestRedeliveryCheckDoesNotKeepThePlanOfASmallTable(t *testing.T) {
	f := newFixture(t)
	f.Store = open(t, f.url) // used from one goroutine, so it keeps to one connection
	feed := f.subscribe(0)
	save := func(n int) {
		messages := make([]triage.Message, n)
		for i := range messages {
			messages[i] = again(message(fmt.Sprint(feed.batches, i), ""))
		}
		f.save(feed.batch(messages...))
	}
	f.exec(`ALTER TABLE coroner.letter SET (autovacuum_enabled = off)`)
	save(1)
	f.exec(`ANALYZE coroner.letter`)
	for range 20 {
		save(1)
	}
	for range 10 {
		save(500)
	}
	f.Close() // a server process reports its statistics when it ends
	require.Eventually(t, func() bool {
		return len(f.rows(`SELECT FROM pg_stat_user_tables WHERE relname = 'letter' AND n_tup_ins > 5021`)) > 0
	}, time.Minute, 10*time.Millisecond)
	assert.Equal(t, []string{"(t)"}, f.rows(`SELECT seq_tup_read < 1000000 FROM pg_stat_user_tables WHERE relname = 'letter'`))
}

func TestRedeliveryIsAnEarlierLetterOncePerEpoch(t *testing.T) {
	f := newFixture(t)
	order := message("id", "body")
	known := func(feed *feed, messages ...triage.Message) []int { return f.save(feed.batch(messages...))[0].Known }

	first := f.subscribe(0)
	assert.Empty(t, known(first, order))
	assert.Empty(t, known(first, again(order)), "equal messages in one epoch are separate")
	assert.Empty(t, known(f.subscribe(1), again(order)), "another DLQ")

	second := f.subscribe(0)
	assert.Equal(t, []int{2}, known(second, order, again(message("id", "other body")), again(order)))
	assert.Equal(t, []int{0}, known(second, again(order), again(order)), "only two were stored before")
	assert.Equal(t, []int{0, 1, 2, 3}, known(f.subscribe(0), slices.Repeat([]triage.Message{again(order)}, 5)...))
	assert.Equal(t, []string{"(7,0)"}, f.rows(`SELECT count(*), count(duplicate_of) FROM coroner.dead_letters`))
}

func TestRedeliveryWithoutAnIDIsKeptAndPointsAtTheFirst(t *testing.T) {
	f := newFixture(t)
	twin := message("", "body")
	f.save(f.subscribe(0).batch(twin))
	f.save(f.subscribe(0).batch(again(twin), again(twin)))
	f.save(f.subscribe(0).batch(again(twin)))
	assert.Equal(t, []string{"(1,)", "(2,1)", "(3,)"}, f.rows(`SELECT id, duplicate_of FROM coroner.dead_letters ORDER BY id LIMIT 3`))
	assert.Equal(t, []string{"(t)"}, f.rows(`SELECT duplicate_of IN (1, 3) FROM coroner.dead_letters WHERE id = 4`))
}
