package archive

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"coroner/triage"
)

// NewReplay is a replay to be started.
type NewReplay struct {
	triage.Act
	Selector string
	triage.Pace
	Settle  *time.Duration  // nil without a canary
	Edited  *triage.Message // what is sent in place of its one letter
	Targets []ReplayTarget
	Request Request
}

// Request identifies a request to start a replay, so that sending it again starts no second one.
type Request struct {
	Key    string // chosen by the operator; empty for none
	Digest string // of all that was asked
}

// ErrRepeated means that the operator has started a replay with that key.
var ErrRepeated = errors.New("the request has been made before")

// ErrOvertaken means that a letter which was edited can no longer be sent.
var ErrOvertaken = errors.New("the letter has been closed, erased or replayed meanwhile")

// Requested returns the replay that an operator started with a key and the digest of that request, or zero.
func (s *Store) Requested(ctx context.Context, who, key string) (id int64, digest string, err error) {
	err = s.read(ctx, func(b *pgx.Batch) {
		b.Queue(`SELECT id, request_digest FROM coroner.replay WHERE created_by = $1 AND request_key = $2`, who, key).
			Query(forEachRow(func() {}, &id, &digest))
	})
	if err != nil {
		return 0, "", fmt.Errorf("look for an earlier request: %w", err)
	}
	return id, digest, nil
}

// ReplayTarget is the letters of a replay that go to one queue, oldest first.
type ReplayTarget struct {
	Lane    triage.Lane
	DLQIDs  []int32
	Letters []int64
}

// isReplaying is true of a flow as f whose letters no other replay may take.
const isReplaying = `f.replay_id IS NOT NULL AND NOT f.done AND (SELECT state FROM coroner.replay WHERE id = f.replay_id) <> 'cancelled'`

// Replaying returns the letters that replays have yet to send, with the id of each one's replay.
func (s *Store) Replaying(ctx context.Context) (map[int64]int64, error) {
	replays := map[int64]int64{}
	var letter, replay int64
	err := s.read(ctx, func(b *pgx.Batch) {
		b.Queue(`
			SELECT s.letter_id, f.replay_id
			FROM coroner.flow f, LATERAL (SELECT letter_id FROM coroner.send WHERE flow_id = f.id AND finished_at IS NULL OFFSET 0) s
			WHERE ` + isReplaying).Query(forEachRow(func() { replays[letter] = replay }, &letter, &replay))
	})
	if err != nil {
		return nil, fmt.Errorf("read running replays: %w", err)
	}
	return replays, nil
}

// replayLock is "cororepl" in ASCII.
const replayLock = 0x636f726f7265706c

// StartReplay commits a replay with all its sends, but for letters that are no
// longer open or that another replay has taken. It returns the replay's id.
func (s *Store) StartReplay(ctx context.Context, r *NewReplay) (id int64, err error) {
	if err := s.pool.QueryRow(ctx, `SELECT nextval('coroner.replay_id_seq')`).Scan(&id); err != nil {
		return 0, fmt.Errorf("start the replay: %w", err)
	}
	letters, action := 0, "replay"
	for _, target := range r.Targets {
		letters += len(target.Letters)
	}
	var key, header, body []byte
	if r.Edited != nil {
		action, key, header, body = "edit", []byte(r.Edited.RoutingKey), []byte(r.Edited.Header), append([]byte{}, r.Edited.Body...)
	}
	err = s.durably(ctx, func(b *pgx.Batch) {
		b.Queue(`SELECT pg_advisory_xact_lock($1)`, int64(replayLock))
		b.Queue(`
			INSERT INTO coroner.replay (id, created_by, selector, note, rate, max_depth, settle, letters, edited_key, edited_header, edited_body,
				owners, request_key, request_digest)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, nullif($13, ''), nullif($14, ''))`,
			id, triage.CleanText(r.Who), triage.CleanText(r.Selector), triage.CleanText(r.Note), r.Rate, r.MaxDepth, r.Settle, letters, key, header, body,
			r.Owners, r.Request.Key, r.Request.Digest)
		lanes := laneSet{}
		for _, target := range r.Targets {
			queueTarget(b, id, lanes.id(target.Lane), target, len(header), len(body))
		}
		lanes.queueInsert(b)
		if r.Edited != nil {
			// An erasure reaches the copy through its send. A NULL in a NOT NULL column aborts the transaction.
			b.Queue(`
				UPDATE coroner.replay SET letters = (
					SELECT 1 FROM coroner.letter
					WHERE id = $2 AND erased_at IS NULL AND (SELECT sum(pending) FROM coroner.flow WHERE replay_id = $1) > 0 FOR SHARE)
				WHERE id = $1`, id, r.Targets[0].Letters[0])
		}
		queueAuditOf(b, r.Act, action, fmt.Sprintf("replay %d: %s", id, r.Selector), &letters)
	})
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.ConstraintName == "replay_request" {
		err = ErrRepeated
	} else if nullColumn(err) == "letters" {
		err = ErrOvertaken
	}
	if err != nil {
		return 0, fmt.Errorf("start the replay: %w", err)
	}
	return id, nil
}

// queueTarget takes the sizes of an edited message, or zeros.
func queueTarget(b *pgx.Batch, replayID, laneID int64, target ReplayTarget, headerSize, bodySize int) {
	const chunk = 20_000
	flowID, position := triage.ReplayFlowID(target.Lane, replayID), 0
	b.Queue(`INSERT INTO coroner.flow (id, lane_id, replay_id, dlq_ids, step) VALUES ($1, $2, $3, $4, $5)`,
		flowID, laneID, replayID, target.DLQIDs, triage.NewCanary(0, 0).Step)
	for ids := range slices.Chunk(target.Letters, chunk) {
		b.Queue(`
			WITH rivals (ids) AS (SELECT ARRAY(SELECT id FROM coroner.flow f WHERE f.replay_id <> $6 AND `+isReplaying+`)),
			added AS (
				INSERT INTO coroner.send (letter_id, nonce, flow_id, due_at, first_died_at, header_size, body_size, position)
				SELECT id, (hashint8extended(id, $7) & 9223372036854775807) | 1, $1, least(received_at, now()), received_at,
				       CASE WHEN $4 > 0 THEN $4 ELSE header_size END, CASE WHEN $4 > 0 THEN $5 ELSE body_size END,
				       $3 + row_number() OVER (ORDER BY received_at, id)
				FROM coroner.letter l, rivals
				WHERE id = ANY ($2) AND (state = 'open') IS TRUE AND CASE WHEN ids = '{}' THEN true ELSE (
					SELECT true FROM coroner.send WHERE letter_id = l.id AND outcome IS NULL AND (flow_id = ANY (ids)) IS TRUE LIMIT 1) IS NULL END
				RETURNING 1)
			UPDATE coroner.flow SET pending = pending + (SELECT count(*) FROM added) WHERE id = $1`,
			flowID, ids, position, headerSize, bodySize, replayID, rand.Int64())
		position += len(ids)
	}
}

// Replay is a row of the view coroner.replays, which documents each field.
type Replay struct {
	ID         int64              `json:"id"`
	State      triage.ReplayState `json:"state"`
	CreatedAt  time.Time          `json:"created_at"`
	CreatedBy  string             `json:"created_by"`
	FinishedAt *time.Time         `json:"finished_at,omitzero"`
	Selector   string             `json:"selector"`
	Note       string             `json:"note,omitzero"`
	Targets    []string           `json:"targets"`
	Letters    int64              `json:"letters"`
	Sent       int64              `json:"sent"`
	DiedAgain  int64              `json:"died_again"`
	Failed     int64              `json:"failed"`
	Skipped    int64              `json:"skipped"`
	Pending    int64              `json:"pending"`
	Problem    string             `json:"problem,omitzero"`
}

const selectReplays = `
	SELECT id, state, created_at, created_by, finished_at, selector, note, targets,
	       letters, sent, died_again, failed, skipped, pending, coalesce(problem, '')
	FROM coroner.replays `

// Replays returns the one with that id, or with zero up to limit: those that are not over, and then the latest.
func (s *Store) Replays(ctx context.Context, id int64, limit int) (replays []Replay, err error) {
	err = s.read(ctx, func(b *pgx.Batch) {
		b.Queue(selectReplays+`
			WHERE id = ANY (ARRAY(SELECT id FROM coroner.replay WHERE $1 IN (0::bigint, id) ORDER BY finished_at IS NOT NULL, id DESC LIMIT nullif($2, 0)))
			ORDER BY finished_at IS NOT NULL, id DESC`, id, limit).Query(collect(&replays))
	})
	if err != nil {
		return nil, fmt.Errorf("read replays: %w", err)
	}
	return replays, nil
}

// ReplayFilter chooses among the replays whose letters are all in Scope.
type ReplayFilter struct {
	Scope      triage.Scope
	ID         int64 // zero is any
	Unfinished bool
}

// ReplayPage returns some replays, latest first.
func (s *Store) ReplayPage(ctx context.Context, filter ReplayFilter, page Page) (replays []Replay, err error) {
	q := &query{Selector: &triage.Selector{Scope: filter.Scope}}
	c := conditions{q.ofOwners()}
	if filter.ID != 0 {
		c = append(c, "id = "+q.param(filter.ID))
	}
	if filter.Unfinished {
		c = append(c, "finished_at IS NULL")
	}
	sql := selectReplays + `WHERE id = ANY (ARRAY(SELECT id FROM coroner.replay WHERE ` + c.String() + q.byID(page) + `)) ORDER BY id DESC`
	if err := s.search(ctx, sql, q.args, collect(&replays)); err != nil {
		return nil, fmt.Errorf("read replays: %w", err)
	}
	return replays, nil
}

// Leg is how a replay stands with one of its queues.
type Leg struct {
	Source, Queue            string
	Sent, DiedAgain, Pending int64
	Done                     bool
	Problem                  string
	HasCanary                bool
	triage.Canary
}

// Legs returns up to limit of a replay's, those that are not done first.
func (s *Store) Legs(ctx context.Context, replayID int64, limit int) (legs []Leg, err error) {
	err = s.read(ctx, func(b *pgx.Batch) {
		b.Queue(`
			SELECT n.source, n.name, confirmed, (SELECT count(*) FROM coroner.replay_death WHERE flow_id = f.id), pending, done,
			       CASE WHEN NOT done AND r.state = 'running' THEN coalesce(n.problem, f.problem, '') ELSE '' END, r.settle IS NOT NULL,
			       step_from, step, ignored, f.run
			FROM coroner.flow f JOIN coroner.lane n ON n.id = f.lane_id JOIN coroner.replay r ON r.id = f.replay_id
			WHERE f.replay_id = $1 ORDER BY done, n.name, n.source LIMIT $2`, replayID, limit).Query(collect(&legs))
	})
	if err != nil {
		return nil, fmt.Errorf("read the replay's queues: %w", err)
	}
	return legs, nil
}

// SetReplayState pauses, resumes or cancels a replay. It reports false if that is over, or in that state already.
func (s *Store) SetReplayState(ctx context.Context, id int64, state triage.ReplayState, act triage.Act) (changed bool, err error) {
	action := map[triage.ReplayState]string{triage.Paused: "pause", triage.Running: "resume", triage.Cancelled: "cancel"}[state]
	err = s.durably(ctx, func(b *pgx.Batch) {
		queueAudited(b, &changed, act, "replays "+action, fmt.Sprint("replay ", id), `
			UPDATE coroner.replay SET state = $6, alarm = NULL, run = run + ($6 = 'running')::int, finished_at = CASE WHEN $6 = 'cancelled' THEN now() END
			WHERE id = $5 AND finished_at IS NULL AND state <> $6`, id, state)
		b.Queue(finishReplay, id)
		b.Queue(raisePulse)
	})
	if err != nil {
		return false, fmt.Errorf("%s the replay: %w", action, err)
	}
	return changed, nil
}

const finishReplay = `
	UPDATE coroner.replay SET state = 'finished', finished_at = now()
	WHERE id = $1 AND state = 'running' AND NOT EXISTS (SELECT FROM coroner.flow WHERE replay_id = $1 AND NOT done)`
