package archive

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"coroner/triage"
)

// row is a letter about to be inserted.
type row struct {
	*triage.Letter
	sub         *triage.Subscription
	id          int64
	groupID     int64
	duplicateOf int64
	// Why is stored as last_error.
	triage.Disposition
	history *history // nil unless it is imported
}

// past returns the row's history, which for a new letter starts now.
func (c *change) past(r *row) history {
	if r.history != nil {
		return *r.history
	}
	return history{receivedAt: c.now, bodySize: len(r.Message.Body)}
}

func hasPayload(r *row) bool { return r.history == nil || r.history.erasedAt.IsZero() }

// change is everything that one transaction writes.
type change struct {
	now     time.Time
	batches []*triage.Batch
	rows    []row
	claims  claims
	lanes   laneSet
	flows   map[flowKey]int64
	causes  causes
}

func newChange() *change { return &change{lanes: laneSet{}, flows: map[flowKey]int64{}} }

// errRaced means that a DLQ's epoch or last batch moved after it was read, or
// that another letter with the same cause was scheduled first.
var errRaced = errors.New("what the commit was planned on has changed")

// Save commits batches from different DLQs in one transaction, and returns a
// receipt for each. Acknowledge a batch only if the error is nil and its
// receipt is not fenced.
//
// An error does not prove a rollback, since the connection may have dropped
// during the commit. Save the same batches again: none is stored twice.
func (s *Store) Save(ctx context.Context, batches []*triage.Batch) ([]triage.Receipt, error) {
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return nil, fmt.Errorf("save letters: %w", err)
	}
	defer conn.Release() // closes the connection if a transaction is still open

	for {
		c, receipts, err := plan(ctx, conn.Conn(), batches)
		if err == nil && len(c.batches) > 0 {
			err = c.write(ctx, conn.Conn(), func(b *pgx.Batch) { b.Queue(`COMMIT`) })
		}
		if errors.Is(err, errRaced) {
			if _, err = conn.Exec(ctx, `ROLLBACK`); err == nil {
				continue
			}
		}
		if err != nil {
			return nil, fmt.Errorf("save letters: %w", err)
		}
		return receipts, nil
	}
}

// write runs the transaction, which queueEnd must end. The DLQs' rows are locked
// last, in the same packet as that end.
func (c *change) write(ctx context.Context, conn *pgx.Conn, queueEnd func(*pgx.Batch)) error {
	err := c.insert(ctx, conn, beginQuery, c.rows)
	if isRefusedValue(err) {
		if _, err = conn.Exec(ctx, "ROLLBACK;"+beginQuery); err == nil {
			err = c.insertAroundRefusals(ctx, conn, c.rows)
		}
	}
	if err != nil {
		return err
	}

	var finish pgx.Batch
	c.queueCounts(&finish)
	c.queueReplayDeaths(&finish)
	c.queueFlows(&finish)
	c.lanes.queueInsert(&finish)
	c.causes.queueInsert(&finish)
	c.claims.queue(&finish)
	c.queueFence(&finish)
	queueEnd(&finish)
	err = conn.SendBatch(ctx, &finish).Close()
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && (pgErr.ColumnName == "last_batch" || pgErr.ConstraintName == "cause_pkey") {
		return errRaced
	}
	return err
}

// queueFence aborts the transaction, by setting a NOT NULL column to NULL, if
// any batch has lost its epoch or has been committed by an earlier attempt.
func (c *change) queueFence(b *pgx.Batch) {
	var ids []int32
	var epochs, numbers []int64
	var holders []string
	var cleared []bool
	for _, batch := range c.batches {
		ids, epochs = append(ids, batch.Subscription.ID), append(epochs, batch.Subscription.Epoch)
		holders = append(holders, batch.Subscription.Holder)
		numbers, cleared = append(numbers, batch.Number), append(cleared, batch.Cleared)
	}
	b.Queue(`
		UPDATE coroner.dlq q
		SET last_batch = CASE WHEN q.epoch = b.epoch AND q.holder = b.holder AND q.last_batch < b.number THEN b.number END,
		    unclean = CASE WHEN b.cleared THEN 1 ELSE q.unclean END,
		    excused = CASE WHEN b.cleared THEN 0 ELSE q.excused END,
		    faults = CASE WHEN b.cleared THEN 0 ELSE least(q.faults, 1) END
		FROM unnest($1::int[], $2::bigint[], $3::bigint[], $4::boolean[], $5::text[]) AS b (id, epoch, number, cleared, holder)
		WHERE q.id = b.id`, ids, epochs, numbers, cleared, holders)
}
