package archive

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// StartSession records a login, and forgets the logins and proposals that have ended.
func (s *Store) StartSession(ctx context.Context, key []byte, lasts time.Duration) error {
	err := s.durablyDespiteDeadlock(ctx, func(b *pgx.Batch) {
		b.Queue(`DELETE FROM coroner.session WHERE expires_at < now()`)
		b.Queue(forgetProposals)
		b.Queue(`INSERT INTO coroner.session VALUES ($1, now() + $2::interval)`, key, lasts)
	})
	if err != nil {
		return fmt.Errorf("record the login: %w", err)
	}
	return nil
}

// HasSession reports whether a login still holds.
func (s *Store) HasSession(ctx context.Context, key []byte) (holds bool, err error) {
	err = s.read(ctx, func(b *pgx.Batch) {
		b.Queue(`SELECT true FROM coroner.session WHERE key = $1 AND expires_at > now()`, key).Query(forEachRow(func() {}, &holds))
	})
	if err != nil {
		return false, fmt.Errorf("look up the login: %w", err)
	}
	return holds, nil
}

// EndSession ends a login.
func (s *Store) EndSession(ctx context.Context, key []byte) error {
	if err := s.durably(ctx, func(b *pgx.Batch) { b.Queue(`DELETE FROM coroner.session WHERE key = $1`, key) }); err != nil {
		return fmt.Errorf("end the login: %w", err)
	}
	return nil
}

// ByState is the ids of letters, under the state that each was seen in.
type ByState map[triage.State][]int64

// IDs returns them all, in the order of triage.States.
func (b ByState) IDs() (ids []int64) {
	for _, state := range triage.States {
		ids = append(ids, b[state]...)
	}
	return ids
}

// Proposal is what an operator has been shown, and may confirm.
type Proposal struct {
	Key, Who string
	Request  []byte // JSON, of what is to be done with its letters
	Letters  int
	IsDone   bool
}

const forgetProposals = `DELETE FROM coroner.proposal WHERE expires_at < now()`

// Propose keeps a proposal for a while, and forgets those that have expired.
func (s *Store) Propose(ctx context.Context, p Proposal, letters ByState, lasts time.Duration) error {
	var counts []int
	for _, state := range triage.States {
		counts = append(counts, len(letters[state]))
	}
	err := s.durablyDespiteDeadlock(ctx, func(b *pgx.Batch) {
		b.Queue(forgetProposals)
		b.Queue(`INSERT INTO coroner.proposal VALUES ($1, $2, now() + $3::interval, $4::text::jsonb, $5, $6)`,
			p.Key, p.Who, lasts, string(p.Request), letters.IDs(), counts)
	})
	if err != nil {
		return fmt.Errorf("keep the plan: %w", err)
	}
	return nil
}

// Proposed returns an operator's proposal. It has no letters if there is none with that key, or it has expired.
func (s *Store) Proposed(ctx context.Context, who, key string) (Proposal, error) {
	p := Proposal{Key: key, Who: who}
	err := s.read(ctx, func(b *pgx.Batch) {
		b.Queue(`
			SELECT request::text, (SELECT sum(n) FROM unnest(counts) n), is_done FROM coroner.proposal
			WHERE key = $1 AND created_by = $2 AND expires_at > now()`, key, who).Query(forEachRow(func() {}, &p.Request, &p.Letters, &p.IsDone))
	})
	if err != nil {
		return p, fmt.Errorf("read the plan: %w", err)
	}
	return p, nil
}

// ProposedLetters returns those of a proposal, or none if it is gone. One that has been sent since may be
// back in the state that it was proposed in, so it has the id 0, which is no letter's.
func (s *Store) ProposedLetters(ctx context.Context, key string) (ByState, error) {
	var ids []int64
	var counts []int
	var id int64
	sent := map[int64]bool{}
	err := s.read(ctx, func(b *pgx.Batch) {
		b.Queue(`SELECT letters, counts FROM coroner.proposal WHERE key = $1`, key).Query(forEachRow(func() {}, &ids, &counts))
		b.Queue(`
			SELECT planned FROM coroner.proposal p, unnest(p.letters) planned,
			LATERAL (SELECT FROM coroner.send WHERE letter_id = planned AND outcome = 'confirmed' AND finished_at > p.created_at LIMIT 1) sent
			WHERE p.key = $1`, key).Query(forEachRow(func() { sent[id] = true }, &id))
	})
	if err != nil {
		return nil, fmt.Errorf("read the plan's letters: %w", err)
	}
	for i, id := range ids {
		if sent[id] {
			ids[i] = 0
		}
	}
	letters := ByState{}
	for i, n := range counts {
		letters[triage.States[i]], ids = ids[:n], ids[n:]
	}
	return letters, nil
}

// LogProposed is Log with one entry for all who confirm a proposal. It returns zero if that is gone.
func (s *Store) LogProposed(ctx context.Context, key string, act triage.Act, action, subject string) (entry Entry, err error) {
	err = s.durably(ctx, func(b *pgx.Batch) {
		b.Queue(`
			WITH begun AS (UPDATE coroner.proposal SET entry = nextval('coroner.audit_id_seq') WHERE key = $6 AND entry IS NULL RETURNING entry)
			INSERT INTO coroner.audit (id, who, action, subject, note, letters, owners) SELECT entry, $1, $2, $3, nullif($4, ''), 0, $5 FROM begun`,
			auditArguments(act, action, subject, act.Owners, key)...)
		b.Queue(`SELECT entry FROM coroner.proposal WHERE key = $1`, key).Query(forEachRow(func() {}, (*int64)(&entry)))
	})
	if err != nil {
		return 0, fmt.Errorf("write to the audit log: %w", err)
	}
	return entry, nil
}

// Conclude marks a proposal as done, and returns how many letters its entry in the audit log counts.
func (s *Store) Conclude(ctx context.Context, key string) (letters int, err error) {
	err = s.durably(ctx, func(b *pgx.Batch) {
		b.Queue(`UPDATE coroner.proposal SET is_done = true WHERE key = $1`, key)
		b.Queue(`SELECT a.letters FROM coroner.proposal p JOIN coroner.audit a ON a.id = p.entry WHERE p.key = $1`, key).Query(forEachRow(func() {}, &letters))
	})
	if err != nil {
		return 0, fmt.Errorf("conclude the plan: %w", err)
	}
	return letters, nil
}
