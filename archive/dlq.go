package archive

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"coroner/triage"
)

// Register records DLQs that are not known yet.
func (s *Store) Register(ctx context.Context, source, vhost string, queues []string) error {
	_, err := s.pool.Exec(ctx, `
		INSERT INTO coroner.dlq (source, vhost, queue)
		SELECT $1, $2, queue FROM (
			SELECT unnest($3::text[]) EXCEPT SELECT queue FROM coroner.dlq WHERE source = $1 AND vhost = $2) missing (queue)
		ORDER BY queue
		ON CONFLICT DO NOTHING`, source, vhost, queues)
	if err != nil {
		return fmt.Errorf("register DLQs: %w", err)
	}
	return nil
}

// DLQs returns every known DLQ.
func (s *Store) DLQs(ctx context.Context) ([]triage.DLQStatus, error) {
	rows, _ := s.pool.Query(ctx, `
		SELECT q.id, q.source, q.vhost, q.queue, q.epoch, coalesce(r.name, ''), coalesce(r.token, ''), q.paused, coalesce(q.held, ''),
		       CASE WHEN q.asked_at IS DISTINCT FROM q.drained_to THEN q.asked_at END
		FROM coroner.dlq q
		LEFT JOIN coroner.replica r ON r.token = q.holder AND r.expires_at > now()
		ORDER BY q.id`)
	dlqs, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (d triage.DLQStatus, err error) {
		var askedAt pgtype.Timestamptz
		err = row.Scan(&d.ID, &d.Source, &d.Vhost, &d.Queue, &d.Epoch, &d.Holder.Name, &d.Holder.Token, &d.Paused, &d.Held, &askedAt)
		d.AskedAt = askedAt.Time
		return d, err
	})
	if err != nil {
		return nil, fmt.Errorf("read DLQs: %w", err)
	}
	return dlqs, nil
}

// ReportProblem records why a DLQ could not be drained, unless it has been
// subscribed to since epoch.
func (s *Store) ReportProblem(ctx context.Context, id int32, epoch int64, problem string) error {
	_, err := s.pool.Exec(ctx, `
		UPDATE coroner.dlq SET problem = $3, problem_at = now()
		WHERE id = $1 AND epoch <= $2 AND (problem IS DISTINCT FROM $3 OR problem_at < now() - interval '15 seconds')`,
		id, epoch, triage.CleanText(problem))
	if err != nil {
		return fmt.Errorf("record problem: %w", err)
	}
	return nil
}

// ReportDrained records that all that a DLQ held at askedAt is committed.
func (s *Store) ReportDrained(ctx context.Context, sub triage.Subscription, askedAt time.Time) error {
	_, err := s.pool.Exec(ctx, `UPDATE coroner.dlq SET drained_to = greatest(drained_to, $3) WHERE id = $1 AND epoch = $2`, sub.ID, sub.Epoch, askedAt)
	if err != nil {
		return fmt.Errorf("record that the DLQ was drained: %w", err)
	}
	return nil
}

// Pause tells every replica to leave a DLQ alone.
func (s *Store) Pause(ctx context.Context, dlq triage.DLQStatus, act triage.Act) error {
	err := s.durably(ctx, func(b *pgx.Batch) {
		b.Queue(`UPDATE coroner.dlq SET paused = true WHERE id = $1`, dlq.ID)
		queueAudit(b, act, "pause", dlq.Source+": "+dlq.Queue)
	})
	if err != nil {
		return fmt.Errorf("pause: %w", err)
	}
	return nil
}

// Resume lifts a pause and a hold. Lifting a hold allows one more attempt, not
// a fresh count: the messages at the head of the DLQ have few returns left.
func (s *Store) Resume(ctx context.Context, dlq triage.DLQStatus, act triage.Act) error {
	err := s.durably(ctx, func(b *pgx.Batch) {
		b.Queue(`
			UPDATE coroner.dlq
			SET paused = false, held = NULL, problem = NULL,
			    excused = CASE WHEN held IS NULL THEN excused ELSE unclean END,
			    faults = least(faults, 1)
			WHERE id = $1`, dlq.ID)
		queueAudit(b, act, "resume", dlq.Source+": "+dlq.Queue)
	})
	if err != nil {
		return fmt.Errorf("resume: %w", err)
	}
	return nil
}
