package archive

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// SaveFacts records what is now true of some of a source's queues.
func (s *Store) SaveFacts(ctx context.Context, source string, facts []triage.QueueFacts) error {
	documents := make([]string, len(facts))
	for i, f := range facts {
		f.Queue, f.Type = triage.CleanText(f.Queue), triage.CleanText(f.Type)
		document, err := json.Marshal(f)
		if err != nil {
			return fmt.Errorf("encode the facts of a queue: %w", err)
		}
		documents[i] = string(document)
	}
	err := s.durablyDespiteDeadlock(ctx, func(b *pgx.Batch) {
		b.Queue(`
			INSERT INTO coroner.queue_facts (source, queue, seen_at, facts)
			SELECT DISTINCT ON (2) $1::text, facts ->> 'queue', now(), facts FROM unnest($2::text[]::jsonb[]) facts ORDER BY 2
			ON CONFLICT (source, queue) DO UPDATE SET seen_at = excluded.seen_at, facts = excluded.facts`, source, documents)
		b.Queue(`DELETE FROM coroner.queue_facts WHERE source = $1 AND seen_at < now() - interval '1 hour'`, source)
	})
	if err != nil {
		return fmt.Errorf("record the facts of queues: %w", err)
	}
	return nil
}

// freshFacts is an expression for the facts of a queue, or NULL if they are too old to go by.
func freshFacts(source, queue string) string {
	return `(SELECT facts || jsonb_build_object('seen_at', seen_at) FROM coroner.queue_facts
		WHERE source = ` + source + ` AND queue = ` + queue + ` AND seen_at > now() - interval '5 minutes')`
}

// Facts returns those of a queue, or nil if there are none from the last few minutes.
func (s *Store) Facts(ctx context.Context, source, queue string) (facts *triage.QueueFacts, err error) {
	err = s.read(ctx, func(b *pgx.Batch) {
		b.Queue(`SELECT `+freshFacts("$1", "$2"), source, queue).Query(forEachRow(func() {}, &facts))
	})
	if err != nil {
		return nil, fmt.Errorf("read the facts of a queue: %w", err)
	}
	return facts, nil
}

// OriginFacts returns those of the groups' origins that are known, by group.
func (s *Store) OriginFacts(ctx context.Context, groups []int64) (map[int64]*triage.QueueFacts, error) {
	known := map[int64]*triage.QueueFacts{}
	var id int64
	var facts *triage.QueueFacts
	err := s.read(ctx, func(b *pgx.Batch) {
		b.Queue(`SELECT id, `+freshFacts("g.source", "g.origin_queue")+` FROM coroner.letter_group g WHERE id = ANY ($1)`, groups).
			Query(forEachRow(func() { known[id], facts = facts, nil }, &id, &facts))
	})
	if err != nil {
		return nil, fmt.Errorf("read the facts of queues: %w", err)
	}
	return known, nil
}
