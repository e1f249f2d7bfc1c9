package archive

import (
	"context"
	"fmt"
	"time"

	"coroner/triage"
)

// Tick counts the deaths with one reason in a step of time.
type Tick struct {
	At      time.Time
	Reason  triage.Reason
	Letters int64
}

// Deaths counts the selected letters that have died since from, in steps from then. A step is of whole
// minutes, and if it is of whole hours, from must be on the hour. Groups that are selected whole are
// read from their totals. For the others, letters are counted, each at the earlier of died_at and received_at.
func (s *Store) Deaths(ctx context.Context, selector *triage.Selector, from time.Time, step time.Duration) (ticks []Tick, err error) {
	q := &query{Selector: selector}
	since, byHour := q.param(from)+"::timestamptz", step%time.Hour == 0
	counted := q.deathsByGroup
	if selector.HasOnly("source", "owner", "reason") && len(selector.Groups) == 0 {
		counted = q.deathsInSummary
	}
	sql := `
		SELECT date_bin(` + q.param(step) + `::interval, at, ` + since + `), reason, sum(letters)::bigint
		FROM (` + counted(since, byHour) + `) counted (at, reason, letters) GROUP BY 1, 2`
	if err := s.search(ctx, sql, q.args, collect(&ticks)); err != nil {
		return nil, fmt.Errorf("count deaths: %w", err)
	}
	return ticks, nil
}

func (q *query) deathsInSummary(since string, byHour bool) string {
	step := time.Minute
	if byHour {
		step = time.Hour
	}
	return `
		SELECT at, reason, letters FROM (
			SELECT at, source, owner, reason, letters FROM coroner.summary_total WHERE step = ` + q.param(step) + `::interval
			UNION ALL
			SELECT minute, source, owner, reason, letters FROM coroner.count_delta JOIN coroner.letter_group ON id = group_id) g
		WHERE at >= ` + since + ` AND ` + q.ofGroup().String()
}

func (q *query) deathsByGroup(since string, byHour bool) string {
	isWhole := "false"
	if stream := len(q.DLQ)+len(q.Route) > 0; stream && HasTotals(q.Selector) {
		isWhole = `g.id NOT IN (SELECT group_id FROM ` + allStreams + ` l WHERE NOT (` + q.ofStream().String() + `))`
	} else if HasTotals(q.Selector) {
		isWhole = "true"
	}
	totals := `SELECT minute, letters FROM coroner.minute_total WHERE group_id = chosen.id AND minute >= ` + since
	if byHour {
		totals = `SELECT hour, letters FROM coroner.hour_total WHERE group_id = chosen.id AND hour >= ` + since
	}
	return `
		WITH chosen AS (SELECT id, reason, ` + isWhole + ` AS is_whole FROM coroner.letter_group g WHERE ` + q.ofGroup().String() + `)
		SELECT at, reason, sum(letters) FROM chosen, LATERAL (` + totals + ` OFFSET 0) t (at, letters) WHERE is_whole GROUP BY 1, 2
		UNION ALL
		SELECT minute, reason, letters FROM coroner.count_delta JOIN chosen ON id = group_id WHERE is_whole AND minute >= ` + since + `
		UNION ALL
		SELECT least(died_at, received_at), chosen.reason, 1
		FROM chosen, LATERAL (
			SELECT died_at, received_at FROM coroner.letter l
			WHERE l.group_id = chosen.id AND l.state = ANY (` + q.states() + `) AND l.received_at >= ` + since + ` AND ` + q.ofLetter().String() + `
			OFFSET 0) l
		WHERE NOT is_whole AND least(died_at, received_at) >= ` + since
}
