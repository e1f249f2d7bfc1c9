package archive

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// raisePulse makes every webhook look again.
const raisePulse = `UPDATE coroner.pulse SET version = version + 1`

// RegisterWebhooks records webhooks, given the format of each one's lane. Those
// that were resting after a failure are tried at once, as their settings may have been mended.
func (s *Store) RegisterWebhooks(ctx context.Context, formats map[triage.Lane]string) error {
	lanes := laneSet{}
	var ids []int64
	var names []string
	var feeds []bool
	for lane, format := range formats {
		ids, names, feeds = append(ids, lanes.id(lane)), append(names, format), append(feeds, lane.Kind == triage.FeedLane)
	}
	if len(ids) == 0 {
		return nil
	}
	err := s.durably(ctx, func(b *pgx.Batch) {
		b.Queue(raisePulse) // first, so that replicas take turns
		lanes.queueInsert(b)
		b.Queue(`UPDATE coroner.lane SET rest_until = least(rest_until, now() + interval '1 second'), faults = 0 WHERE id = ANY ($1) AND faults > 0`, ids)
		b.Queue(`
			INSERT INTO coroner.webhook AS w (lane_id, format, each_letter, seen)
			SELECT *, (SELECT version - 1 FROM coroner.pulse) FROM unnest($1::bigint[], $2::text[], $3::boolean[])
			ON CONFLICT (lane_id) DO UPDATE SET format = excluded.format`, ids, names, feeds)
	})
	if err != nil {
		return fmt.Errorf("register webhooks: %w", err)
	}
	return nil
}

// Tally counts posts since it was last stored.
type Tally struct {
	Delivered, Refused int
	Refusal            string // the last
}

func (t Tally) queue(b *pgx.Batch, lease triage.Lease) {
	if t.Delivered > 0 {
		b.Queue(`UPDATE coroner.webhook SET delivered = delivered + $2, delivered_at = now() WHERE lane_id = $1`, lease.ID(), t.Delivered)
	}
	if t.Refused > 0 {
		b.Queue(`UPDATE coroner.webhook SET refused = refused + $2, refused_at = now(), refusal = $3 WHERE lane_id = $1`,
			lease.ID(), t.Refused, t.Refusal)
	}
}

// Webhook is a row of the view coroner.webhooks, which documents each field.
type Webhook struct {
	Name        string     `json:"name"`
	Format      string     `json:"format"`
	EachLetter  bool       `json:"each_letter"`
	Status      string     `json:"status"`
	Pending     int64      `json:"pending"`
	SetAside    int64      `json:"set_aside"`
	Delivered   int64      `json:"delivered"`
	DeliveredAt *time.Time `json:"delivered_at"`
	Refused     int64      `json:"refused"`
	RefusedAt   *time.Time `json:"refused_at"`
	Refusal     *string    `json:"refusal"`
	Problem     *string    `json:"problem"`
}

// Trouble says what is wrong with the webhook, or "".
func (h Webhook) Trouble() string {
	refusal := *cmp.Or(h.Refusal, new(""))
	switch {
	case h.SetAside > 0:
		return triage.Plural(h.SetAside, "letter") + " set aside: " + refusal
	case h.Status == "refused":
		return refusal
	}
	return *cmp.Or(h.Problem, new(""))
}

// Webhooks returns every webhook that has been registered, by name.
func (s *Store) Webhooks(ctx context.Context) (webhooks []Webhook, err error) {
	err = s.search(ctx, `
		SELECT name, format, each_letter, status, pending, set_aside, delivered, delivered_at, refused, refused_at, refusal, problem
		FROM coroner.webhooks ORDER BY name, each_letter`, nil, collect(&webhooks))
	if err != nil {
		return nil, fmt.Errorf("read webhooks: %w", err)
	}
	return webhooks, nil
}

// RetryWebhook makes due at once all that a webhook has refused or failed to take. It returns how many letters that is.
func (s *Store) RetryWebhook(ctx context.Context, name string, act triage.Act) (letters int64, err error) {
	alerts, feed := triage.Lane{Kind: triage.AlertLane, Name: name}.ID(), triage.Lane{Kind: triage.FeedLane, Name: name}.ID()
	err = s.durably(ctx, func(b *pgx.Batch) {
		b.Queue(raisePulse)
		queueAudit(b, act, "webhooks retry", name)
		// A new epoch ends the turn of a replica that has the watches in memory.
		b.Queue(`UPDATE coroner.lane SET rest_until = NULL, faults = 0 WHERE id = $1`, feed)
		b.Queue(`UPDATE coroner.lane SET rest_until = NULL, faults = 0, holder = NULL, epoch = epoch + 1 WHERE id = $1`, alerts)
		b.Queue(`UPDATE coroner.watch SET state = state - 'refused_at' WHERE lane_id = $1 AND state ? 'refused_at'`, alerts)
		b.Queue(`
			WITH retried AS (UPDATE coroner.delivery SET due_at = now() WHERE lane_id = $1 AND (due_at IS NULL OR due_at > now()) RETURNING 1)
			SELECT count(*) FROM retried`, feed).QueryRow(func(row pgx.Row) error { return row.Scan(&letters) })
	})
	if err != nil {
		return 0, fmt.Errorf("retry webhook: %w", err)
	}
	return letters, nil
}
