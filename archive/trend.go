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
// Unless recent is zero, each also has its origin's reasons in that time and in the hour before.
func (s *Store) Trends(ctx context.Context, since map[int64]time.Time, recent time.Duration) (map[int64]*triage.Trend, error) {
	var ids []int64
	var times []time.Time
	trends := make(map[int64]*triage.Trend, len(since))
	for id, at := range since {
		ids, times, trends[id] = append(ids, id), append(times, at), &triage.Trend{}
	}
	type origin struct{ source, queue string }
	mixes := map[origin]triage.Mix{}
	var id, now, before int64
	var o origin
	var reason triage.Reason
	var t triage.Trend
	var agos []int32
	var letters []int64
	err := s.read(ctx, func(b *pgx.Batch) {
		if recent > 0 {
			b.Queue(reasonMixes, ids, recent).Query(forEachRow(func() {
				mixes[o] = append(mixes[o], triage.Share{Reason: reason, Recent: now, Before: before})
			}, &o.source, &o.queue, &reason, &now, &before))
		}
		b.Queue(groupTrends, ids, times, triage.TrendMinutes).Query(forEachRow(func() {
			t.Mix, t.Minutes = mixes[o], [triage.TrendMinutes]int64{}
			for i, ago := range agos {
				t.Minutes[ago] += letters[i]
			}
			*trends[id] = t
		}, &id, &o.source, &o.queue, &t.Now, &t.First, &t.Last, &agos, &letters))
	})
	if err != nil {
		return nil, fmt.Errorf("read trends: %w", err)
	}
	return trends, nil
}

const groupTrends = `
	WITH delta AS (
		SELECT group_id AS id, array_agg(minute) AS minutes, array_agg(letters) AS counts, min(minute) AS first, max(minute) AS last
		FROM coroner.count_delta WHERE minute IS NOT NULL GROUP BY 1)
	SELECT id, source, coalesce(origin_queue, ''), now(),
	       coalesce((SELECT min(minute) FROM coroner.minute_total WHERE group_id = id AND minute >= date_trunc('minute', since)),
	                least((SELECT min(minute) FROM coroner.minute_total WHERE group_id = id), delta.first), now()),
	       coalesce(greatest((SELECT max(minute) FROM coroner.minute_total WHERE group_id = id), delta.last), now()),
	       hour.agos, hour.letters
	FROM unnest($1::bigint[], $2::timestamptz[]) AS wanted (id, since)
	LEFT JOIN delta USING (id),
	LATERAL (SELECT source, origin_queue FROM coroner.letter_group g WHERE g.id = wanted.id LIMIT 1) g,
	LATERAL (
		SELECT array_agg(greatest(date_part('epoch', date_trunc('minute', now()) - minute)::int / 60, 0)) AS agos, array_agg(letters) AS letters
		FROM (
			SELECT minute, letters FROM coroner.minute_total WHERE group_id = id
			UNION ALL SELECT * FROM unnest(delta.minutes, delta.counts)) m
		WHERE minute > date_trunc('minute', now()) - make_interval(mins => $3)) hour`

const reasonMixes = `
	SELECT g.source, g.origin_queue, g.reason, coalesce(sum(m.recent), 0)::bigint, coalesce(sum(m.before), 0)::bigint
	FROM (SELECT DISTINCT source, origin_queue FROM coroner.letter_group WHERE id = ANY ($1)) o,
	LATERAL (SELECT * FROM coroner.letter_group WHERE source = o.source AND origin_queue = o.origin_queue OFFSET 0) g,
	LATERAL (
		SELECT sum(letters) FILTER (WHERE minute > now() - $2::interval) AS recent, sum(letters) FILTER (WHERE minute <= now() - $2) AS before
		FROM coroner.minute_total WHERE group_id = g.id AND minute > now() - $2 - interval '1 hour') m
	GROUP BY 1, 2, 3`
