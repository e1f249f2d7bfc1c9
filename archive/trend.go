package archive

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// Trends returns when the letters of groups died. A trend's First is the first
// death from the time that its group has in since, if there is one that late.
func (s *Store) Trends(ctx context.Context, since map[int64]time.Time) (map[int64]*triage.Trend, error) {
	var ids []int64
	var times []time.Time
	trends := make(map[int64]*triage.Trend, len(since))
	for id, at := range since {
		ids, times, trends[id] = append(ids, id), append(times, at), &triage.Trend{}
	}
	type origin struct{ source, queue string }
	type mix struct{ recent, before map[triage.Reason]int64 }
	mixes := map[origin]mix{}
	mixOf := func(o origin) mix {
		if _, seen := mixes[o]; !seen {
			mixes[o] = mix{map[triage.Reason]int64{}, map[triage.Reason]int64{}}
		}
		return mixes[o]
	}

	var id, letters int64
	var ago int
	var o origin
	var reason triage.Reason
	var now, first, last time.Time
	err := s.read(ctx, func(b *pgx.Batch) {
		b.Queue(`
			WITH delta AS (SELECT group_id, min(minute) AS first, max(minute) AS last FROM coroner.count_delta GROUP BY 1)
			SELECT id, source, coalesce(origin_queue, ''), now(),
			       coalesce((SELECT min(minute) FROM coroner.minute_total WHERE group_id = id AND minute >= date_trunc('minute', since)),
			                least((SELECT min(minute) FROM coroner.minute_total WHERE group_id = id), delta.first), now()),
			       coalesce(greatest((SELECT max(minute) FROM coroner.minute_total WHERE group_id = id), delta.last), now())
			FROM unnest($1::bigint[], $2::timestamptz[]) AS wanted (id, since)
			JOIN coroner.letter_group USING (id)
			LEFT JOIN delta ON delta.group_id = id`, ids, times,
		).Query(forEachRow(func() {
			*trends[id] = triage.Trend{Now: now, First: first, Last: last, Recent: mixOf(o).recent, Before: mixOf(o).before}
		}, &id, &o.source, &o.queue, &now, &first, &last))
		b.Queue(`
			SELECT group_id, source, coalesce(origin_queue, ''), reason, letters,
			       greatest(extract(epoch FROM date_trunc('minute', now()) - minute)::int / 60, 0)
			FROM coroner.deaths_per_minute WHERE minute > date_trunc('minute', now()) - make_interval(mins => $1)`, triage.TrendMinutes,
		).Query(forEachRow(func() {
			if trend := trends[id]; trend != nil {
				trend.Minutes[ago] += letters
			}
			if ago < triage.RecentMinutes {
				mixOf(o).recent[reason] += letters
			} else {
				mixOf(o).before[reason] += letters
			}
		}, &id, &o.source, &o.queue, &reason, &letters, &ago))
	})
	if err != nil {
		return nil, fmt.Errorf("read trends: %w", err)
	}
	return trends, nil
}
