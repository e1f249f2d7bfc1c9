package archive

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// Choice is whether a queue is to be drained, as the management API showed.
type Choice struct {
	Queue   string `json:"queue"`
	Taken   bool   `json:"taken"`
	Why     string `json:"why"`
	IsDelay bool   `json:"is_delay"` // it is a retry delay queue, and has no other fault
	// DeliveryLimit is nil if the queue has none.
	DeliveryLimit *int `json:"delivery_limit"`
}

// SaveChoices replaces those of a source.
func (s *Store) SaveChoices(ctx context.Context, source, vhost string, choices []Choice) error {
	document, err := json.Marshal(append([]Choice{}, choices...))
	if err != nil {
		return fmt.Errorf("encode the choice of queues: %w", err)
	}
	err = s.durablyDespiteDeadlock(ctx, func(b *pgx.Batch) {
		b.Queue(`
			INSERT INTO coroner.choice
			SELECT $1, $2, queue, taken, why, is_delay, delivery_limit, now()
			FROM jsonb_populate_recordset(NULL::coroner.choice, $3::text::jsonb) ORDER BY queue
			ON CONFLICT (source, vhost, queue) DO UPDATE
			SET taken = excluded.taken, why = excluded.why, is_delay = excluded.is_delay, delivery_limit = excluded.delivery_limit, seen_at = now()`,
			source, vhost, string(document))
		b.Queue(`DELETE FROM coroner.choice WHERE source = $1 AND (vhost <> $2 OR seen_at < now())`, source, vhost)
	})
	if err != nil {
		return fmt.Errorf("record the choice of queues: %w", err)
	}
	return nil
}

// Choices returns those of a source. One to take a queue counts for a week, after which the queue may serve another purpose.
func (s *Store) Choices(ctx context.Context, source, vhost string) ([]Choice, error) {
	rows, _ := s.pool.Query(ctx, `
		SELECT queue, taken, why, is_delay, delivery_limit FROM coroner.choice
		WHERE source = $1 AND vhost = $2 AND (NOT taken OR seen_at > now() - interval '7 days') ORDER BY queue`, source, vhost)
	choices, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Choice])
	if err != nil {
		return nil, fmt.Errorf("read the choice of queues: %w", err)
	}
	return choices, nil
}

// UnsafeSettings names the server's settings that are off, and so let a crash of its machine undo a commit.
func (s *Store) UnsafeSettings(ctx context.Context) ([]string, error) {
	rows, _ := s.pool.Query(ctx, `SELECT name FROM unnest('{fsync,full_page_writes}'::text[]) name WHERE current_setting(name) = 'off'`)
	names, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return nil, fmt.Errorf("read the database's settings: %w", err)
	}
	return names, nil
}
