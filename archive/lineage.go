package archive

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// Parents returns what is known of the sends that exist. It takes no locks.
func (s *Store) Parents(ctx context.Context, sends []triage.SendID) (map[triage.SendID]triage.Parent, error) {
	ids, nonces := make([]int64, len(sends)), make([]int64, len(sends))
	for i, send := range sends {
		ids[i], nonces[i] = send.LetterID, send.Nonce
	}
	parents := make(map[triage.SendID]triage.Parent, len(ids))
	var id triage.SendID
	var p triage.Parent
	err := s.read(ctx, func(b *pgx.Batch) {
		b.Queue(`
			SELECT wanted.*, p.* FROM unnest($1::bigint[], $2::bigint[]) AS wanted (letter_id, nonce),
			LATERAL (
				SELECT coalesce(l.attempt, s.attempt, 0) + 1, s.first_died_at, n.source, n.name, coalesce(l.message_id, ''), coalesce(l.body_size, s.body_size),
				       coalesce(l.origin_exchange, ''), l.origin_exchange IS NOT NULL, s.tries > 0 AND s.outcome IS NOT DISTINCT FROM 'confirmed',
				       coalesce(f.replay_id, 0), f.id, coalesce(s.position, 0)
				FROM coroner.send s
				LEFT JOIN coroner.letter l ON l.id = s.letter_id
				JOIN coroner.flow f ON f.id = s.flow_id
				JOIN coroner.lane n ON n.id = f.lane_id
				WHERE s.letter_id = wanted.letter_id AND s.nonce = wanted.nonce LIMIT 1) p`, ids, nonces,
		).Query(forEachRow(func() {
			p.ParentID = id.LetterID
			parents[id] = p
		}, &id.LetterID, &id.Nonce, &p.Attempt, &p.FirstDied, &p.Source, &p.Target, &p.MessageID, &p.BodySize,
			&p.Exchange, &p.HasExchange, &p.Retried, &p.ReplayID, &p.FlowID, &p.Position))
	})
	if err != nil {
		return nil, fmt.Errorf("look up parents: %w", err)
	}
	return parents, nil
}

// queueReplayDeaths records the letters that came from replays, for their canaries.
func (c *change) queueReplayDeaths(b *pgx.Batch) {
	var flows, positions, ids, nonces []int64
	for i := range c.rows {
		if r := &c.rows[i]; r.ReplayID != 0 {
			flows, positions = append(flows, r.FlowID), append(positions, r.Position)
			ids, nonces = append(ids, r.Sent.LetterID), append(nonces, r.Sent.Nonce)
		}
	}
	if len(flows) > 0 {
		b.Queue(`
			INSERT INTO coroner.replay_death SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[])
			ORDER BY 1, 2 ON CONFLICT DO NOTHING`, flows, positions, ids, nonces)
	}
}
