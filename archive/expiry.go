package archive

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"coroner/triage"
)

// RouteKeeps records what the routes in the settings ask for, and returns that with what others last did.
func (s *Store) RouteKeeps(ctx context.Context, current map[string]triage.Keep) (map[string]triage.Keep, error) {
	var routes []string
	var letters, payloads []time.Duration
	for route, keep := range current {
		routes, letters, payloads = append(routes, route), append(letters, keep.Letters), append(payloads, keep.Payloads)
	}
	keeps := map[string]triage.Keep{}
	var route string
	var keep triage.Keep
	err := s.durablyDespiteDeadlock(ctx, func(b *pgx.Batch) {
		b.Queue(`
			INSERT INTO coroner.route_keep
			SELECT * FROM unnest($1::text[], $2::interval[], $3::interval[]) EXCEPT SELECT * FROM coroner.route_keep
			ON CONFLICT (route) DO UPDATE SET letters = excluded.letters, payloads = excluded.payloads`, routes, letters, payloads)
		b.Queue(`SELECT * FROM coroner.route_keep`).Query(forEachRow(func() { keeps[route] = keep }, &route, &keep.Letters, &keep.Payloads))
	})
	if err != nil {
		return nil, fmt.Errorf("record how long routes keep letters: %w", err)
	}
	return keeps, nil
}

// Shelf is the letters of a group that took one route, or with "" none.
type Shelf struct {
	GroupID int64
	Route   string
	Age     time.Duration // of its first letter
}

// Shelves returns those that still have letters.
func (s *Store) Shelves(ctx context.Context) ([]Shelf, error) {
	rows, _ := s.pool.Query(ctx, `
		SELECT group_id, route, now() - min(first_seen) FROM coroner.stream_total
		WHERE letters > deleted AND first_seen IS NOT NULL GROUP BY 1, 2 ORDER BY 1, 2`)
	shelves, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Shelf])
	if err != nil {
		return nil, fmt.Errorf("read what is stored: %w", err)
	}
	return shelves, nil
}

// Sweep finds the letters in one state that are older than their shelves allow.
type Sweep struct {
	State      triage.State
	OnlyWhole  bool // it leaves out those that have no payload
	groups     []int64
	routes     []string
	ages       []time.Duration
	receivedAt time.Time // with id, where it goes on in the first shelf
	id         int64
}

// Add puts a shelf in the sweep, unless age is zero or none of its letters is that old.
func (w *Sweep) Add(shelf Shelf, age time.Duration) {
	if age > 0 && shelf.Age > age {
		w.groups, w.routes, w.ages = append(w.groups, shelf.GroupID), append(w.routes, shelf.Route), append(w.ages, age)
	}
}

// IsDone reports whether there is no more to find.
func (w *Sweep) IsDone() bool { return len(w.groups) == 0 }

// Expired returns the ids of the sweep's next letters, up to limit.
func (s *Store) Expired(ctx context.Context, w *Sweep, limit int) (ids []int64, err error) {
	var shelf int
	var id int64
	var receivedAt time.Time
	err = s.read(ctx, func(b *pgx.Batch) {
		b.Queue(`
			SELECT n, l.* FROM unnest($1::bigint[], $2::text[], $3::interval[]) WITH ORDINALITY AS shelf (group_id, route, age, n),
			LATERAL (
				SELECT received_at, id FROM coroner.letter
				WHERE group_id = shelf.group_id AND state = $4 AND received_at < now() - age
				  AND (received_at, id) > (CASE WHEN n = 1 THEN $5::timestamptz ELSE '-infinity' END, $6)
				  AND (coalesce(route, '') = shelf.route AND (erased_at IS NULL OR NOT $7)) IS TRUE
				ORDER BY received_at, id LIMIT $8) l
			LIMIT $8`, w.groups, w.routes, w.ages, w.State, w.receivedAt, w.id, w.OnlyWhole, limit,
		).Query(forEachRow(func() { ids = append(ids, id) }, &shelf, &receivedAt, &id))
	})
	if err != nil {
		return nil, fmt.Errorf("look for old letters: %w", err)
	}
	if w.receivedAt, w.id = receivedAt, id; len(ids) < limit {
		w.groups = nil
	} else {
		w.groups, w.routes, w.ages = w.groups[shelf-1:], w.routes[shelf-1:], w.ages[shelf-1:]
	}
	return ids, nil
}

// Tidy deletes the records that guard against handling a message twice, once it can no
// longer come back. It also notes which webhooks are in use. Call it about once an hour.
func (s *Store) Tidy(ctx context.Context) error {
	const most = 100_000
	_, err := s.pool.Exec(ctx, `UPDATE coroner.webhook SET used_at = now() WHERE lane_id IN (SELECT unnest(webhooks) FROM coroner.replica)`)
	for _, old := range []string{`send WHERE attempt IS NOT NULL AND finished_at < now() - ` + sendMemory, `cause WHERE at < now() - interval '30 days'`} {
		table, _, _ := strings.Cut(old, " ")
		for deleted := int64(most); err == nil && deleted == most; {
			var tag pgconn.CommandTag
			tag, err = s.pool.Exec(ctx, `DELETE FROM coroner.`+table+` WHERE ctid = ANY (ARRAY(SELECT ctid FROM coroner.`+old+` LIMIT $1))`, most)
			deleted = tag.RowsAffected()
		}
	}
	if err != nil {
		return fmt.Errorf("delete old records of sends: %w", err)
	}
	return nil
}
