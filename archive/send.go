package archive

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// DueSends returns a flow and up to limit of its sends that are due, in order,
// starting after the given one or with the first. The error is
// triage.ErrLeaseLost once the lease has ended.
func (s *Store) DueSends(ctx context.Context, lease triage.Lease, flowID int64, after triage.Send, limit int) (triage.Flow, []triage.Send, error) {
	flow, sends := triage.Flow{ID: flowID}, make([]triage.Send, 0, limit)
	var send triage.Send
	var sentAgo time.Duration
	err := s.readUnderLease(ctx, lease, func(b *pgx.Batch) {
		b.Queue(`
			SELECT coalesce(route, ''), coalesce(now() - sent_at, '0'), sent, coalesce(problem, ''),
			       route IS NOT NULL AND NOT EXISTS (SELECT FROM coroner.replica WHERE expires_at > now() AND route = ANY (routes)),
			       EXISTS (SELECT FROM coroner.letter_group WHERE source = $2 AND origin_queue = $3 AND reason = 'maxlen'),
			       coalesce(CASE WHEN NOT facts ? 'max_length_bytes' THEN (facts -> 'max_length')::bigint END, 0)
			FROM coroner.flow, (SELECT `+freshFacts("$2", "$3")+`) target (facts) WHERE id = $1`, flowID, lease.Source, lease.Name,
		).Query(forEachRow(func() { flow.SentAt = time.Now().Add(-sentAgo) },
			&flow.Route, &sentAgo, &flow.Sent, &flow.Problem, &flow.Withdrawn, &flow.HasOverflowed, &flow.MaxLength))
		queueReplayOf(b, &flow)
		b.Queue(`
			WITH due AS (
				SELECT * FROM coroner.send
				WHERE flow_id = $1 AND finished_at IS NULL AND due_at <= now() AND (due_at, letter_id) > ($2, $3)
				ORDER BY due_at, letter_id LIMIT $4)
			SELECT letter_id, nonce, due_at, body_size, header_size, tries, expires_at <= now() IS TRUE,
			       nonce = ANY (ARRAY(SELECT parent_nonce FROM coroner.letter WHERE parent_id = ANY (ARRAY(SELECT letter_id FROM due)))),
			       letter_id = ANY (ARRAY(
			           SELECT id FROM coroner.letter
			           WHERE id = ANY (ARRAY(SELECT letter_id FROM due WHERE position IS NOT NULL)) AND state <> 'open'))
			FROM due ORDER BY due_at, letter_id`, flowID, after.DueAt, after.LetterID, limit,
		).Query(forEachRow(func() { sends = append(sends, send) },
			&send.LetterID, &send.Nonce, &send.DueAt, &send.BodySize, &send.HeaderSize, &send.Tries, &send.Expired, &send.DiedAgain,
			&send.Closed))
	})
	if err != nil {
		return flow, nil, fmt.Errorf("read what is due: %w", err)
	}
	return flow, sends, nil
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

// RecordSends commits results, with the states of their letters, and how the
// flows stand. Doing so twice changes no outcome. The error is
// triage.ErrLeaseLost, and nothing is recorded, if another replica has taken the lane.
func (s *Store) RecordSends(ctx context.Context, lease triage.Lease, flows []triage.Flow, results []triage.Result) error {
	// The results of one window are mostly alike, and each kind takes one statement.
	type sendKeys struct{ ids, nonces []int64 }
	kinds := map[triage.Result]sendKeys{}
	for _, result := range results {
		id := result.SendID
		result.SendID, result.Error = triage.SendID{}, triage.CleanText(result.Error)
		keys := kinds[result]
		kinds[result] = sendKeys{append(keys.ids, id.LetterID), append(keys.nonces, id.Nonce)}
	}
	err := s.underLease(ctx, lease, func(b *pgx.Batch) {
		for _, flow := range flows {
			b.Queue(`UPDATE coroner.flow SET sent_at = now() - $2::interval, sent = $3, problem = nullif($4, '') WHERE id = $1`,
				flow.ID, time.Since(flow.SentAt), flow.Sent, flow.Problem)
			if flow.Replay != nil {
				queueCanary(b, flow.ID, flow.Replay.Canary)
			}
		}
		for result, keys := range kinds {
			slices.Sort(keys.ids) // for width_bucket
			if result.Outcome == "" {
				b.Queue(postponeSends, keys.ids, keys.nonces, result.Error, result.Retry)
			} else {
				b.Queue(finishSends, keys.ids, keys.nonces, result.Error, result.Outcome, result.Outcome.State(), result.FlowID)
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

// finishSends moves the letters of a route from scheduled, and those of a replay
// from open. One that an operator has moved since stays as it is.
var finishSends = `
	WITH finished AS (
		UPDATE coroner.send SET error = nullif($3, ''), outcome = $4, finished_at = now(),
			ordinal = CASE WHEN position IS NOT NULL AND $5 = 'republished'
				THEN (SELECT confirmed FROM coroner.flow WHERE id = $6) + width_bucket(letter_id, $1) END
		WHERE ` + sendsByKey + `
		RETURNING letter_id
	), replayed AS (
		UPDATE coroner.flow
		SET pending = pending - n, confirmed = confirmed + n * ($5 = 'republished')::int, failed = failed + n * ($4 = 'failed')::int
		FROM (SELECT count(*) AS n FROM finished) counted
		WHERE id = $6 AND replay_id IS NOT NULL
		RETURNING true
	), was (state) AS (
		SELECT CASE WHEN EXISTS (SELECT FROM replayed) THEN 'open' ELSE 'scheduled' END
	), moved AS (
		UPDATE coroner.letter SET state = $5, last_error = nullif($3, '')
		WHERE id = ANY (ARRAY(SELECT letter_id FROM finished, was WHERE state = 'scheduled' OR $4 <> 'skipped'))
		  AND (state = (SELECT state FROM was)) IS TRUE
		RETURNING group_id, dlq_id, route, (SELECT state FROM was) AS old_state, state AS new_state
	)` + countMoves("true")
