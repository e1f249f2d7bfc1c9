package archive

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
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

// Proposal is letters that an operator has been shown, and has yet to confirm.
type Proposal struct {
	Key, Who string
	Request  []byte // JSON, of what is to be done with them
	Letters  []int64
}

const forgetProposals = `DELETE FROM coroner.proposal WHERE expires_at < now()`

// Propose keeps a proposal for a while, and forgets those that have expired.
func (s *Store) Propose(ctx context.Context, p Proposal, lasts time.Duration) error {
	err := s.durablyDespiteDeadlock(ctx, func(b *pgx.Batch) {
		b.Queue(forgetProposals)
		b.Queue(`INSERT INTO coroner.proposal VALUES ($1, $2, now() + $3::interval, $4::text::jsonb, $5)`, p.Key, p.Who, lasts, string(p.Request), p.Letters)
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
		b.Queue(`SELECT request::text, letters FROM coroner.proposal WHERE key = $1 AND created_by = $2 AND expires_at > now()`, key, who).
			Query(forEachRow(func() {}, &p.Request, &p.Letters))
	})
	if err != nil {
		return p, fmt.Errorf("read the plan: %w", err)
	}
	return p, nil
}

// Withdraw forgets a proposal.
func (s *Store) Withdraw(ctx context.Context, key string) error {
	if err := s.durably(ctx, func(b *pgx.Batch) { b.Queue(`DELETE FROM coroner.proposal WHERE key = $1`, key) }); err != nil {
		return fmt.Errorf("forget the plan: %w", err)
	}
	return nil
}
