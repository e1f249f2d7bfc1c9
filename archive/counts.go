package archive

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// cell is what one delta is about. Its times are in Unix microseconds.
type cell struct {
	group, minute, received int64
	dlq                     int32
	route                   string
	source                  provenance
}

// provenance is how a letter comes to be stored.
type provenance int8

const (
	drained  provenance = iota
	imported            // it is counted, and no alert is about it
	returned            // it was counted here, and deleted
)

// queueCounts appends one delta for each stream and minute in the change.
func (c *change) queueCounts(b *pgx.Batch) {
	cells := map[cell]int{}
	var groups, letters, open, scheduled, looping, gaveUp []int64
	var dlqs []int32
	var sources []int16
	var routes []string
	var minutes, received []time.Time
	count := func(column []int64, at int, is bool) {
		if is {
			column[at]++
		}
	}
	for i := range c.rows {
		r := &c.rows[i]
		past := c.past(r)
		key := cell{r.groupID, r.CountedAt(past.receivedAt).Unix() / 60 * 60e6, past.receivedAt.UnixMicro(), r.sub.ID, r.RouteName(), past.provenance}
		at, seen := cells[key]
		if !seen {
			at, cells[key] = len(groups), len(groups)
			groups, dlqs, routes = append(groups, key.group), append(dlqs, key.dlq), append(routes, key.route)
			minutes, received, sources = append(minutes, time.UnixMicro(key.minute)), append(received, past.receivedAt), append(sources, int16(key.source))
			letters, open, scheduled, looping, gaveUp = append(letters, 0), append(open, 0), append(scheduled, 0), append(looping, 0), append(gaveUp, 0)
		}
		letters[at]++
		count(open, at, r.State == triage.Open)
		count(scheduled, at, r.State == triage.Scheduled)
		count(looping, at, r.Looping && past.provenance == drained)
		count(gaveUp, at, r.State == triage.Open && r.Route != nil && r.Route.Republish != nil)
	}
	b.Queue(`
		INSERT INTO coroner.count_delta (group_id, dlq_id, route, received_at, open, scheduled, looping, gave_up, opened, minute, letters, imported, deleted)
		SELECT group_id, dlq_id, route, received_at, open, scheduled, looping, gave_up, open * (source = $12)::int,
		       CASE WHEN source <> $14 THEN minute END, n * (source <> $14)::int, n * (source = $13)::int, -n * (source = $14)::int
		FROM unnest($1::bigint[], $2::int[], $3::text[], $4::timestamptz[], $5::timestamptz[], $6::smallint[],
			$7::bigint[], $8::bigint[], $9::bigint[], $10::bigint[], $11::bigint[])
			AS cell (group_id, dlq_id, route, minute, received_at, source, n, open, scheduled, looping, gave_up)`,
		groups, dlqs, routes, minutes, received, sources, letters, open, scheduled, looping, gaveUp, int16(drained), int16(imported), int16(returned))
}

// foldLock is "corofold" in ASCII.
const foldLock = 0x636f726f666f6c64

// mostFolded keeps a fold short after a large import.
const mostFolded = 100_000

// inTrouble is true of a DLQ that is held, or that a replica keeps failing to drain.
const inTrouble = `(NOT paused AND (held IS NOT NULL OR problem IS NOT NULL AND problem_at > now() - interval '1 minute'))`

// FoldCounts moves count deltas into the totals, and reports whether alerts have
// anything new to go by. The views give the same answers before and after, only
// faster. If another replica is at it, it does nothing.
//
// A DLQ's trouble can begin and end between two folds, with a webhook told of it. Its epoch shows that.
func (s *Store) FoldCounts(ctx context.Context) (changed bool, err error) {
	err = s.pool.QueryRow(ctx, `
		WITH turn AS (
			SELECT pg_try_advisory_xact_lock($1) AS is_ours,
			       (SELECT md5(string_agg(concat_ws(' ', epoch, held IS NULL, paused, `+inTrouble+`), ',' ORDER BY id)) FROM coroner.dlq) AS troubles
		), delta AS (
			DELETE FROM coroner.count_delta
			WHERE (SELECT is_ours FROM turn) AND ctid = ANY (ARRAY(SELECT ctid FROM coroner.count_delta LIMIT $2)) RETURNING *
		), pulse AS (
			UPDATE coroner.pulse p SET version = version + 1, troubles = turn.troubles
			FROM turn WHERE is_ours AND (EXISTS (SELECT FROM delta) OR p.troubles IS DISTINCT FROM turn.troubles)
			RETURNING version
		), minutes AS (
			INSERT INTO coroner.minute_total AS t (group_id, minute, letters)
			SELECT group_id, minute, sum(letters) FROM delta WHERE minute IS NOT NULL GROUP BY 1, 2
			ON CONFLICT (group_id, minute) DO UPDATE SET letters = t.letters + excluded.letters
		), hours AS (
			INSERT INTO coroner.hour_total AS t (group_id, hour, letters)
			SELECT group_id, date_bin('1 hour', minute, 'epoch'), sum(letters) FROM delta WHERE minute IS NOT NULL GROUP BY 1, 2
			ON CONFLICT (group_id, hour) DO UPDATE SET letters = t.letters + excluded.letters
		), summaries AS (
			INSERT INTO coroner.summary_total AS t (step, at, source, owner, reason, letters)
			SELECT step, date_bin(step, minute, 'epoch'), source, coalesce(owner, ''), reason, sum(letters)
			FROM delta, LATERAL (SELECT source, owner, reason FROM coroner.letter_group WHERE id = group_id LIMIT 1) g,
			     unnest('{1 minute, 1 hour}'::interval[]) step
			WHERE minute IS NOT NULL GROUP BY 1, 2, 3, 4, 5
			ON CONFLICT (step, at, source, owner, reason) DO UPDATE SET letters = t.letters + excluded.letters
		), tallies AS (
			INSERT INTO coroner.route_tally AS t (route, at, letters)
			SELECT route, date_bin('10 seconds', received_at, 'epoch'), sum(letters - imported)
			FROM delta WHERE route <> '' AND received_at > now() - interval '1 day' GROUP BY 1, 2
			ON CONFLICT (route, at) DO UPDATE SET letters = t.letters + excluded.letters
		), old_tallies AS (
			DELETE FROM coroner.route_tally WHERE EXISTS (SELECT FROM delta) AND at < now() - interval '25 hours'
		), streams AS (
			INSERT INTO coroner.stream_total AS t
				(group_id, dlq_id, route, version, letters, open, scheduled, opened, looping, gave_up, imported, deleted, first_seen, last_seen)
			SELECT group_id, dlq_id, route, (SELECT version FROM pulse), sum(letters), sum(open), sum(scheduled),
			       sum(opened), sum(looping), sum(gave_up), sum(imported), sum(deleted), min(received_at), max(received_at)
			FROM delta GROUP BY 1, 2, 3
			ON CONFLICT (group_id, dlq_id, route) DO UPDATE
			SET version = excluded.version, letters = t.letters + excluded.letters, open = t.open + excluded.open,
			    scheduled = t.scheduled + excluded.scheduled, opened = t.opened + excluded.opened,
			    looping = t.looping + excluded.looping, gave_up = t.gave_up + excluded.gave_up,
			    imported = t.imported + excluded.imported, deleted = t.deleted + excluded.deleted,
			    first_seen = least(t.first_seen, excluded.first_seen), last_seen = greatest(t.last_seen, excluded.last_seen)
		)
		SELECT EXISTS (SELECT FROM pulse)`, int64(foldLock), mostFolded).Scan(&changed)
	if err != nil {
		return false, fmt.Errorf("fold counts: %w", err)
	}
	return changed, nil
}

// countMoves appends the deltas for the rows of moved, which has group_id, dlq_id,
// route, old_state and new_state. gaveUp says whether those that become open were given up on.
func countMoves(gaveUp string) string {
	return `
	INSERT INTO coroner.count_delta (group_id, dlq_id, route, open, scheduled, opened, gave_up)
	SELECT group_id, dlq_id, route, opened - closed, -unscheduled, opened, CASE WHEN ` + gaveUp + ` THEN opened ELSE 0 END
	FROM (
		SELECT group_id, dlq_id, coalesce(route, '') AS route, count(*) FILTER (WHERE new_state = 'open') AS opened,
		       count(*) FILTER (WHERE old_state = 'open') AS closed, count(*) FILTER (WHERE old_state = 'scheduled') AS unscheduled
		FROM moved WHERE old_state <> new_state GROUP BY 1, 2, 3) counted`
}
