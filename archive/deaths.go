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
	isWhole := "false"
	if stream := len(q.DLQ)+len(q.Route) > 0; stream && HasTotals(selector) {
		isWhole = `g.id NOT IN (SELECT group_id FROM ` + allStreams + ` l WHERE NOT (` + q.ofStream().String() + `))`
	} else if HasTotals(selector) {
		isWhole = "true"
	}
	totals := `SELECT group_id, minute, letters FROM coroner.minute_total`
	if step%time.Hour == 0 {
		totals = `SELECT group_id, hour, letters FROM coroner.hour_total`
	}
	since := q.param(from) + "::timestamptz"
	sql := `
		WITH chosen AS (SELECT id, reason, ` + isWhole + ` AS is_whole FROM coroner.letter_group g WHERE ` + q.ofGroup().String() + `),
		counted (at, reason, letters) AS (
			SELECT at, reason, sum(letters)
			FROM (` + totals + ` UNION ALL SELECT group_id, minute, letters FROM coroner.count_delta) t (id, at, letters) JOIN chosen USING (id)
			WHERE is_whole AND at >= ` + since + ` GROUP BY 1, 2
			UNION ALL
			SELECT least(died_at, received_at), chosen.reason, 1
			FROM chosen, LATERAL (
				SELECT died_at, received_at FROM coroner.letter l
				WHERE l.group_id = chosen.id AND l.state = ANY (` + q.states() + `) AND l.received_at >= ` + since + ` AND ` + q.ofLetter().String() + `
				OFFSET 0) l
			WHERE NOT is_whole AND least(died_at, received_at) >= ` + since + `)
		SELECT date_bin(` + q.param(step) + `::interval, at, ` + since + `), reason, sum(letters)::bigint FROM counted GROUP BY 1, 2`
	if err := s.search(ctx, sql, q.args, collect(&ticks)); err != nil {
		return nil, fmt.Errorf("count deaths: %w", err)
	}
	return ticks, nil
}
