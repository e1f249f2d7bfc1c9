package archive

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// IDs returns those of the selected letters, in no order.
func (s *Store) IDs(ctx context.Context, selector *triage.Selector) (ids []int64, err error) {
	q := &query{Selector: selector}
	sql := `SELECT id FROM coroner.letter l WHERE ` + q.where()
	var id int64
	if err := s.search(ctx, sql, q.args, forEachRow(func() { ids = append(ids, id) }, &id)); err != nil {
		return nil, fmt.Errorf("select letters: %w", err)
	}
	return ids, nil
}

// Unawaited sorts ids, and leaves out the letters that a webhook in use or a re-publish has yet to take.
func (s *Store) Unawaited(ctx context.Context, ids []int64) ([]int64, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	slices.Sort(ids)
	awaited := make([]bool, len(ids))
	var id int64
	err := s.search(ctx, `
		SELECT letter_id FROM coroner.delivery WHERE letter_id BETWEEN $1 AND $2 AND lane_id = ANY (ARRAY(`+webhooksInUse+`))
		UNION ALL
		SELECT letter_id FROM coroner.send WHERE finished_at IS NULL AND position IS NOT NULL`, []any{ids[0], ids[len(ids)-1]},
		forEachRow(func() {
			if at, found := slices.BinarySearch(ids, id); found {
				awaited[at] = true
			}
		}, &id))
	if err != nil {
		return nil, fmt.Errorf("look for pending work: %w", err)
	}
	free := ids[:0]
	for at, id := range ids {
		if !awaited[at] {
			free = append(free, id)
		}
	}
	return free, nil
}

// webhooksInUse allows a day for a replica to be down. While all are, any webhook may come back.
const webhooksInUse = `
	SELECT lane_id FROM coroner.webhook
	WHERE used_at > now() - interval '1 day' OR lane_id IN (SELECT unnest(webhooks) FROM coroner.replica)
	   OR NOT EXISTS (SELECT FROM coroner.replica WHERE expires_at > now())`

// DropDeliveries cancels what each_letter webhooks have yet to get of letters, and ends the turn of a
// replica that may have read them ahead. It reads all that is pending, so give it many at once.
func (s *Store) DropDeliveries(ctx context.Context, ids []int64) error {
	err := s.durablyDespiteDeadlock(ctx, func(b *pgx.Batch) {
		b.Queue(`
			WITH dropped AS (DELETE FROM coroner.delivery WHERE (letter_id IN (SELECT unnest($1::bigint[]))) IS TRUE RETURNING lane_id)
			UPDATE coroner.lane SET holder = NULL, epoch = epoch + 1 WHERE id = ANY (ARRAY(SELECT DISTINCT lane_id FROM dropped))`, ids)
	})
	if err != nil {
		return fmt.Errorf("cancel deliveries: %w", err)
	}
	return nil
}

// Removal deletes letters, or their payloads alone.
type Removal struct {
	States       []triage.State // a letter that is in another by then stays
	OnlyPayloads bool
	Entry        Entry // that counts them, if any
}

// sendMemory is how long a send outlives its letter, so that a second death still counts as one.
const sendMemory = `interval '7 days'`

const removable = `id = ANY ($1) AND (state = ANY ($2::text[])
	AND id NOT IN (SELECT letter_id FROM coroner.send WHERE letter_id = ANY ($1) AND outcome IS NULL)) IS TRUE`

// dropPayloads follows a WITH of letters as gone. It takes their edited copies too.
const dropPayloads = `
	gone_ids (ids) AS (SELECT ARRAY(SELECT id FROM gone)),
	payloads AS (DELETE FROM coroner.payload WHERE letter_id = ANY ((SELECT ids FROM gone_ids)::bigint[])),
	edits AS (
		UPDATE coroner.replay SET edited_key = NULL, edited_header = NULL, edited_body = NULL
		WHERE edited_header IS NOT NULL AND id = ANY (ARRAY(
			SELECT replay_id FROM coroner.flow WHERE id = ANY (ARRAY(
				SELECT DISTINCT flow_id FROM coroner.send WHERE letter_id = ANY ((SELECT ids FROM gone_ids)::bigint[]) AND position = 1)))))`

const deleteLetters = `
	WITH gone AS (DELETE FROM coroner.letter WHERE ` + removable + ` RETURNING id, group_id, dlq_id, route, state), ` + dropPayloads + `,
	old_sends AS (
		DELETE FROM coroner.send WHERE letter_id = ANY ((SELECT ids FROM gone_ids)::bigint[]) AND (finished_at < now() - ` + sendMemory + `) IS TRUE),
	recent_sends AS (
		UPDATE coroner.send SET attempt = (SELECT attempt FROM coroner.letter WHERE id = letter_id)
		WHERE letter_id = ANY ((SELECT ids FROM gone_ids)::bigint[]) AND (finished_at >= now() - ` + sendMemory + `) IS TRUE),
	deltas AS (
		INSERT INTO coroner.count_delta (group_id, dlq_id, route, open, deleted)
		SELECT group_id, dlq_id, coalesce(route, ''), -count(*) FILTER (WHERE state = 'open'), count(*) FROM gone GROUP BY 1, 2, 3)`

const deletePayloads = `
	WITH gone AS (UPDATE coroner.letter SET erased_at = now() WHERE ` + removable + ` AND erased_at IS NULL RETURNING id), ` + dropPayloads

// Remove commits a removal of some letters, and returns how many it took. Their counts stay.
func (s *Store) Remove(ctx context.Context, ids []int64, r Removal) (removed int, err error) {
	statement := deleteLetters
	if r.OnlyPayloads {
		statement = deletePayloads
	}
	err = s.durablyDespiteDeadlock(ctx, func(b *pgx.Batch) {
		b.Queue(statement+`, logged AS (UPDATE coroner.audit SET letters = letters + (SELECT count(*) FROM gone) WHERE id = $3)
			SELECT count(*) FROM gone`, ids, r.States, int64(r.Entry)).Query(forEachRow(func() {}, &removed))
	})
	if err != nil {
		return 0, fmt.Errorf("delete letters: %w", err)
	}
	return removed, nil
}
