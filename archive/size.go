package archive

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// Size is how much of the disk the store takes. Its JSON form is public.
type Size struct {
	Bytes int64 `json:"bytes"`
	// GrowthPerDay is the mean over the last week. In the store's first day it is the growth so far.
	GrowthPerDay int64 `json:"growth_per_day"`
	Budget       int64 `json:"budget,omitzero"`
}

const storeBytes = `(
	SELECT coalesce(sum(pg_total_relation_size(oid)), 0)::bigint FROM pg_class WHERE relnamespace = 'coroner'::regnamespace AND relkind = 'r')`

// Size measures the store now.
func (s *Store) Size(ctx context.Context) (size Size, err error) {
	err = s.pool.QueryRow(ctx, `
		SELECT present.bytes, coalesce(((present.bytes - past.bytes) / greatest(extract(epoch FROM now() - past.at) / 86400, 1))::bigint, 0),
		       (SELECT coalesce(budget, 0) FROM coroner.pulse)
		FROM (SELECT `+storeBytes+` OFFSET 0) present (bytes)
		LEFT JOIN (SELECT * FROM coroner.size_sample ORDER BY at LIMIT 1) past ON true`).Scan(&size.Bytes, &size.GrowthPerDay, &size.Budget)
	if err != nil {
		return size, fmt.Errorf("measure the store: %w", err)
	}
	return size, nil
}

// WatchSize keeps a sample of the store's size for each hour, and notes for alerts whether it is over a budget.
// With zero, it withdraws a budget that no replica has confirmed for some time.
func (s *Store) WatchSize(ctx context.Context, budget int64) error {
	err := s.durably(ctx, func(b *pgx.Batch) {
		b.Queue(`
			INSERT INTO coroner.size_sample (at, bytes) SELECT now(), ` + storeBytes + `
			WHERE NOT EXISTS (SELECT FROM coroner.size_sample WHERE at > now() - interval '1 hour') ON CONFLICT DO NOTHING`)
		b.Queue(`DELETE FROM coroner.size_sample WHERE at < now() - interval '7 days'`)
		b.Queue(`
			UPDATE coroner.pulse
			SET budget = nullif($1, 0), budget_at = now(), over_budget = present.over,
			    version = version + ((over_budget IS NULL) <> (present.over IS NULL))::int
			FROM (SELECT CASE WHEN $1 > 0 THEN nullif(greatest(`+storeBytes+`, $1), $1) END OFFSET 0) present (over)
			WHERE $1::bigint > 0 OR budget IS NOT NULL AND budget_at < now() - interval '30 seconds'`, budget)
	})
	if err != nil {
		return fmt.Errorf("record the store's size: %w", err)
	}
	return nil
}

// Backlog is the open letters of one owner, or with "" of none.
type Backlog struct {
	Owner   string
	Letters int64
	Oldest  time.Duration
}

// OpenByOwner has an entry for each of the owners, for none, and for any other that has open letters.
func (s *Store) OpenByOwner(ctx context.Context, owners []*triage.Owner) (backlogs []Backlog, err error) {
	names := []string{""}
	for _, owner := range owners {
		names = append(names, owner.Name)
	}
	var backlog Backlog
	err = s.read(ctx, func(b *pgx.Batch) {
		b.Queue(`
			SELECT owner, sum(open)::bigint, coalesce(greatest(now() - min(oldest), '0'), '0')
			FROM (
				SELECT coalesce(owner, ''), open, (SELECT min(received_at) FROM coroner.letter WHERE group_id = g.id AND state = 'open')
				FROM coroner.groups g WHERE open > 0
				UNION ALL SELECT unnest($1::text[]), 0, NULL) parts (owner, open, oldest)
			GROUP BY 1`, names,
		).Query(forEachRow(func() { backlogs = append(backlogs, backlog) }, &backlog.Owner, &backlog.Letters, &backlog.Oldest))
	})
	if err != nil {
		return nil, fmt.Errorf("count open letters: %w", err)
	}
	return backlogs, nil
}
