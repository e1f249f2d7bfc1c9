package archive

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
	"coroner/triage/alert"
)

// AddSilence stores a silence that lasts from now, and fills in its id and times.
func (s *Store) AddSilence(ctx context.Context, silence *alert.Silence, lasts time.Duration) error {
	terms, _ := json.Marshal(silence.Selector) // strings always encode
	act := triage.Act{Who: silence.CreatedBy, Note: silence.Note, Owners: silence.Selector.Scope}
	err := s.durably(ctx, func(b *pgx.Batch) {
		b.Queue(`
			INSERT INTO coroner.silence (selector, note, created_by, expires_at, owners) VALUES ($1::text::jsonb, $2, $3, now() + $4::interval, $5)
			RETURNING id, created_at, expires_at`, string(terms), triage.CleanText(silence.Note), triage.CleanText(silence.CreatedBy), lasts, act.Owners,
		).QueryRow(func(row pgx.Row) error { return row.Scan(&silence.ID, &silence.CreatedAt, &silence.ExpiresAt) })
		queueAudit(b, act, "silence", silence.Selector.String()+" --for "+triage.FormatDuration(lasts))
		b.Queue(raisePulse)
	})
	if err != nil {
		return fmt.Errorf("add silence: %w", err)
	}
	return nil
}

// LiftSilence ends a silence now. It reports false if none with that id is in force.
func (s *Store) LiftSilence(ctx context.Context, id int64, act triage.Act) (lifted bool, err error) {
	err = s.durably(ctx, func(b *pgx.Batch) {
		queueAudited(b, &lifted, act, "silence lift", fmt.Sprint("silence ", id),
			`UPDATE coroner.silence SET expires_at = now() WHERE id = $5 AND expires_at > now()`, id)
		b.Queue(raisePulse)
	})
	if err != nil {
		return false, fmt.Errorf("lift silence: %w", err)
	}
	return lifted, nil
}

// Silences returns those in force, or also those that have ended, oldest first.
func (s *Store) Silences(ctx context.Context, alsoEnded bool) (silences []alert.Silence, err error) {
	if err := s.read(ctx, func(b *pgx.Batch) { queueSilences(b, alsoEnded, &silences) }); err != nil {
		return nil, fmt.Errorf("read silences: %w", err)
	}
	return silences, nil
}

func queueSilences(b *pgx.Batch, alsoEnded bool, into *[]alert.Silence) {
	b.Queue(`
		SELECT id, selector, owners, note, created_by, created_at, expires_at FROM coroner.silence
		WHERE expires_at > CASE WHEN $1 THEN '-infinity' ELSE now() END ORDER BY id`, alsoEnded,
	).Query(func(rows pgx.Rows) (err error) {
		*into, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (s alert.Silence, err error) {
			var terms []triage.Term
			err = row.Scan(&s.ID, &terms, (*[]string)(&s.Selector.Scope), &s.Note, &s.CreatedBy, &s.CreatedAt, &s.ExpiresAt)
			for _, term := range terms {
				if s.Selector.Add(term, s.CreatedAt) != nil {
					s.Selector.Groups = []int64{0} // what a later release wrote must not silence more than it meant
				}
			}
			return s, err
		})
		return err
	})
}
