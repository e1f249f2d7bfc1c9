package archive

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

const copyDeliveries = `COPY coroner.delivery (lane_id, letter_id, due_at) FROM STDIN (FORMAT binary)`

func (c *change) encodeDeliveries(w *copyWriter, r *row) {
	for _, webhook := range r.Feeds() {
		w.fields(3)
		w.bigint(c.lanes.id(triage.Lane{Kind: triage.FeedLane, Name: webhook}))
		w.bigint(r.id)
		w.timeOrNull(c.now)
	}
}

// Delivery is a letter that is due at an each_letter webhook.
type Delivery struct {
	DueAt time.Time
	Tries int
	Letter
}

// DueDeliveries returns up to limit deliveries, and about maxBytes of bodies, in
// order, starting after the given one or with the first. It leaves out those of the letters in except.
func (s *Store) DueDeliveries(ctx context.Context, lease triage.Lease, after *Delivery, except []int64, limit, maxBytes int, withContent bool) ([]*Delivery, error) {
	var deliveries []*Delivery
	var d Delivery
	if after == nil {
		after = &Delivery{}
	}
	targets := append([]any{&d.DueAt, &d.Tries}, d.targets()...)
	columns, joins := letterColumns, letterJoins
	if !withContent {
		maxBytes = math.MaxInt
	} else {
		d.Content = new(Content)
		columns, joins, targets = columns+", "+contentColumns, joins+contentJoin, append(targets, d.Content.targets()...)
	}
	err := s.readUnderLease(ctx, lease, func(b *pgx.Batch) {
		b.Queue(`
			WITH due AS (
				SELECT letter_id, due_at, tries FROM coroner.delivery
				WHERE lane_id = $1 AND due_at <= now() AND (due_at, letter_id) > ($2, $3) AND letter_id NOT IN (SELECT unnest($4::bigint[]))
				ORDER BY due_at, letter_id LIMIT $5
			), sized AS (
				SELECT *, sum(l.body_size) OVER (ORDER BY due_at, letter_id) - l.body_size AS bytes_before
				FROM due, LATERAL (SELECT * FROM coroner.letter WHERE id = letter_id LIMIT 1) l)
			SELECT due_at, tries, `+columns+` FROM sized l`+joins+`WHERE bytes_before < $6
			ORDER BY due_at, l.id`, lease.ID(), after.DueAt, after.ID, except, limit, maxBytes,
		).Query(forEachRow(func() {
			delivery := d
			if withContent {
				delivery.Content = d.complete()
			}
			deliveries = append(deliveries, &delivery)
		}, targets...))
	})
	if err != nil {
		return nil, fmt.Errorf("read what is due: %w", err)
	}
	return deliveries, nil
}

// Undelivered is a delivery that failed. It is due again after Retry, or with none it is set aside.
type Undelivered struct {
	*Delivery
	Error string
	Retry time.Duration
}

// RecordDeliveries commits what became of deliveries. The error is triage.ErrLeaseLost if another replica has taken the lane.
func (s *Store) RecordDeliveries(ctx context.Context, lease triage.Lease, delivered []*Delivery, failed []Undelivered, tally Tally) error {
	var times []time.Time
	var ids []int64
	for _, d := range delivered {
		times, ids = append(times, d.DueAt), append(ids, d.ID)
	}
	err := s.underLease(ctx, lease, func(b *pgx.Batch) {
		b.Queue(`
			DELETE FROM coroner.delivery WHERE ctid = ANY (ARRAY(
				SELECT (SELECT ctid FROM coroner.delivery WHERE lane_id = $1 AND due_at = done.due_at AND letter_id = done.letter_id)
				FROM unnest($2::timestamptz[], $3::bigint[]) AS done (due_at, letter_id)))`, lease.ID(), times, ids)
		for _, d := range failed {
			b.Queue(`
				UPDATE coroner.delivery SET due_at = now() + nullif($4::interval, '0'), tries = tries + 1, error = $5
				WHERE lane_id = $1 AND due_at = $2 AND letter_id = $3`, lease.ID(), d.DueAt, d.ID, d.Retry, d.Error)
		}
		tally.queue(b, lease)
	})
	if err != nil {
		return fmt.Errorf("record deliveries: %w", err)
	}
	return nil
}
