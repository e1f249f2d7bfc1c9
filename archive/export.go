package archive

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"coroner/triage"
)

// Export calls visit with each selected letter as it was at one moment, parents before their
// children, in constant memory. A record is good only until visit returns.
func (s *Store) Export(ctx context.Context, selector *triage.Selector, visit func(*Record) error) error {
	q := &query{Selector: selector}
	keyOf := func(column string) string {
		of := ` FROM coroner.letter WHERE id = l.` + column + `) END`
		when := `CASE WHEN l.` + column + ` IS NOT NULL THEN (SELECT `
		return `coalesce(` + when + `coalesce(first_id, id)` + of + `, 0), ` + when + `received_at` + of
	}
	// Only the narrow rows are sorted.
	sql := `
		SELECT (SELECT store_id::text FROM coroner.compatibility), coalesce(l.first_id, l.id),
			` + keyOf("parent_id") + `, ` + keyOf("duplicate_of") + `, ` + letterColumns + `, ` + contentColumns + `
		FROM (SELECT * FROM coroner.letter l WHERE ` + q.where() + ` ORDER BY id OFFSET 0) l
		CROSS JOIN LATERAL (SELECT * FROM coroner.dlq WHERE id = l.dlq_id LIMIT 1) q
		CROSS JOIN LATERAL (SELECT * FROM coroner.letter_group WHERE id = l.group_id LIMIT 1) g` + contentJoin + `ORDER BY l.id`
	r := Record{Format: RecordFormat}
	var content Content
	var parentAt, originalAt pgtype.Timestamptz
	targets := append(append([]any{&r.Store, &r.FirstID, &r.Parent.FirstID, &parentAt, &r.Original.FirstID, &originalAt}, r.targets()...), content.targets()...)

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var visitErr error
	err := s.search(ctx, sql, q.args, func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, targets, func() error {
			r.ReceivedAt, r.Parent.ReceivedAt, r.Original.ReceivedAt = r.ReceivedAt.UTC(), parentAt.Time.UTC(), originalAt.Time.UTC()
			r.DLQExchange, r.DLQRoutingKey, r.HeaderFrame, r.Content = content.exchange, content.routingKey, content.frame, nil
			if r.ErasedAt == nil {
				r.Content = content.complete()
			}
			if visitErr = visit(&r); visitErr != nil {
				cancel() // or the rest would be read first
			}
			return visitErr
		})
		return err
	})
	if visitErr != nil {
		return visitErr
	}
	if err != nil {
		return fmt.Errorf("read letters: %w", err)
	}
	return nil
}
