package archive

import (
	"context"
	"math/rand/v2"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

const newLetterIDs = `ARRAY(SELECT nextval('coroner.letter_id_seq') FROM generate_series(1, $1::int))`

// position is how far a DLQ has got.
type position struct {
	epoch, lastBatch int64
	holder           string
}

// plan reads all that saving the batches depends on, in one round trip unless a
// group is new, and decides what to write. It takes no locks: the commit checks whatever can have changed.
func plan(ctx context.Context, conn *pgx.Conn, batches []*triage.Batch) (*change, []triage.Receipt, error) {
	c := newChange()
	var ids []int64
	var reads pgx.Batch
	reads.Queue(`SELECT ` + planForGrowth)
	positions := queuePositions(&reads, batches)
	groups := newGroupSet(batches)
	groups.queueLookup(&reads)
	earlier := queueEarlierLetters(&reads, batches)
	c.causes.queueLookup(&reads, batches)
	letters := 0
	for _, batch := range batches {
		letters += len(batch.Letters)
	}
	reads.Queue(`SELECT now(), `+newLetterIDs, letters).
		QueryRow(func(row pgx.Row) error { return row.Scan(&c.now, &ids) })
	if err := conn.SendBatch(ctx, &reads).Close(); err != nil {
		return nil, nil, err
	}
	if err := groups.createMissing(ctx, conn); err != nil {
		return nil, nil, err
	}

	c.rows = make([]row, 0, letters)
	receipts := make([]triage.Receipt, len(batches))
	for i, batch := range batches {
		switch at := positions[batch.Subscription.ID]; {
		case at.epoch != batch.Subscription.Epoch || at.holder != batch.Subscription.Holder || at.lastBatch > batch.Number:
			receipts[i].Fenced = true
		case at.lastBatch < batch.Number:
			receipts[i] = c.add(batch, earlier)
		}
	}
	for i := range c.rows {
		r := &c.rows[i]
		r.id, r.groupID = ids[i], groups.id(r.Group(r.sub.Source))
	}
	return c, receipts, nil
}

// add takes a batch into the change, but for the letters that are stored already.
func (c *change) add(batch *triage.Batch, earlier earlierLetters) (receipt triage.Receipt) {
	c.batches = append(c.batches, batch)
	for i, letter := range batch.Letters {
		r := row{Letter: letter, sub: &batch.Subscription}
		if match, ok := earlier.take(letter); ok {
			c.claims.add(match.id, batch.Subscription.Epoch)
			if letter.MessageID != "" {
				receipt.Known = append(receipt.Known, i)
				continue
			}
			r.duplicateOf = match.original
		}
		if r.Disposition = letter.Dispose(c.now, rand.Float64()); r.Schedule != nil {
			r.Disposition = c.causes.settle(batch, letter, r.Disposition)
		}
		receipt.Scheduled = receipt.Scheduled || r.Schedule != nil || len(r.Feeds()) > 0
		c.rows = append(c.rows, r)
	}
	return receipt
}

// queuePositions returns a map that is filled when b is sent.
func queuePositions(b *pgx.Batch, batches []*triage.Batch) map[int32]position {
	ids := make([]int32, len(batches))
	for i, batch := range batches {
		ids[i] = batch.Subscription.ID
	}
	positions := make(map[int32]position, len(ids))
	var id int32
	var at position
	b.Queue(`SELECT id, epoch, last_batch, coalesce(holder, '') FROM coroner.dlq WHERE id = ANY ($1)`, ids).
		Query(forEachRow(func() { positions[id] = at }, &id, &at.epoch, &at.lastBatch, &at.holder))
	return positions
}
