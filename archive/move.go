package archive

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// Chosen is a letter that a selector describes, with what an action on it depends on.
type Chosen struct {
	ID, GroupID int64
	DLQID       int32
	Size        int
	State       triage.State
	HasHistory  bool // it has died more than once
	HasChild    bool // it was sent back, and died again
	IsErased    bool
	Caveat      string
}

// Choose calls visit with each selected letter, oldest first.
func (s *Store) Choose(ctx context.Context, selector *triage.Selector, visit func(Chosen)) error {
	q := &query{Selector: selector}
	sql := `
		SELECT id, group_id, dlq_id, body_size + header_size, state, death_count > 1, erased_at IS NOT NULL, coalesce(caveat, ''),
		       (SELECT true FROM coroner.letter WHERE parent_id = l.id LIMIT 1) IS NOT NULL
		FROM coroner.letter l WHERE ` + q.where() + ` ORDER BY received_at, id`
	var c Chosen
	if err := s.search(ctx, sql, q.args, forEachRow(func() { visit(c) }, &c.ID, &c.GroupID, &c.DLQID, &c.Size, (*string)(&c.State), &c.HasHistory, &c.IsErased, &c.Caveat, &c.HasChild)); err != nil {
		return fmt.Errorf("select letters: %w", err)
	}
	return nil
}

// Count returns how many letters are selected, or most if that is fewer.
func (s *Store) Count(ctx context.Context, selector *triage.Selector, most int) (n int, err error) {
	q := &query{Selector: selector}
	sql := `SELECT count(*) FROM (SELECT FROM coroner.letter l WHERE ` + q.where() + ` LIMIT ` + q.param(most) + `) found`
	if err := s.search(ctx, sql, q.args, forEachRow(func() {}, &n)); err != nil {
		return 0, fmt.Errorf("count letters: %w", err)
	}
	return n, nil
}

// Move is a change of state that an operator asks for.
type Move struct {
	From  []triage.State
	To    triage.State
	Why   string // if set, it replaces last_error
	Entry Entry
}

// MoveLetters commits a move of those of the letters that are in one of its
// states, and counts them in its entry. A route's send of such a letter is skipped.
// An erased letter is never made open.
func (s *Store) MoveLetters(ctx context.Context, ids []int64, m Move) (moved int, err error) {
	if err := s.durablyDespiteDeadlock(ctx, func(b *pgx.Batch) { m.queue(b, ids, &moved) }); err != nil {
		return 0, fmt.Errorf("change letters: %w", err)
	}
	return moved, nil
}

func (m Move) queue(b *pgx.Batch, ids []int64, moved *int) {
	// Each letter is in one state, so the updates are of different rows.
	var updates, parts []string
	for _, from := range triage.States {
		if slices.Contains(m.From, from) {
			updates = append(updates, fmt.Sprintf(`from_%s AS (
				UPDATE coroner.letter SET state = $2, last_error = coalesce(nullif($3, ''), last_error)
				WHERE id = ANY ($1) AND (state = '%[1]s') IS TRUE AND ($2 <> 'open' OR erased_at IS NULL)
				RETURNING group_id, dlq_id, route, '%[1]s' AS old_state, state AS new_state)`, from))
			parts = append(parts, "SELECT * FROM from_"+string(from))
		}
	}
	if slices.Contains(m.From, triage.Scheduled) { // a sender too locks the sends before their letters
		b.Queue(`
			UPDATE coroner.send SET outcome = 'skipped', finished_at = now(), error = 'an operator made it ' || $2
			WHERE letter_id = ANY ($1) AND outcome IS NULL AND position IS NULL`, ids, m.To)
	}
	b.Queue(`
		WITH `+strings.Join(updates, ", ")+`, moved AS (`+strings.Join(parts, " UNION ALL ")+`), deltas AS (`+countMoves("false")+`)
		UPDATE coroner.audit SET letters = letters + (SELECT count(*) FROM moved) WHERE id = $4
		RETURNING (SELECT count(*) FROM moved)`, ids, m.To, m.Why, int64(m.Entry),
	).Query(forEachRow(func() {}, moved))
}

func (s *Store) durablyDespiteDeadlock(ctx context.Context, queue func(*pgx.Batch)) error {
	const deadlock = "40P01"
	for {
		if err := s.durably(ctx, queue); sqlState(err) != deadlock {
			return err
		}
	}
}
