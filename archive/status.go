package archive

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// DLQHealth is a row of the view coroner.dlqs, which documents each field, with the counts of its letters.
type DLQHealth struct {
	Source    string     `json:"source"`
	Vhost     string     `json:"vhost"`
	DLQ       string     `json:"dlq"`
	Status    string     `json:"status"`
	Replica   string     `json:"replica,omitzero"`
	Problem   string     `json:"problem,omitzero"`
	Open      int64      `json:"open"`
	Scheduled int64      `json:"scheduled"`
	LastSeen  *time.Time `json:"last_seen,omitzero"`
}

// Health returns the names of the replicas that are alive, and every DLQ.
func (s *Store) Health(ctx context.Context) (replicas []string, dlqs []DLQHealth, err error) {
	return s.HealthWithin(ctx, nil)
}

// HealthWithin is Health with only the DLQs that have had letters in scope, and the counts of those.
func (s *Store) HealthWithin(ctx context.Context, scope triage.Scope) (replicas []string, dlqs []DLQHealth, err error) {
	var name string
	var d DLQHealth
	replicas, dlqs = []string{}, []DLQHealth{}
	err = s.read(ctx, func(b *pgx.Batch) {
		b.Queue(`SELECT name FROM coroner.replica WHERE expires_at > now() ORDER BY 1`).
			Query(forEachRow(func() { replicas = append(replicas, name) }, &name))
		b.Queue(`
			SELECT v.source, v.vhost, v.dlq, status, coalesce(replica, ''), coalesce(v.problem, ''), coalesce(open, 0), coalesce(scheduled, 0), last_seen
			FROM coroner.dlqs v
			JOIN coroner.dlq q ON (q.source, q.vhost, q.queue) = (v.source, v.vhost, v.dlq)
			LEFT JOIN (
				SELECT dlq_id, sum(open)::bigint AS open, sum(scheduled)::bigint AS scheduled, max(last_seen) AS last_seen
				FROM `+allStreams+` l WHERE $2 OR group_id IN (SELECT id FROM coroner.letter_group WHERE owner = ANY ($1))
				GROUP BY 1) c ON c.dlq_id = q.id
			WHERE $2 OR c.dlq_id IS NOT NULL
			ORDER BY 1, 2, 3`, []string(scope), len(scope) == 0,
		).Query(forEachRow(func() { dlqs = append(dlqs, d) },
			&d.Source, &d.Vhost, &d.DLQ, &d.Status, &d.Replica, &d.Problem, &d.Open, &d.Scheduled, &d.LastSeen))
	})
	if err != nil {
		return nil, nil, fmt.Errorf("read the status: %w", err)
	}
	return replicas, dlqs, nil
}
