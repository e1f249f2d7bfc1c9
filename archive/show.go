package archive

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// Dossier is all that is stored of one letter.
type Dossier struct {
	*Letter
	GroupNote   string             `json:"group_note,omitzero"`
	OriginFacts *triage.QueueFacts `json:"origin_facts,omitzero"`
	Attempts    []Letter           `json:"attempts"` // its ancestors, itself and its descendants, without content
	Republishes []Republish        `json:"republishes"`
}

// Republish is a row of the view coroner.republishes, which documents each field.
type Republish struct {
	LetterID   int64      `json:"letter_id"`
	Route      string     `json:"route,omitzero"`
	ReplayID   int64      `json:"replay_id,omitzero"`
	Target     string     `json:"target"`
	DueAt      time.Time  `json:"due_at"`
	FinishedAt *time.Time `json:"finished_at,omitzero"`
	Outcome    string     `json:"outcome"`
	Problem    string     `json:"problem,omitzero"`
}

// family has the ids of the letter $1, its ancestors and its descendants.
const family = `
	WITH RECURSIVE up (id) AS (
		SELECT $1::bigint UNION ALL SELECT (SELECT parent_id FROM coroner.letter WHERE id = up.id) FROM up WHERE id IS NOT NULL
	), down (id) AS (
		SELECT $1::bigint UNION ALL SELECT child.id FROM down, LATERAL (SELECT id FROM coroner.letter WHERE parent_id = down.id OFFSET 0) child
	), family (ids) AS (SELECT ARRAY(SELECT id FROM up UNION SELECT id FROM down))`

// inScope is true of a group as g that the scope in a parameter covers.
func inScope(param string) string {
	return `(coalesce(cardinality(` + param + `::text[]), 0) = 0 OR g.owner = ANY (` + param + `))`
}

// Dossier returns nil if there is no such letter.
func (s *Store) Dossier(ctx context.Context, id int64) (*Dossier, error) {
	return s.DossierUpTo(ctx, id, nil, math.MaxInt32-1)
}

// DossierUpTo is Dossier with only the letters in scope, and no more than the first bodyBytes of the body.
func (s *Store) DossierUpTo(ctx context.Context, id int64, scope triage.Scope, bodyBytes int) (*Dossier, error) {
	columns := strings.Replace(contentColumns, "p.body", "substring(p.body FOR $2::int)", 1)
	d := &Dossier{Republishes: []Republish{}}
	var l, relative Letter
	var content Content
	var r Republish
	err := s.read(ctx, func(b *pgx.Batch) {
		b.Queue(`SELECT coalesce(g.note, ''), `+freshFacts("g.source", "g.origin_queue")+`, `+letterColumns+`, `+columns+`
			FROM coroner.letter l`+letterJoins+contentJoin+`WHERE l.id = $1 AND `+inScope("$3"), id, bodyBytes, []string(scope),
		).Query(forEachRow(func() { l.Content, d.Letter = content.complete(), &l }, append(append([]any{&d.GroupNote, &d.OriginFacts}, l.targets()...), content.targets()...)...))
		b.Queue(family+` SELECT `+letterColumns+` FROM coroner.letter l`+letterJoins+`
			WHERE l.id = ANY ((SELECT ids FROM family)::bigint[]) AND `+inScope("$2")+` ORDER BY l.attempt, l.id`, id, []string(scope),
		).Query(forEachRow(func() { d.Attempts = append(d.Attempts, relative) }, relative.targets()...))
		b.Queue(family+`
			SELECT letter_id, coalesce(route, ''), coalesce(replay_id, 0), target, due_at, finished_at, outcome, coalesce(problem, '')
			FROM coroner.republishes WHERE letter_id = ANY ((SELECT ids FROM family)::bigint[]) ORDER BY finished_at`, id,
		).Query(forEachRow(func() { d.Republishes = append(d.Republishes, r) },
			&r.LetterID, &r.Route, &r.ReplayID, &r.Target, &r.DueAt, &r.FinishedAt, &r.Outcome, &r.Problem))
	})
	if err != nil {
		return nil, fmt.Errorf("read the letter: %w", err)
	}
	if d.Letter == nil {
		return nil, nil
	}
	d.Republishes = slices.DeleteFunc(d.Republishes, func(r Republish) bool {
		return !slices.ContainsFunc(d.Attempts, func(l Letter) bool { return l.ID == r.LetterID })
	})
	return d, nil
}

// Contents returns the letters with those ids and their content, oldest first.
func (s *Store) Contents(ctx context.Context, ids []int64) (letters []Letter, err error) {
	var l Letter
	var content Content
	err = s.read(ctx, func(b *pgx.Batch) {
		b.Queue(`SELECT `+letterColumns+`, `+contentColumns+` FROM coroner.letter l`+letterJoins+contentJoin+`
			WHERE l.id = ANY ($1) ORDER BY l.received_at, l.id`, ids,
		).Query(forEachRow(func() {
			l.Content = new(content)
			letters = append(letters, l)
		}, append(l.targets(), content.targets()...)...))
	})
	if err != nil {
		return nil, fmt.Errorf("read letters: %w", err)
	}
	return letters, nil
}

// Headers returns the content-header frames of the letters with those ids.
func (s *Store) Headers(ctx context.Context, ids []int64) (frames []string, err error) {
	var frame []byte
	err = s.read(ctx, func(b *pgx.Batch) {
		b.Queue(`SELECT header_frame FROM coroner.payload WHERE letter_id = ANY ($1)`, ids).
			Query(forEachRow(func() { frames = append(frames, string(frame)) }, &frame))
	})
	if err != nil {
		return nil, fmt.Errorf("read headers: %w", err)
	}
	return frames, nil
}
