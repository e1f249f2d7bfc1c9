package archive

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// Page says which of the selected letters to list, newest first.
type Page struct {
	Before int64 // the id of the last letter of the page before, or zero
	Limit  int   // zero is all
}

// longestQuickPage is the most letters for which merging the groups' newest beats sorting all.
const longestQuickPage = 1000

// List calls visit with each letter of a page, which is good only until it returns.
func (s *Store) List(ctx context.Context, selector *triage.Selector, page Page, visit func(*Letter)) error {
	q := &query{Selector: selector}
	const newestFirst = ` ORDER BY l.received_at DESC, l.id DESC `
	before, limit := "true", "LIMIT nullif("+q.param(page.Limit)+"::int, 0)"
	if page.Before != 0 {
		id := q.param(page.Before)
		before = "(l.received_at, l.id) < ((SELECT received_at FROM coroner.letter WHERE id = " + id + "), " + id + ")"
	}
	var letters string
	if page.Limit == 0 || page.Limit > longestQuickPage || len(selector.IDs) > 0 {
		letters = `SELECT * FROM coroner.letter l WHERE ` + q.where() + ` AND ` + before + newestFirst + limit
	} else {
		// Only the parts of the index whose newest letters would make the page can add to it.
		inPart := ` FROM coroner.letter l WHERE l.group_id = part.id AND l.state = part.state AND ` + q.ofLetter().String() + ` AND ` + before + newestFirst
		letters = `
			WITH all_parts AS (
				SELECT g.id, state FROM coroner.letter_group g, (SELECT DISTINCT unnest(` + q.states() + `)) states (state) WHERE ` + q.ofGroup().String() + `
			), newest_parts AS (
				SELECT part.* FROM all_parts part, LATERAL (SELECT l.received_at, l.id` + inPart + `LIMIT 1) l` + newestFirst + limit + `)
			SELECT l.* FROM newest_parts part, LATERAL (SELECT l.*` + inPart + limit + `) l` + newestFirst + limit
	}
	var l Letter
	err := s.search(ctx, `SELECT `+letterColumns+` FROM (`+letters+`) l`+letterJoins+newestFirst, q.args, forEachRow(func() { visit(&l) }, l.targets()...))
	if err != nil {
		return fmt.Errorf("list letters: %w", err)
	}
	return nil
}

// GroupSummary is a group with the counts of its selected letters.
type GroupSummary struct {
	triage.Group
	Note                     string
	Letters, Open, Scheduled int64
	FirstSeen, LastSeen      time.Time
}

// Groups returns up to limit groups that have selected letters, or with zero all,
// and how many there are. Those with open letters come first, and then the latest.
func (s *Store) Groups(ctx context.Context, selector *triage.Selector, limit int) (groups []GroupSummary, total int, err error) {
	q := &query{Selector: selector}
	var counts, where string
	if selector.HasOnly("source", "dlq", "origin", "reason", "owner", "route", "group") {
		counts = `SELECT group_id, sum(letters)::bigint, sum(open)::bigint, sum(scheduled)::bigint, min(first_seen), max(last_seen)
			FROM ` + allStreams + ` l WHERE ` + q.ofStream().String()
		where = q.ofGroup().String()
	} else {
		counts = `SELECT group_id, count(*), count(*) FILTER (WHERE state = 'open'), count(*) FILTER (WHERE state = 'scheduled'),
			min(received_at), max(received_at) FROM coroner.letter l WHERE ` + q.where()
		where = "true"
	}
	sql := `
		SELECT ` + groupColumns + `, coalesce(g.note, ''), c.letters, c.open, c.scheduled, c.first_seen, c.last_seen, count(*) OVER ()
		FROM (` + counts + ` GROUP BY 1) c (id, letters, open, scheduled, first_seen, last_seen)
		JOIN coroner.letter_group g USING (id)
		WHERE c.last_seen IS NOT NULL AND ` + where + `
		ORDER BY c.open = 0, date_trunc('minute', c.last_seen) DESC, c.open DESC, id LIMIT nullif(` + q.param(limit) + `::int, 0)`
	var g GroupSummary
	err = s.search(ctx, sql, q.args, forEachRow(func() { groups = append(groups, g) },
		groupTargets(&g.Group, &g.Note, &g.Letters, &g.Open, &g.Scheduled, &g.FirstSeen, &g.LastSeen, &total)...))
	if err != nil {
		return nil, 0, fmt.Errorf("read groups: %w", err)
	}
	return groups, total, nil
}

// NoteGroup sets a group's note to the act's. It reports false if there is no such group.
func (s *Store) NoteGroup(ctx context.Context, id int64, act triage.Act) (found bool, err error) {
	err = s.durably(ctx, func(b *pgx.Batch) {
		queueAudited(b, &found, act, "groups note", fmt.Sprint("group ", id), `UPDATE coroner.letter_group SET note = nullif($4, '') WHERE id = $5`, id)
	})
	if err != nil {
		return false, fmt.Errorf("write the note: %w", err)
	}
	return found, nil
}
