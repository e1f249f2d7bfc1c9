package archive

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// queueCounts appends one delta for each group and minute in the change.
func (c *change) queueCounts(b *pgx.Batch) {
	type cell struct{ group, minute int64 }
	type count struct{ letters, open, scheduled int64 }
	counts := map[cell]*count{}
	for i := range c.rows {
		r := &c.rows[i]
		at := cell{r.groupID, r.CountedAt(c.now).Unix() / 60}
		n := counts[at]
		if n == nil {
			n = new(count)
			counts[at] = n
		}
		switch n.letters++; r.State {
		case triage.Open:
			n.open++
		case triage.Scheduled:
			n.scheduled++
		}
	}
	var groups, letters, open, scheduled []int64
	var minutes []time.Time
	for at, n := range counts {
		groups, minutes = append(groups, at.group), append(minutes, time.Unix(at.minute*60, 0))
		letters, open, scheduled = append(letters, n.letters), append(open, n.open), append(scheduled, n.scheduled)
	}
	b.Queue(`
		INSERT INTO coroner.count_delta (group_id, minute, letters, open, scheduled, received_at)
		SELECT *, $6::timestamptz FROM unnest($1::bigint[], $2::timestamptz[], $3::bigint[], $4::bigint[], $5::bigint[])`,
		groups, minutes, letters, open, scheduled, c.now)
}

// foldLock is "corofold" in ASCII.
const foldLock = 0x636f726f666f6c64

// FoldCounts moves count deltas into the totals. The views give the same
// answers before and after, only faster. If another replica is at it, it does nothing.
func (s *Store) FoldCounts(ctx context.Context) error {
	_, err := s.pool.Exec(ctx, `
		WITH delta AS (
			DELETE FROM coroner.count_delta WHERE (SELECT pg_try_advisory_xact_lock($1)) RETURNING *
		), minutes AS (
			INSERT INTO coroner.minute_total AS t (group_id, minute, letters)
			SELECT group_id, minute, sum(letters) FROM delta WHERE minute IS NOT NULL GROUP BY 1, 2
			ON CONFLICT (group_id, minute) DO UPDATE SET letters = t.letters + excluded.letters
		)
		INSERT INTO coroner.group_total AS t (group_id, letters, open, scheduled, first_seen, last_seen)
		SELECT group_id, sum(letters), sum(open), sum(scheduled), min(received_at), max(received_at) FROM delta GROUP BY 1
		ON CONFLICT (group_id) DO UPDATE
		SET letters = t.letters + excluded.letters, open = t.open + excluded.open, scheduled = t.scheduled + excluded.scheduled,
		    first_seen = least(t.first_seen, excluded.first_seen), last_seen = greatest(t.last_seen, excluded.last_seen)`,
		int64(foldLock))
	if err != nil {
		return fmt.Errorf("fold counts: %w", err)
	}
	return nil
}
