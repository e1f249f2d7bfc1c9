package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"coroner/internal/pace"
)

const (
	// patience is how long what is still wrong may stay as it is before that is the verdict.
	// It outlasts a lease, the broker's notice of a dead connection, and the rest of a webhook.
	patience       = time.Minute
	settleInterval = time.Second
)

// settle repeats a judgement until it finds nothing, or has long stopped finding less.
func settle(ctx context.Context, judge func() (Findings, error)) (Findings, error) {
	fewest, improvedAt := -1, time.Now()
	for {
		started := time.Now()
		findings, err := judge()
		if err != nil {
			return nil, err
		}
		if n := findings.total(); fewest < 0 || n < fewest {
			fewest, improvedAt = n, time.Now()
		}
		if fewest == 0 || started.Sub(improvedAt) > patience {
			return findings, nil
		}
		// Judging a million letters is costly, and Coroner needs the time to catch up.
		if !pace.Sleep(max(settleInterval, time.Since(started)), ctx.Done()) {
			return nil, fmt.Errorf("%w, with these left:\n%s", ctx.Err(), findings)
		}
	}
}

// account returns the ledger's, with what the webhooks have been told.
func (s *stage) account() (account, error) {
	a := s.ledger.snapshot()
	var errs []error
	for _, p := range s.feed.Posts() {
		var payload struct {
			Data struct {
				ID        int64
				MessageID string `json:"message_id"`
			}
		}
		errs = append(errs, json.Unmarshal([]byte(p.Body), &payload))
		a.posted[payload.Data.ID] = post{payload.Data.MessageID, a.posted[payload.Data.ID].copies + 1}
	}
	for _, p := range s.alerts.Posts() {
		var payload struct {
			Data struct {
				Alerts []struct {
					GroupID int64 `json:"group_id"`
					Open    int64
				}
			}
		}
		errs = append(errs, json.Unmarshal([]byte(p.Body), &payload))
		for _, alert := range payload.Data.Alerts {
			a.alerted[alert.GroupID] = max(a.alerted[alert.GroupID], alert.Open)
		}
	}
	return a, errors.Join(errs...)
}

// check compares the account with one snapshot of the public views.
func (s *stage) check(ctx context.Context) (Tally, Findings, error) {
	a, err := s.account()
	if err != nil {
		return Tally{}, nil, err
	}
	c, groups := newChecker(a), map[int64]totals{}
	err = pgx.BeginTxFunc(ctx, s.site.SQL, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error {
		var l letter
		rows, _ := tx.Query(ctx, `
			SELECT id, coalesce(parent_id, 0), group_id, coalesce(message_id, ''), dlq, coalesce(origin_queue, ''), reason,
			       coalesce(route, ''), state, coalesce(last_error, ''), body
			FROM coroner.dead_letters`)
		targets := []any{&l.ID, &l.ParentID, &l.GroupID, &l.MessageID, &l.DLQ, &l.Origin, &l.Reason, &l.Route, &l.State, &l.LastError, &l.Body}
		if _, err := pgx.ForEachRow(rows, targets, func() error {
			c.see(l)
			return nil
		}); err != nil {
			return err
		}
		var id int64
		var t totals
		rows, _ = tx.Query(ctx, `
			SELECT id, letters, open, scheduled, (SELECT coalesce(sum(letters), 0) FROM coroner.deaths_per_minute WHERE group_id = g.id)
			FROM coroner.groups g`)
		_, err := pgx.ForEachRow(rows, []any{&id, &t.Letters, &t.Open, &t.Scheduled, &t.ByMinute}, func() error {
			groups[id] = t
			return nil
		})
		return err
	})
	if err != nil {
		return Tally{}, nil, fmt.Errorf("read the letters: %w", err)
	}
	tally, findings := c.finish(groups)
	return tally, findings, nil
}

// measure sets LongestPause and Unrecognised.
func (s *stage) measure(ctx context.Context, r *Result) error {
	return s.site.SQL.QueryRow(ctx, `
		SELECT (SELECT coalesce(max(pause), '0') FROM (
		            SELECT received_at - lag(received_at) OVER (PARTITION BY dlq ORDER BY received_at) AS pause
		            FROM (SELECT DISTINCT dlq, received_at FROM coroner.dead_letters) batches) pauses),
		       (SELECT count(*) FROM coroner.payload later
		        WHERE headers ? 'x-delivery-count' AND EXISTS (
		            SELECT FROM coroner.payload WHERE digest = later.digest AND letter_id < later.letter_id AND epoch <> later.epoch))`,
	).Scan(&r.LongestPause, &r.Unrecognised)
}
