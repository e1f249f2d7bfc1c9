package archive

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// laneSet collects the lanes that a transaction puts work in.
type laneSet map[triage.Lane]int64

func (set laneSet) id(lane triage.Lane) int64 {
	id, seen := set[lane]
	if !seen {
		id = lane.ID()
		set[lane] = id
	}
	return id
}

// queueInsert makes the lanes that are new. It does not wait for those that are being updated.
func (set laneSet) queueInsert(b *pgx.Batch) {
	if len(set) == 0 {
		return
	}
	var ids []int64
	var kinds, sources, vhosts, names []string
	for lane, id := range set {
		ids, kinds, sources = append(ids, id), append(kinds, string(lane.Kind)), append(sources, lane.Source)
		vhosts, names = append(vhosts, lane.Vhost), append(names, lane.Name)
	}
	b.Queue(`
		INSERT INTO coroner.lane (id, kind, source, vhost, name)
		SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::text[]) AS wanted (id, kind, source, vhost, name)
		WHERE (SELECT true FROM coroner.lane WHERE id = wanted.id) IS NULL
		ORDER BY id
		ON CONFLICT DO NOTHING`, ids, kinds, sources, vhosts, names)
}

// Lanes returns the lanes, or flows, that have unfinished work, the one taken
// longest ago first. It reads one index entry for each, however much work they have.
func (s *Store) Lanes(ctx context.Context, replica triage.Replica) ([]triage.LaneStatus, error) {
	var lanes []triage.LaneStatus
	var l triage.LaneStatus
	err := s.read(ctx, func(b *pgx.Batch) {
		b.Queue(`
			WITH RECURSIVE first_send AS (
				(SELECT flow_id, due_at, expires_at FROM coroner.send WHERE finished_at IS NULL ORDER BY flow_id, due_at LIMIT 1)
				UNION ALL
				SELECT later.* FROM first_send, LATERAL (
					SELECT flow_id, due_at, expires_at FROM coroner.send
					WHERE finished_at IS NULL AND flow_id > first_send.flow_id ORDER BY flow_id, due_at LIMIT 1) later
			), work (lane_id, flow_id, due_at, expires_at) AS (
				SELECT f.lane_id, s.* FROM first_send s JOIN coroner.flow f ON f.id = s.flow_id WHERE f.replay_id IS NULL
				UNION ALL
				SELECT f.lane_id, f.id, now(), CASE WHEN r.state = 'cancelled' THEN now() END
				FROM coroner.flow f JOIN coroner.replay r ON r.id = f.replay_id
				WHERE f.replay_id IS NOT NULL AND NOT f.done AND r.state <> 'paused'
				UNION ALL
				SELECT lane_id, 0, CASE
					WHEN each_letter THEN (SELECT min(due_at) FROM coroner.delivery d WHERE d.lane_id = w.lane_id)
					WHEN seen < (SELECT version FROM coroner.pulse) THEN least(due_at, now())
					ELSE due_at END, NULL
				FROM coroner.webhook w
			)
			SELECT n.kind, n.source, n.vhost, n.name, flow_id, work.expires_at <= now() IS TRUE,
			       due_at - clock_timestamp(), coalesce(n.rest_until - clock_timestamp(), '0'),
			       EXISTS (SELECT FROM coroner.replica WHERE token = n.holder AND token <> $1 AND expires_at > now())
			FROM work JOIN coroner.lane n ON n.id = work.lane_id
			WHERE due_at IS NOT NULL
			ORDER BY n.taken_at NULLS FIRST`, replica.Token,
		).Query(forEachRow(func() { lanes = append(lanes, l) },
			&l.Kind, &l.Source, &l.Vhost, &l.Name, &l.Flow, &l.Expired, &l.DueIn, &l.RestFor, &l.Taken))
	})
	if err != nil {
		return nil, fmt.Errorf("look for work: %w", err)
	}
	return lanes, nil
}

// Take leases a lane under a new epoch. It reports false if the lane is resting
// or another replica's, or if this replica's own leases have expired.
func (s *Store) Take(ctx context.Context, replica triage.Replica, lane triage.Lane) (lease triage.Lease, taken bool, err error) {
	lease = triage.Lease{Lane: lane, Holder: replica.Token}
	err = s.durably(ctx, func(b *pgx.Batch) {
		// The epoch is compared as well: if this statement waits for a rival's,
		// only the row's own columns are read again.
		b.Queue(`
			WITH free AS (
				SELECT id, epoch FROM coroner.lane
				WHERE id = $1 AND EXISTS (SELECT FROM coroner.replica WHERE token = $2 AND expires_at > now())
				  AND NOT EXISTS (SELECT FROM coroner.replica WHERE token = holder AND token <> $2 AND expires_at > now()))
			UPDATE coroner.lane n SET holder = $2, epoch = n.epoch + 1, taken_at = now()
			FROM free
			WHERE n.id = free.id AND n.epoch = free.epoch AND (rest_until > now()) IS NOT TRUE
			RETURNING n.epoch, coalesce(problem, ''), faults`, lane.ID(), replica.Token,
		).Query(forEachRow(func() { taken = true }, &lease.Epoch, &lease.Problem, &lease.Faults))
	})
	if err != nil {
		return lease, false, fmt.Errorf("take a lease: %w", err)
	}
	return lease, taken, nil
}

// Release ends a lease, and leaves the lane to rest for that long. It
// does nothing once the lease is lost.
func (s *Store) Release(ctx context.Context, lease triage.Lease, rest time.Duration) error {
	_, err := s.pool.Exec(ctx, `
		UPDATE coroner.lane SET holder = NULL, problem = nullif($4, ''), rest_until = now() + $5::interval, faults = $6
		WHERE id = $1 AND epoch = $2 AND holder = $3`,
		lease.ID(), lease.Epoch, lease.Holder, triage.CleanText(lease.Problem), rest, lease.Faults)
	if err != nil {
		return fmt.Errorf("give up a lease: %w", err)
	}
	return nil
}

// readUnderLease is read, followed by a check that the lease is still good.
func (s *Store) readUnderLease(ctx context.Context, lease triage.Lease, queue func(*pgx.Batch)) error {
	held := false
	err := s.read(ctx, func(b *pgx.Batch) {
		queue(b)
		b.Queue(`
			SELECT FROM coroner.lane n JOIN coroner.replica r ON r.token = n.holder
			WHERE n.id = $1 AND n.epoch = $2 AND n.holder = $3 AND r.expires_at > clock_timestamp()`,
			lease.ID(), lease.Epoch, lease.Holder,
		).Query(forEachRow(func() { held = true }))
	})
	if err == nil && !held {
		return triage.ErrLeaseLost
	}
	return err
}

// underLease runs what queue adds in one transaction, unless the lane has been
// taken by another. It also records the lease's problem.
func (s *Store) underLease(ctx context.Context, lease triage.Lease, queue func(*pgx.Batch)) error {
	err := s.durably(ctx, func(b *pgx.Batch) {
		// A NULL in a NOT NULL column aborts the transaction.
		b.Queue(`
			UPDATE coroner.lane
			SET epoch = CASE WHEN epoch = $2 AND holder = $3 THEN epoch END, problem = nullif($4, '')
			WHERE id = $1`, lease.ID(), lease.Epoch, lease.Holder, triage.CleanText(lease.Problem))
		queue(b)
	})
	if nullColumn(err) == "epoch" {
		return triage.ErrLeaseLost
	}
	return err
}
