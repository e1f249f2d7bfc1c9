package archive

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// Page says which part of a list to read, newest first.
type Page struct {
	Before   int64     // the id of the last row of the page before, or zero
	BeforeAt time.Time // for letters, when that one was received; if zero, it is looked up
	Limit    int       // zero is all
}

// longestQuickPage is the most letters for which merging the groups' newest beats sorting all.
const longestQuickPage = 1000

const newestFirst = ` ORDER BY l.received_at DESC, l.id DESC `

// List calls visit with each letter of a page, which is good only until it returns.
func (s *Store) List(ctx context.Context, selector *triage.Selector, page Page, visit func(*Letter)) error {
	q := &query{Selector: selector}
	before, limit := "true", "LIMIT nullif("+strconv.Itoa(page.Limit)+", 0)"
	if page.Before != 0 {
		id := q.param(page.Before)
		at := "(SELECT received_at FROM coroner.letter WHERE id = " + id + ")"
		if !page.BeforeAt.IsZero() {
			at = q.param(page.BeforeAt)
		}
		before = "(l.received_at, l.id) < (" + at + ", " + id + ")"
	}
	var letters string
	var settings []string
	if page.Limit == 0 || page.Limit > longestQuickPage || len(selector.IDs) > 0 {
		letters = `SELECT * FROM coroner.letter l WHERE ` + q.where() + ` AND ` + before + newestFirst + limit
	} else {
		// The planner takes any condition for a rare one, and would read and sort each part whole.
		letters, settings = q.newestLetters(before, page.Limit), []string{`set_config('enable_bitmapscan', 'off', true)`}
	}
	var l Letter
	err := s.search(ctx, `SELECT `+letterColumns+` FROM (`+letters+`) l`+letterJoins+newestFirst, q.args, forEachRow(func() { visit(&l) }, l.targets()...), settings...)
	if err != nil {
		return fmt.Errorf("list letters: %w", err)
	}
	return nil
}

// newestLetters merges the parts of the index, one for each group and state. The totals say which parts are
// empty, and which are too old to add to a page that the latest groups fill. Of the rest, only those
// whose newest letters would make the page are read further.
func (q *query) newestLetters(before string, letters int) string {
	limit := "LIMIT " + strconv.Itoa(letters)
	inPart := ` FROM coroner.letter l WHERE l.group_id = part.id AND l.state = part.state AND ` + q.ofLetter().String() + ` AND ` + before + newestFirst
	cutoff := `SELECT CASE WHEN count(*) = ` + strconv.Itoa(letters) + ` THEN min(received_at) END FROM (
		SELECT l.received_at FROM (SELECT * FROM all_parts ORDER BY last_seen DESC ` + limit + `) part,
		LATERAL (SELECT l.received_at, l.id` + inPart + limit + `) l` + newestFirst + limit + `) page`
	if len(q.Contains)+len(q.Headers)+len(q.Error) > 0 { // it would search the same letters twice
		cutoff = `SELECT NULL::timestamptz`
	}
	return `
		WITH all_parts AS MATERIALIZED (
			SELECT g.id, state, last_seen
			FROM (
				SELECT group_id, sum(open) AS open, sum(scheduled) AS scheduled, sum(letters - deleted) AS stored, max(last_seen) AS last_seen
				FROM ` + allStreams + ` l GROUP BY 1) totals
			JOIN coroner.letter_group g ON g.id = group_id, (SELECT DISTINCT unnest(` + q.states() + `)) states (state)
			WHERE CASE state WHEN 'open' THEN open WHEN 'scheduled' THEN scheduled ELSE stored - open - scheduled END > 0 AND ` + q.ofGroup().String() + `
		), newest_parts AS (
			SELECT part.* FROM (SELECT * FROM all_parts WHERE last_seen >= coalesce((` + cutoff + `), '-infinity') OFFSET 0) part,
			LATERAL (SELECT l.received_at, l.id` + inPart + `LIMIT 1) l` + newestFirst + limit + `)
		SELECT l.* FROM newest_parts part, LATERAL (SELECT l.*` + inPart + limit + `) l` + newestFirst + limit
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
	groups, sums, err := s.GroupsAndSums(ctx, selector, limit)
	return groups, sums.Groups, err
}

// Sums is those of all the groups that have selected letters.
type Sums struct {
	Groups, OpenGroups int
	Open, Scheduled    int64
}

// GroupsAndSums is Groups with more than their number.
func (s *Store) GroupsAndSums(ctx context.Context, selector *triage.Selector, limit int) ([]GroupSummary, Sums, error) {
	q := &query{Selector: selector}
	return s.groups(ctx, q, ` ORDER BY c.open = 0, date_trunc('minute', c.last_seen) DESC, c.open DESC, id LIMIT nullif(`+q.param(limit)+`::int, 0)`)
}

// GroupPage is Groups by falling id, an order that arriving letters do not change.
func (s *Store) GroupPage(ctx context.Context, selector *triage.Selector, page Page) ([]GroupSummary, error) {
	q := &query{Selector: selector}
	groups, _, err := s.groups(ctx, q, q.byID(page))
	return groups, err
}

// HasTotals reports whether a selector is of whole streams, which can be counted without reading letters.
func HasTotals(selector *triage.Selector) bool {
	return selector.HasOnly("source", "dlq", "origin", "reason", "owner", "route", "group")
}

// groupCounts returns a query of the counts of selected letters by group, the condition that it leaves to the
// groups as g, and the columns that give the first and last time of those as c that are shown.
func (q *query) groupCounts() (counts, where, times string) {
	times = `c.first_seen, c.last_seen`
	switch isOpen := slices.Equal(q.States, []triage.State{triage.Open}); {
	case HasTotals(q.Selector):
		return `SELECT group_id, sum(letters)::bigint, sum(open)::bigint, sum(scheduled)::bigint, min(first_seen), max(last_seen)
			FROM ` + allStreams + ` l WHERE ` + q.ofStream().String() + ` GROUP BY 1`, q.ofGroup().String(), times
	case isOpen && q.HasOnly("state", "source", "origin", "reason", "owner", "group"):
		const received = `(received_at) FROM coroner.letter WHERE group_id = c.id AND state = 'open')`
		return `SELECT group_id, sum(open)::bigint, sum(open)::bigint, 0::bigint, min(first_seen), max(last_seen)
			FROM ` + allStreams + ` l GROUP BY 1 HAVING sum(open) > 0`, q.ofGroup().String(), `(SELECT min` + received + `, (SELECT max` + received
	}
	return `SELECT group_id, count(*), count(*) FILTER (WHERE state = 'open'), count(*) FILTER (WHERE state = 'scheduled'),
		min(received_at), max(received_at) FROM coroner.letter l WHERE ` + q.where() + ` GROUP BY 1`, "true", times
}

func (s *Store) groups(ctx context.Context, q *query, ending string) (groups []GroupSummary, sums Sums, err error) {
	counts, where, times := q.groupCounts()
	sql := `
		SELECT ` + groupColumns + `, coalesce(g.note, ''), c.letters, c.open, c.scheduled, ` + times + `, all_groups, open_groups, all_open, all_scheduled
		FROM (
			SELECT c.*, count(*) OVER () AS all_groups, count(*) FILTER (WHERE c.open > 0) OVER () AS open_groups,
			       (sum(c.open) OVER ())::bigint AS all_open, (sum(c.scheduled) OVER ())::bigint AS all_scheduled
			FROM (` + counts + `) c (id, letters, open, scheduled, first_seen, last_seen)
			JOIN coroner.letter_group g USING (id)
			WHERE c.last_seen IS NOT NULL AND ` + where + ending + ` OFFSET 0) c,
		LATERAL (SELECT * FROM coroner.letter_group WHERE id = c.id LIMIT 1) g`
	var g GroupSummary
	err = s.search(ctx, sql, q.args, forEachRow(func() { groups = append(groups, g) },
		groupTargets(&g.Group, &g.Note, &g.Letters, &g.Open, &g.Scheduled, &g.FirstSeen, &g.LastSeen,
			&sums.Groups, &sums.OpenGroups, &sums.Open, &sums.Scheduled)...))
	if err != nil {
		return nil, sums, fmt.Errorf("read groups: %w", err)
	}
	return groups, sums, nil
}

// Owners returns those of some groups, each once. "" is nobody.
func (s *Store) Owners(ctx context.Context, groups []int64) (owners []string, err error) {
	err = s.read(ctx, func(b *pgx.Batch) {
		b.Queue(`SELECT array_agg(DISTINCT coalesce(owner, '')) FROM coroner.letter_group WHERE id = ANY ($1)`, groups).Query(forEachRow(func() {}, &owners))
	})
	if err != nil {
		return nil, fmt.Errorf("read owners: %w", err)
	}
	return owners, nil
}

// NoteGroup sets a group's note to the act's. It reports false if there is no such group.
func (s *Store) NoteGroup(ctx context.Context, id int64, act triage.Act) (found bool, err error) {
	err = s.durably(ctx, func(b *pgx.Batch) {
		queueAuditedFor(b, &found, act, "groups note", fmt.Sprint("group ", id),
			`UPDATE coroner.letter_group SET note = nullif($4, '') WHERE id = $5 RETURNING ARRAY[coalesce(owner, '')]`, id)
	})
	if err != nil {
		return false, fmt.Errorf("write the note: %w", err)
	}
	return found, nil
}
