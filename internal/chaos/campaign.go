// Package chaos runs the real binary under faults, or for a long time without,
// and compares what it stored and sent with what was published.
// docs/guarantees.md gives the method.
package chaos

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"coroner/internal/pace"
)

// clusterSize is the number of broker nodes, of replicas and of DLQs.
const clusterSize = 3

// Campaign is a run with faults. It goes on until it has had all its faults and all its messages.
type Campaign struct {
	Setup
	// Seed decides the order, targets and lengths of the faults. What each one interrupts depends on timing.
	Seed     uint64
	Faults   int
	Messages int
}

// Result is that of a campaign.
type Result struct {
	Tally
	Findings Findings
	Faults   map[Kind]int
	Holds    int // that were lifted
	Duration time.Duration
	// LongestPause is the longest that any DLQ went without a letter being stored.
	LongestPause time.Duration
	// Unrecognised is how many of StoredAgain may be redeliveries of a stored letter. The
	// others were first deliveries, or came in one subscription, so the DLQ held two copies.
	Unrecognised int
}

// Run returns an error only if the campaign could not be carried out before ctx ended.
func (c Campaign) Run(ctx context.Context) (r Result, err error) {
	faults := schedule(c.Seed, c.Faults, c.Messages)
	r.Faults = map[Kind]int{}
	for _, f := range faults {
		r.Faults[f.kind]++
	}
	err = withStage(ctx, c.Setup, clusterSize, clusterSize, func(s *stage) (err error) {
		started := time.Now()
		defer background(ctx, func(ctx context.Context) { r.Holds = s.liftHolds(ctx) })()
		stopPublishing := s.startPublishing(ctx)
		err = (&injector{stage: s}).run(ctx, faults)
		for err == nil && s.ledger.owed() < c.Messages && pace.Sleep(publishInterval, ctx.Done()) {
			continue
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			err = errors.Join(err, s.nodes.Close()) // an alarm may be blocking the publisher
			stopPublishing()
			return err
		}
		stopPublishing()
		s.Logf("%d messages are confirmed; waiting for Coroner to finish", s.ledger.owed())
		s.site.SQL.Reset() // its connections may be from before a crash
		r.Findings, err = settle(ctx, func() (findings Findings, err error) {
			r.Tally, findings, err = s.check(ctx)
			return findings, err
		})
		if r.Duration = time.Since(started); err != nil {
			return err
		}
		s.retire(r.Findings)
		return s.measure(ctx, &r)
	})
	return r, err
}

// liftHolds plays the operator who resumes a held DLQ, until ctx ends. It returns how often that was.
func (s *stage) liftHolds(ctx context.Context) (lifted int) {
	for pace.Sleep(time.Second, ctx.Done()) {
		rows, _ := s.site.SQL.Query(ctx, `SELECT dlq FROM coroner.dlqs WHERE status = 'held'`)
		held, _ := pgx.CollectRows(rows, pgx.RowTo[string]) // the database may be down
		for _, dlq := range held {
			if p, err := s.Coroner.Start(s.site.Settings, "resume", dlq); err == nil && p.Wait() == 0 {
				s.Logf("%s was held, and is resumed", dlq)
				lifted++
			}
		}
	}
	return lifted
}
