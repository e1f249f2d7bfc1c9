package archive

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// queueReplayOf fills in the flow's replay, if it has one. It is one statement,
// so the deaths include all from before the DLQs were found drained.
func queueReplayOf(b *pgx.Batch, flow *triage.Flow) {
	var r triage.Replay
	b.Queue(`
		WITH dead AS MATERIALIZED (
			SELECT (SELECT ordinal FROM coroner.send WHERE letter_id = d.letter_id AND nonce = d.nonce)
			FROM (SELECT * FROM coroner.replay_death WHERE flow_id = $1 ORDER BY position DESC LIMIT $2) d)
		SELECT r.id, r.state, r.rate / greatest((SELECT count(*) FROM coroner.flow WHERE replay_id = r.id AND NOT done AND pending > 0), 1),
		       r.max_depth, r.settle IS NOT NULL, coalesce(r.settle, '0'), r.edited_header IS NOT NULL,
		       f.step_from, f.step, f.ignored, f.run, r.run, f.confirmed, f.pending,
		       (SELECT count(*) FROM dead WHERE ordinal > greatest(f.ignored, (SELECT max(ordinal) FROM dead) - $2)),
		       (SELECT coalesce(max(ordinal), 0) FROM dead), coalesce(dlqs.unwatched, ''), coalesce(dlqs.stopped, false), coalesce(dlqs.drained, false)
		FROM coroner.flow f JOIN coroner.replay r ON r.id = f.replay_id,
		LATERAL (
			SELECT min(queue) FILTER (WHERE paused OR held IS NOT NULL
			           OR NOT EXISTS (SELECT FROM coroner.replica WHERE token = holder AND expires_at > now())) AS unwatched,
			       bool_or(paused OR held IS NOT NULL) AS stopped, bool_and((drained_to >= f.asked_at) IS TRUE) AS drained
			FROM coroner.dlq WHERE id = ANY (f.dlq_ids)) dlqs
		WHERE f.id = $1`, flow.ID, triage.RecentSends,
	).Query(forEachRow(func() { flow.Replay = &r },
		&r.ID, &r.State, &r.Rate, &r.MaxDepth, &r.HasCanary, &r.Settle, &r.IsEdit, &r.From, &r.Step, &r.Ignored, &r.Run, &r.Resumes,
		&r.Sent, &r.Pending, &r.RecentDeaths, &r.LastDeath, &r.Unwatched, &r.IsStopped, &r.CaughtUp))
}

func queueCanary(b *pgx.Batch, flowID int64, c triage.Canary) {
	b.Queue(`UPDATE coroner.flow SET step_from = $2, step = $3, ignored = $4, run = $5 WHERE id = $1`, flowID, c.From, c.Step, c.Ignored, c.Run)
}

// AskDLQs asks the drainers of a flow's DLQs to report once all that those hold now is committed.
func (s *Store) AskDLQs(ctx context.Context, lease triage.Lease, flowID int64) error {
	err := s.underLease(ctx, lease, func(b *pgx.Batch) {
		b.Queue(`
			WITH asking AS (UPDATE coroner.flow SET asked_at = now() WHERE id = $1 RETURNING dlq_ids)
			UPDATE coroner.dlq SET asked_at = greatest(asked_at, now()) WHERE id = ANY ((SELECT dlq_ids FROM asking)::int[])`, flowID)
	})
	if err != nil {
		return fmt.Errorf("ask about the DLQs: %w", err)
	}
	return nil
}

// RaiseAlarm pauses a flow's replay, if it is running.
func (s *Store) RaiseAlarm(ctx context.Context, lease triage.Lease, flow triage.Flow, why string) error {
	err := s.underLease(ctx, lease, func(b *pgx.Batch) {
		queueAudited(b, new(bool), triage.Act{Who: "coroner", Note: why}, "replays pause", fmt.Sprint("replay ", flow.Replay.ID),
			`UPDATE coroner.replay SET state = 'paused', alarm = $4 WHERE id = $5 AND state = 'running'`, flow.Replay.ID)
		b.Queue(raisePulse)
	})
	if err != nil {
		return fmt.Errorf("pause the replay: %w", err)
	}
	return nil
}

// FinishFlow records that a replay's flow is done, and with the last of them that the replay is.
func (s *Store) FinishFlow(ctx context.Context, lease triage.Lease, flow triage.Flow) error {
	err := s.underLease(ctx, lease, func(b *pgx.Batch) {
		b.Queue(`SELECT FROM coroner.replay WHERE id = $1 FOR UPDATE`, flow.Replay.ID) // so that the last two see each other
		b.Queue(`UPDATE coroner.flow SET done = true, problem = NULL WHERE id = $1`, flow.ID)
		b.Queue(finishReplay, flow.Replay.ID)
	})
	if err != nil {
		return fmt.Errorf("finish the replay: %w", err)
	}
	return nil
}

// EditedMessage is Messages for the one letter of a replay that sends an edited copy.
func (s *Store) EditedMessage(ctx context.Context, lease triage.Lease, replayID, letterID int64) (map[int64]Message, error) {
	messages := map[int64]Message{}
	var key, header, body []byte
	err := s.readUnderLease(ctx, lease, func(b *pgx.Batch) {
		b.Queue(`SELECT edited_key, edited_header, edited_body FROM coroner.replay WHERE id = $1`, replayID).Query(forEachRow(func() {
			messages[letterID] = Message{Message: triage.Message{RoutingKey: string(key), Header: string(header), Body: body}}
		}, &key, &header, &body))
	})
	if err != nil {
		return nil, fmt.Errorf("read the edited message: %w", err)
	}
	return messages, nil
}
