package archive

import (
	"context"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// adoptAndRoute finds the parent of each letter that says it has one, and only
// then routes it, since a rule may ask for its first exchange or its attempt.
func adoptAndRoute(ctx context.Context, conn *pgx.Conn, batches []*triage.Batch) error {
	var ids, nonces []int64
	for _, batch := range batches {
		for _, letter := range batch.Letters {
			if letter.Sent != (triage.SendID{}) {
				ids, nonces = append(ids, letter.Sent.LetterID), append(nonces, letter.Sent.Nonce)
			}
		}
	}
	if len(ids) == 0 {
		return nil
	}

	parents := make(map[triage.SendID]triage.Parent, len(ids))
	var id triage.SendID
	var p triage.Parent
	var reads pgx.Batch
	reads.Queue(`SELECT ` + planForGrowth)
	reads.Queue(`
		SELECT wanted.*, p.* FROM unnest($1::bigint[], $2::bigint[]) AS wanted (letter_id, nonce),
		LATERAL (
			SELECT l.attempt + 1, s.first_died_at,
			       (SELECT true FROM coroner.followed_send f WHERE f.letter_id = s.letter_id AND f.nonce = s.nonce) IS NOT NULL,
			       coalesce(l.origin_exchange, ''), l.origin_exchange IS NOT NULL
			FROM coroner.send s JOIN coroner.letter l ON l.id = s.letter_id
			WHERE s.letter_id = wanted.letter_id AND s.nonce = wanted.nonce LIMIT 1) p`, ids, nonces,
	).Query(forEachRow(func() {
		p.ParentID = id.LetterID
		parents[id] = p
	}, &id.LetterID, &id.Nonce, &p.Attempt, &p.FirstDied, &p.Followed, &p.Exchange, &p.HasExchange))
	if err := conn.SendBatch(ctx, &reads).Close(); err != nil {
		return err
	}

	for _, batch := range batches {
		for _, letter := range batch.Letters {
			if parent, found := parents[letter.Sent]; found {
				letter.Adopt(parent)
			}
			if letter.Sent != (triage.SendID{}) {
				letter.Routing = batch.Rules.Apply(batch.Subscription.DLQ, letter)
			}
		}
	}
	return nil
}
