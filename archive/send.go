package archive

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// Due is the head of a lane's sends.
type Due struct {
	Sends []triage.Send
	// HasOverflowed says that a letter has died in the target queue as maxlen.
	HasOverflowed bool
}

// DueSends returns up to limit sends that are due, in order, starting after the
// given one or with the first. The error is triage.ErrLeaseLost once the lease has ended.
func (s *Store) DueSends(ctx context.Context, lease triage.Lease, after triage.Send, limit int) (due Due, err error) {
	var send triage.Send
	due.Sends = make([]triage.Send, 0, limit)
	err = s.readUnderLease(ctx, lease, func(b *pgx.Batch) {
		b.Queue(`SELECT FROM coroner.letter_group WHERE source = $1 AND origin_queue = $2 AND reason = 'maxlen' LIMIT 1`,
			lease.Source, lease.Name).Query(forEachRow(func() { due.HasOverflowed = true }))
		b.Queue(`
			WITH due AS (
				SELECT * FROM coroner.send
				WHERE lane_id = $1 AND finished_at IS NULL AND due_at <= now() AND (due_at, letter_id) > ($2, $3)
				ORDER BY due_at, letter_id LIMIT $4)
			SELECT letter_id, nonce, route, due_at, body_size, header_size, tries, rate, max_depth, expires_at <= now(),
			       route <> ALL (ARRAY(SELECT DISTINCT unnest(routes) FROM coroner.replica WHERE replica.expires_at > now())),
			       letter_id = ANY (ARRAY(SELECT parent_id FROM coroner.letter WHERE parent_id = ANY (ARRAY(SELECT letter_id FROM due))))
			FROM due ORDER BY due_at, letter_id`, lease.ID(), after.DueAt, after.LetterID, limit,
		).Query(forEachRow(func() { due.Sends = append(due.Sends, send) },
			&send.LetterID, &send.Nonce, &send.Route, &send.DueAt, &send.BodySize, &send.HeaderSize, &send.Tries,
			&send.Rate, &send.MaxDepth, &send.Expired, &send.Withdrawn, &send.DiedAgain))
	})
	if err != nil {
		return Due{}, fmt.Errorf("read what is due: %w", err)
	}
	return due, nil
}

// Message is a stored message, and the DLQ that it came from.
type Message struct {
	DLQ string // only if a framework was recognised, as nothing else depends on it
	triage.Message
}

// Messages returns the stored messages of letters, by id. A letter with no payload is left out.
// The error is triage.ErrLeaseLost if the lease has ended by the time they are read.
func (s *Store) Messages(ctx context.Context, lease triage.Lease, ids []int64) (map[int64]Message, error) {
	messages := make(map[int64]Message, len(ids))
	var id int64
	var exchange, key, header []byte
	var m Message
	err := s.readUnderLease(ctx, lease, func(b *pgx.Batch) {
		b.Queue(`
			SELECT letter_id, dlq_exchange, dlq_routing_key, header_frame, body,
			       CASE WHEN framework IS NULL THEN '' ELSE (SELECT dlq FROM coroner.dead_letters WHERE id = letter_id) END
			FROM coroner.payload WHERE letter_id = ANY ($1)`, ids,
		).Query(forEachRow(func() {
			m.Exchange, m.RoutingKey, m.Header = string(exchange), string(key), string(header)
			messages[id] = m
		}, &id, &exchange, &key, &header, &m.Body, &m.DLQ))
	})
	if err != nil {
		return nil, fmt.Errorf("read messages: %w", err)
	}
	return messages, nil
}

// RecordSends commits results, with the states of their letters, and how long
// the lane must rest. Doing so twice changes no outcome. The error is
// triage.ErrLeaseLost, and nothing is recorded, if another replica has taken the lane.
func (s *Store) RecordSends(ctx context.Context, lease triage.Lease, results []triage.Result, rest time.Duration) error {
	// The results of one window are mostly alike, and each kind takes one statement.
	type sendKeys struct{ ids, nonces []int64 }
	kinds := map[triage.Result]sendKeys{}
	for _, result := range results {
		id := result.SendID
		result.SendID, result.Error = triage.SendID{}, triage.CleanText(result.Error)
		keys := kinds[result]
		kinds[result] = sendKeys{append(keys.ids, id.LetterID), append(keys.nonces, id.Nonce)}
	}
	err := s.underLease(ctx, lease, rest, func(b *pgx.Batch) {
		for result, keys := range kinds {
			if result.Outcome == "" {
				b.Queue(postponeSends, keys.ids, keys.nonces, result.Error, result.Retry)
			} else {
				b.Queue(finishSends, keys.ids, keys.nonces, result.Error, result.Outcome, result.Outcome.State())
			}
		}
	})
	if err != nil {
		return fmt.Errorf("record re-publishes: %w", err)
	}
	return nil
}

// sendsByKey picks the unfinished sends whose letters are in $1 and whose nonces
// are in $2. It tests outcome, not finished_at, so that the planner cannot choose
// send_due, which looks empty until the table is analysed.
const sendsByKey = `letter_id = ANY ($1) AND (nonce IN (SELECT unnest($2::bigint[]))) IS TRUE AND outcome IS NULL`

const postponeSends = `
	UPDATE coroner.send SET error = $3, due_at = now() + $4::interval, tries = tries + 1 WHERE ` + sendsByKey

const finishSends = `
	WITH finished AS (
		UPDATE coroner.send SET error = nullif($3, ''), outcome = $4, finished_at = now() WHERE ` + sendsByKey + `
		RETURNING letter_id
	), moved AS (
		UPDATE coroner.letter SET state = $5, last_error = nullif($3, '')
		WHERE id = ANY (ARRAY(SELECT letter_id FROM finished)) AND state = 'scheduled'
		RETURNING group_id
	)
	INSERT INTO coroner.count_delta (group_id, letters, open, scheduled)
	SELECT group_id, 0, CASE WHEN $5 = 'open' THEN count(*) ELSE 0 END, -count(*) FROM moved GROUP BY 1`
