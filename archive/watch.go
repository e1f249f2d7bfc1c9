package archive

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
	"coroner/triage/alert"
)

// Look says which subjects to read besides those that have changed.
type Look int

// The looks.
const (
	OnlyChanged Look = iota
	AlsoActive       // those with an active watch
	Everything
)

// groupColumns is what groupTargets takes, from the groups as g.
const groupColumns = `g.id, g.source, coalesce(g.owner, ''), coalesce(g.origin_queue, ''), g.reason,
	coalesce(g.message_type, ''), coalesce(g.error, ''), g.fingerprint = g.family`

func groupTargets(g *triage.Group, more ...any) []any {
	return append([]any{&g.ID, &g.Source, &g.Owner, &g.Origin, &g.Reason, &g.MessageType, &g.Error, &g.Overflow}, more...)
}

// Changes returns what a webhook has not seen, and what it needs to judge that.
func (s *Store) Changes(ctx context.Context, lease triage.Lease, look Look, routes []*triage.Route) (c alert.Changes, err error) {
	err = s.readUnderLease(ctx, lease, func(b *pgx.Batch) {
		// The version is read first, so that a change is never taken for seen.
		b.Queue(`SELECT now(), version FROM coroner.pulse`).QueryRow(func(row pgx.Row) error { return row.Scan(&c.Now, &c.Version) })
		queueGroupSubjects(b, lease, look, &c)
		queueTroubles(b, lease, &c)
		queueSilences(b, false, &c.Silences)
		queueTaken(b, lease, routes, &c)
	})
	if err != nil {
		return c, fmt.Errorf("read what has changed: %w", err)
	}
	return c, nil
}

func queueGroupSubjects(b *pgx.Batch, lease triage.Lease, look Look, c *alert.Changes) {
	var g triage.Group
	var stream triage.Stream
	var changed bool
	var watch *alert.Watch
	b.Queue(`
		WITH hook AS (SELECT seen FROM coroner.webhook WHERE lane_id = $1), wanted AS (
			SELECT group_id FROM coroner.stream_total WHERE version > CASE WHEN $3 THEN 0 ELSE (SELECT seen FROM hook) END
			UNION
			SELECT subject FROM coroner.watch WHERE $2 AND lane_id = $1 AND active)
		SELECT `+groupColumns+`, (SELECT state FROM coroner.watch WHERE lane_id = $1 AND subject = g.id),
		       t.version > (SELECT seen FROM hook), (SELECT queue FROM coroner.dlq WHERE id = t.dlq_id), t.route,
		       t.letters - t.imported, t.open, t.scheduled, t.opened, t.looping, t.gave_up, coalesce(t.last_seen, now())
		FROM coroner.stream_total t JOIN coroner.letter_group g ON g.id = t.group_id
		WHERE t.group_id = ANY (ARRAY(SELECT group_id FROM wanted))
		ORDER BY g.id`, lease.ID(), look >= AlsoActive, look == Everything,
	).Query(forEachRow(func() {
		if n := len(c.Subjects); n == 0 || c.Subjects[n-1].Key != g.ID {
			c.Subjects = append(c.Subjects, newSubject(g.ID, g, watch))
		}
		subject := c.Subjects[len(c.Subjects)-1]
		subject.Streams, subject.Changed = append(subject.Streams, stream), subject.Changed || changed
	}, groupTargets(&g, &watch, &changed, &stream.DLQ, &stream.Route,
		&stream.Letters, &stream.Open, &stream.Scheduled, &stream.Opened, &stream.Looping, &stream.GaveUp, &stream.LastSeen)...))
}

func newSubject(key int64, g triage.Group, watch *alert.Watch) *alert.Subject {
	subject := &alert.Subject{Key: key, Group: g}
	if watch != nil {
		subject.Watch = *watch
	}
	return subject
}

// replayKeys is how far below those of DLQs the keys of replays lie. The store has the one that a replay 0 would.
const replayKeys = 1 << 32

func queueTroubles(b *pgx.Batch, lease triage.Lease, c *alert.Changes) {
	var key int64
	var g triage.Group
	var trouble alert.Trouble
	var watch *alert.Watch
	b.Queue(`
		SELECT -q.id::bigint, 0::bigint, q.source, q.queue, q.held IS NOT NULL AND NOT paused,
		       CASE WHEN `+inTrouble+` THEN coalesce(held, problem) WHEN paused THEN 'an operator has paused it' ELSE '' END, w.state
		FROM coroner.dlq q
		LEFT JOIN coroner.watch w ON w.lane_id = $1 AND w.subject < 0 AND w.subject = -q.id
		WHERE w.active OR `+inTrouble+`
		UNION ALL
		SELECT -r.id - $2::bigint, r.id, '', '', false, coalesce(alarm, ''),
		       (SELECT state FROM coroner.watch WHERE lane_id = $1 AND subject = -r.id - $2)
		FROM coroner.replay r
		WHERE id = ANY (ARRAY(
			SELECT id FROM coroner.replay WHERE alarm IS NOT NULL
			UNION SELECT -subject - $2 FROM coroner.watch WHERE lane_id = $1 AND subject < -$2 AND active))
		UNION ALL
		SELECT -$2::bigint, 0, '', '', false, coalesce('it takes ' || pg_size_pretty(over_budget) || ', and size_budget is ' || pg_size_pretty(budget), ''), w.state
		FROM coroner.pulse LEFT JOIN coroner.watch w ON w.lane_id = $1 AND w.subject = -$2
		WHERE w.active OR over_budget IS NOT NULL`, lease.ID(), int64(replayKeys),
	).Query(forEachRow(func() {
		subject := newSubject(key, g, watch)
		trouble.Store = key == -replayKeys
		subject.Trouble, subject.Changed = new(trouble), true
		c.Subjects = append(c.Subjects, subject)
	}, &key, &trouble.Replay, &g.Source, &trouble.DLQ, &trouble.Held, &trouble.Problem, &watch))
}

func queueTaken(b *pgx.Batch, lease triage.Lease, routes []*triage.Route, c *alert.Changes) {
	var names []string
	var spans []time.Duration
	for _, route := range routes {
		if route.Threshold != nil {
			names, spans = append(names, route.Name), append(spans, route.Threshold.Within)
		}
	}
	if len(names) == 0 {
		return
	}
	c.Taken = map[string]int64{}
	var name string
	var letters int64
	b.Queue(`
		SELECT name, coalesce((
			SELECT max(letters)::bigint FROM (
				SELECT at, sum(letters) OVER (ORDER BY at RANGE span PRECEDING) AS letters
				FROM coroner.route_tally WHERE route = name AND at > unseen_from - span) runs
			WHERE at > unseen_from), 0)
		FROM (SELECT name, greatest(span, '10 seconds') AS span FROM unnest($1::text[], $2::interval[]) AS given (name, span)) wanted,
		     (SELECT seen_at - interval '20 seconds' AS unseen_from FROM coroner.webhook WHERE lane_id = $3) hook`, names, spans, lease.ID(),
	).Query(forEachRow(func() { c.Taken[name] = letters }, &name, &letters))
}

// Progress is how far a webhook has got with its alerts.
type Progress struct {
	Watches []*alert.Subject // those that have changed
	Seen    int64
	SeenAt  time.Time
	DueAt   time.Time // zero if nothing will be due
	Pending int
	Tally
}

// SaveWatches commits a webhook's progress. The error is triage.ErrLeaseLost if another replica has taken the lane.
func (s *Store) SaveWatches(ctx context.Context, lease triage.Lease, p Progress) error {
	var keys []int64
	var active []bool
	var states []string
	for _, subject := range p.Watches {
		state, err := json.Marshal(subject.Watch)
		if err != nil {
			return fmt.Errorf("encode a watch: %w", err)
		}
		keys, active, states = append(keys, subject.Key), append(active, subject.Watch.IsActive()), append(states, string(state))
	}
	var dueAt *time.Time
	if !p.DueAt.IsZero() {
		dueAt = &p.DueAt
	}
	err := s.underLease(ctx, lease, func(b *pgx.Batch) {
		b.Queue(`
			INSERT INTO coroner.watch (lane_id, subject, active, state)
			SELECT $1, subject, active, state::jsonb FROM unnest($2::bigint[], $3::boolean[], $4::text[]) AS changed (subject, active, state)
			ON CONFLICT (lane_id, subject) DO UPDATE SET active = excluded.active, state = excluded.state`, lease.ID(), keys, active, states)
		b.Queue(`UPDATE coroner.webhook SET seen = $2, seen_at = $5, due_at = $3, pending = $4 WHERE lane_id = $1`, lease.ID(), p.Seen, dueAt, p.Pending, p.SeenAt)
		p.queue(b, lease)
	})
	if err != nil {
		return fmt.Errorf("record alerts: %w", err)
	}
	return nil
}
