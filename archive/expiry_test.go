package archive_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"coroner/archive"
	"coroner/triage"
)

func TestASweepFindsEachOldLetterOnceWhateverItsRoundsHold(t *testing.T) {
	f := newFixture(t)
	var messages []triage.Message
	for i := range 200 {
		messages = append(messages, expired(fmt.Sprint("q", i%7), noon))
	}
	f.save(f.subscribe(0).batch(messages...))
	f.exec(`
		UPDATE coroner.letter SET received_at = now() - make_interval(hours => (id % 5)::int) - interval '30 minutes',
			state = (ARRAY['open', 'archived'])[1 + id % 2], route = (ARRAY[NULL, 'a', 'b'])[1 + id % 3],
			erased_at = CASE WHEN id % 11 = 0 THEN now() END`)
	rapid.Check(t, func(rt *rapid.T) {
		sweep := &archive.Sweep{State: triage.Archived, OnlyWhole: rapid.Bool().Draw(rt, "whole")}
		want := "false"
		for group := range int64(7) {
			for _, route := range []string{"", "a"} {
				hours := rapid.IntRange(0, 5).Draw(rt, "hours")
				sweep.Add(archive.Shelf{GroupID: group + 1, Route: route, Age: 6 * time.Hour}, time.Duration(hours)*time.Hour)
				want += fmt.Sprintf(" OR group_id = %d AND coalesce(route, '') = '%s' AND id %% 5 >= nullif(%d, 0)", group+1, route, hours)
			}
		}
		var found []string
		for limit := rapid.IntRange(1, 30).Draw(rt, "limit"); !sweep.IsDone(); {
			ids, err := f.Expired(t.Context(), sweep, limit)
			require.NoError(rt, err)
			for _, id := range ids {
				found = append(found, fmt.Sprintf("(%d)", id))
			}
		}
		require.ElementsMatch(rt, f.rows(fmt.Sprintf(`
			SELECT id FROM coroner.letter WHERE state = 'archived' AND (erased_at IS NULL OR NOT %t) AND (%s)`, sweep.OnlyWhole, want)), found)
	})
}

func TestALetterThatIsReopenedBeforeItsTurnStays(t *testing.T) {
	f := newFixture(t)
	f.save(f.subscribe(0).batch(message("a", "1"), message("b", "2")))
	_, err := f.MoveLetters(t.Context(), []int64{1}, archive.Move{From: []triage.State{triage.Open}, To: triage.Archived})
	require.NoError(t, err)
	for _, onlyPayloads := range []bool{true, false} {
		n, err := f.Remove(t.Context(), []int64{1, 2}, archive.Removal{States: []triage.State{triage.Archived}, OnlyPayloads: onlyPayloads})
		require.NoError(t, err)
		assert.Equal(t, 1, n)
		assert.Equal(t, []string{"(2)"}, f.rows(`SELECT letter_id FROM coroner.payload`))
	}
	assert.Equal(t, []string{"(b,2)"}, f.rows(`SELECT message_id, body_text FROM coroner.dead_letters`))
	assert.Equal(t, []string{"(2,1,1)"}, f.rows(`SELECT letters, open, deleted FROM coroner.groups`))
}

func TestGrowthIsTheMeanOverTheSamples(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.WatchSize(t.Context(), 1e9))
	f.exec(`UPDATE coroner.size_sample SET at = now() - interval '4 days', bytes = bytes - 400e6`)
	f.exec(`INSERT INTO coroner.size_sample VALUES (now() - interval '8 days', 0)`)
	require.NoError(t, f.WatchSize(t.Context(), 0))
	size, err := f.Size(t.Context())
	require.NoError(t, err)
	assert.InEpsilon(t, 100e6, size.GrowthPerDay, 0.01)
	assert.Equal(t, int64(1e9), size.Budget, "another replica may have it")
}

func TestTidyingKeepsWhatAMessageCouldStillNeed(t *testing.T) {
	f := newFixture(t)
	f.exec(`
		INSERT INTO coroner.cause VALUES (gen_random_uuid(), 1, now() - interval '29 days'), (gen_random_uuid(), 2, now() - interval '31 days');
		INSERT INTO coroner.send (letter_id, nonce, flow_id, due_at, first_died_at, body_size, header_size, finished_at, attempt)
		SELECT id, 1, 1, now(), now(), 0, 0, now() - make_interval(days => days), attempt
		FROM (VALUES (1, 6, 0), (2, 8, 0), (3, 8, NULL)) sends (id, days, attempt)`)
	require.NoError(t, f.Tidy(t.Context()))
	assert.Equal(t, []string{"(1)"}, f.rows(`SELECT dlq_id FROM coroner.cause`))
	assert.Equal(t, []string{"(1)", "(3)"}, f.rows(`SELECT letter_id FROM coroner.send ORDER BY 1`))
}
