package archive_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"coroner/triage"
)

func TestGroupsOverflowPastAThousandForOneOriginAndReason(t *testing.T) {
	f := newFixture(t)
	var writers errgroup.Group
	for dlq := range 2 {
		feed := f.subscribe(dlq)
		writers.Go(func() error {
			for i := range 10 {
				batch := feed.batch(expired("quiet", noon))
				for j := range 100 {
					letter := triage.Examine(feed.DLQ, expired("noisy", noon))
					letter.MessageType = fmt.Sprint(dlq, i, j)
					batch.Letters = append(batch.Letters, letter)
				}
				if _, err := f.Save(t.Context(), []*triage.Batch{batch}); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, writers.Wait())
	assert.Equal(t, []string{"(noisy,f,1000,1000)", "(noisy,t,1,1000)", "(quiet,f,1,20)"}, f.rows(`
		SELECT origin_queue, overflow, count(*), sum(letters) FROM coroner.groups GROUP BY 1, 2 ORDER BY 1, 2`))
	assert.Equal(t, []string{"(2000)"}, f.rows(`
		SELECT count(DISTINCT message_type) FROM coroner.dead_letters WHERE origin_queue = 'noisy' AND reason = 'expired'`))
}

func TestCountsAreTheSameBeforeAndAfterFolding(t *testing.T) {
	f := newFixture(t)
	feed := f.subscribe(0)
	for round := 1; round <= 3; round++ {
		f.save(feed.batch(expired("q", noon), expired("q", noon.Add(59*time.Second)), expired("q", noon.Add(time.Minute))))
		for range 2 {
			assert.Equal(t, []string{fmt.Sprintf("(12:00:00,%d)", 2*round), fmt.Sprintf("(12:01:00,%d)", round)}, f.rows(`
				SELECT (minute AT TIME ZONE 'UTC')::time, letters FROM coroner.deaths_per_minute ORDER BY minute`))
			assert.Equal(t,
				f.rows(`SELECT count(*), count(*), min(received_at), max(received_at) FROM coroner.dead_letters`),
				f.rows(`SELECT letters, open, first_seen, last_seen FROM coroner.groups`))

			var replicas errgroup.Group
			for range 3 {
				replicas.Go(f.fold)
			}
			require.NoError(t, replicas.Wait())
			assert.Empty(t, f.rows(`TABLE coroner.count_delta`))
		}
	}
}
