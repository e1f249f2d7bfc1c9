package archive

import (
	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// causes keeps two letters from being scheduled for one death, or for one send's return.
type causes struct {
	owners map[triage.Digest]int32 // the DLQ whose letter was scheduled for each
	keys   [][16]byte              // that this change takes
	dlqs   []int32
}

func keysOf(batch *triage.Batch, letter *triage.Letter) (death, send triage.Digest) {
	if letter.Route == nil || letter.Route.Republish == nil {
		return death, send
	}
	if batch.HasSiblings {
		death = letter.Death
	}
	if letter.ParentID != 0 {
		send = letter.Sent.Key()
	}
	return death, send
}

func (c *causes) queueLookup(b *pgx.Batch, batches []*triage.Batch) {
	var keys [][16]byte
	for _, batch := range batches {
		for _, letter := range batch.Letters {
			death, send := keysOf(batch, letter)
			for _, key := range [...]triage.Digest{death, send} {
				if key != (triage.Digest{}) {
					keys = append(keys, key)
				}
			}
		}
	}
	if len(keys) == 0 {
		return
	}
	c.owners = make(map[triage.Digest]int32, len(keys))
	var key [16]byte
	var dlq int32
	b.Queue(`SELECT key, dlq_id FROM coroner.cause WHERE key = ANY ($1::uuid[])`, keys).
		Query(forEachRow(func() { c.owners[key] = dlq }, &key, &dlq))
}

// settle returns the disposition of a letter that its route would schedule.
// Equal letters from one DLQ are twins, so each of them is.
func (c *causes) settle(batch *triage.Batch, letter *triage.Letter, scheduled triage.Disposition) triage.Disposition {
	death, send := keysOf(batch, letter)
	if owner := c.owners[death]; owner != 0 && owner != batch.Subscription.ID {
		return triage.SameDeath
	}
	if c.owners[send] != 0 {
		return triage.SameSend
	}
	for _, key := range [...]triage.Digest{death, send} {
		if key != (triage.Digest{}) && c.owners[key] == 0 {
			c.owners[key] = batch.Subscription.ID
			c.keys, c.dlqs = append(c.keys, key), append(c.dlqs, batch.Subscription.ID)
		}
	}
	return scheduled
}

// queueInsert aborts the transaction if another has taken one of the causes since the lookup.
func (c *causes) queueInsert(b *pgx.Batch) {
	if len(c.keys) > 0 {
		b.Queue(`INSERT INTO coroner.cause SELECT * FROM unnest($1::uuid[], $2::int[]) ORDER BY 1`, c.keys, c.dlqs)
	}
}
