package archive

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// Join ends the leases of earlier processes with the replica's name, so that a
// restart need not wait for them to expire, and forgets replicas long gone.
func (s *Store) Join(ctx context.Context, replica triage.Replica) error {
	_, err := s.pool.Exec(ctx, `
		DELETE FROM coroner.replica WHERE (name = $1 AND token <> $2) OR expires_at < now() - interval '1 hour'`,
		replica.Name, replica.Token)
	if err != nil {
		return fmt.Errorf("register replica: %w", err)
	}
	return nil
}

// Leave ends all the replica's leases.
func (s *Store) Leave(ctx context.Context, replica triage.Replica) error {
	if _, err := s.pool.Exec(ctx, `DELETE FROM coroner.replica WHERE token = $1`, replica.Token); err != nil {
		return fmt.Errorf("deregister replica: %w", err)
	}
	return nil
}

// Renew extends all the replica's leases to ttl from now, and records what it is set up for.
func (s *Store) Renew(ctx context.Context, replica triage.Replica, ttl time.Duration, duties triage.Duties) error {
	_, err := s.pool.Exec(ctx, `
		INSERT INTO coroner.replica (token, name, expires_at, routes, webhooks)
		VALUES ($1, $2, now() + make_interval(secs => $3), coalesce($4::text[], '{}'), coalesce($5::bigint[], '{}'))
		ON CONFLICT (token) DO UPDATE SET expires_at = excluded.expires_at, routes = excluded.routes, webhooks = excluded.webhooks`,
		replica.Token, replica.Name, ttl.Seconds(), duties.Routes, duties.Webhooks)
	if err != nil {
		return fmt.Errorf("renew leases: %w", err)
	}
	return nil
}

// Subscribe takes the lease on a DLQ under a new epoch. It first proves that
// letters can be written, and counts the subscription as unclean until
// Unsubscribe says otherwise. It reports false if the DLQ is paused, held or
// leased to another replica. empty says that the DLQ was seen to hold nothing.
func (s *Store) Subscribe(ctx context.Context, replica triage.Replica, dlq triage.DLQStatus, empty bool) (triage.Subscription, bool, error) {
	sub := triage.Subscription{DLQ: dlq.DLQ, ID: dlq.ID, Holder: replica.Token}
	// DLQs that subscribe at the same moment share one probe.
	if _, err, _ := s.probes.Do("", func() (any, error) { return nil, s.probe(ctx) }); err != nil {
		return sub, false, fmt.Errorf("write a trial letter: %w", err)
	}
	taken := true
	err := s.durably(ctx, func(b *pgx.Batch) {
		// The holder is compared as well as looked up: if this statement waits
		// for a rival's, only the row's own columns are read again.
		b.Queue(`
			WITH free AS (
				SELECT id, holder FROM coroner.dlq
				WHERE id = $1 AND NOT EXISTS (
					SELECT FROM coroner.replica WHERE token = holder AND token <> $2 AND expires_at > now()))
			UPDATE coroner.dlq q
			SET holder = $2, epoch = epoch + 1, last_batch = 0, problem = NULL,
			    unclean = CASE WHEN $3 THEN 1 ELSE unclean + 1 END,
			    excused = CASE WHEN $3 THEN 0 ELSE excused END,
			    faults = CASE WHEN $3 THEN 0 ELSE faults END
			FROM free
			WHERE q.id = free.id AND q.holder IS NOT DISTINCT FROM free.holder AND NOT paused AND held IS NULL
			RETURNING epoch, unclean - 1, excused, faults`,
			dlq.ID, replica.Token, empty,
		).QueryRow(func(row pgx.Row) error {
			err := row.Scan(&sub.Epoch, &sub.Unclean, &sub.Excused, &sub.Faults)
			if errors.Is(err, pgx.ErrNoRows) {
				taken, err = false, nil
			}
			return err
		})
	})
	if err != nil {
		return sub, false, fmt.Errorf("record subscription: %w", err)
	}
	return sub, taken, nil
}

// Unsubscribe gives up the lease. It does nothing a second time, or once a
// later subscription exists.
func (s *Store) Unsubscribe(ctx context.Context, sub triage.Subscription, end triage.Ending) error {
	err := s.durably(ctx, func(b *pgx.Batch) {
		b.Queue(`
			UPDATE coroner.dlq
			SET holder = NULL, unclean = greatest(unclean - $3::boolean::int, 0), faults = faults + $4::boolean::int,
			    held = nullif($5, '')
			WHERE id = $1 AND epoch = $2 AND holder = $6`,
			sub.ID, sub.Epoch, end.Clean, end.Fault, triage.CleanText(end.Hold), sub.Holder)
	})
	if err != nil {
		return fmt.Errorf("record end of subscription: %w", err)
	}
	return nil
}
