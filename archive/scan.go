package archive

import (
	"context"
	"fmt"
	"time"

	"coroner/triage"
)

// Stored is a letter as it was received, with what became of it.
type Stored struct {
	ID         int64
	ReceivedAt time.Time
	DLQ        triage.DLQ
	Letter     *triage.Letter // not routed
	Route      string
	Owner      string
}

// ScanLetters calls visit for each letter received from since until until, in no
// order and in constant memory. Bodies are empty unless the rules or a framework need them.
func (s *Store) ScanLetters(ctx context.Context, since, until time.Time, rules *triage.Rules, visit func(Stored)) error {
	rows, _ := s.pool.Query(ctx, `
		SELECT l.id, l.received_at, q.source, q.vhost, q.queue, coalesce(l.route, ''), coalesce(g.owner, ''),
		       coalesce(l.parent_id, 0), l.attempt, coalesce(l.origin_exchange, ''), l.origin_exchange IS NOT NULL,
		       CASE WHEN l.parent_id IS NOT NULL THEN (SELECT min(first_died_at) FROM coroner.send WHERE letter_id = l.parent_id) END,
		       p.dlq_exchange, p.dlq_routing_key, p.header_frame, CASE WHEN $3 OR p.framework IS NOT NULL THEN p.body END
		FROM coroner.letter l
		JOIN coroner.dlq q ON q.id = l.dlq_id
		JOIN coroner.letter_group g ON g.id = l.group_id
		JOIN coroner.payload p ON p.letter_id = l.id
		WHERE l.received_at >= $1 AND l.received_at < $2`, since, until, rules.ReadsBody())
	var l Stored
	var p triage.Parent
	var firstDied *time.Time
	var exchange, key, header, body []byte
	err := forEachRow(func() {
		l.Letter = rules.Examine(l.DLQ, triage.Message{Exchange: string(exchange), RoutingKey: string(key), Header: string(header), Body: body})
		if firstDied != nil {
			p.FirstDied = *firstDied
			l.Letter.Adopt(p)
		}
		visit(l)
	}, &l.ID, &l.ReceivedAt, &l.DLQ.Source, &l.DLQ.Vhost, &l.DLQ.Queue, &l.Route, &l.Owner,
		&p.ParentID, &p.Attempt, &p.Exchange, &p.HasExchange, &firstDied, &exchange, &key, &header, &body)(rows)
	if err != nil {
		return fmt.Errorf("read letters: %w", err)
	}
	return nil
}
