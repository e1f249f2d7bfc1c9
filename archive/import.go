package archive

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// importLock is "coroimpo" in ASCII.
const importLock = 0x636f726f696d706f

// Imported counts the records of an import.
type Imported struct {
	Added int `json:"added"`
	Known int `json:"already_stored"`
}

// Import stores the prepared records that are not stored yet: all of them, or after an error none.
// No route or handler sees them. A failed import can leave DLQs and groups that no view shows.
func (s *Store) Import(ctx context.Context, act triage.Act, name string, parts iter.Seq2[[]*Record, error]) (Imported, error) {
	pooled, err := s.pool.Acquire(ctx)
	if err != nil {
		return Imported{}, fmt.Errorf("import: %w", err)
	}
	im := &importer{store: s, conn: pooled.Hijack(), dlqs: map[triage.DLQ]*triage.Subscription{}}
	defer im.conn.Close(ctx)
	// The lock keeps two imports from each adding the same letter. The input may be a slow pipe.
	_, err = im.conn.Exec(ctx, fmt.Sprintf(`%s; SET LOCAL idle_in_transaction_session_timeout = '1h'; SET LOCAL enable_sort = off;
		SELECT pg_advisory_xact_lock(%d)`, beginQuery, importLock))
	if err == nil {
		err = im.conn.QueryRow(ctx, `
			SELECT store_id::text, CASE WHEN EXISTS (SELECT FROM coroner.groups WHERE deleted > 0) THEN nextval('coroner.letter_id_seq') - 1 ELSE 0 END
			FROM coroner.compatibility`).Scan(&im.storeID, &im.lastID)
	}
	if err != nil {
		return Imported{}, fmt.Errorf("import: %w", err)
	}
	for records, err := range parts {
		if err != nil {
			return Imported{}, err
		}
		if err := im.add(ctx, records); err != nil {
			return Imported{}, fmt.Errorf("import: %w", err)
		}
	}
	var b pgx.Batch
	queueAuditOf(&b, act, "import", name, &im.Added)
	b.Queue(`COMMIT`)
	if err := im.conn.SendBatch(ctx, &b).Close(); err != nil {
		return Imported{}, fmt.Errorf("commit the import: %w", err)
	}
	for range im.Added/mostFolded + 1 {
		_, _ = s.FoldCounts(ctx) // so that the views are quick with no `serve`; they are right either way
	}
	return im.Imported, nil
}

type importer struct {
	Imported
	store   *Store
	storeID string
	lastID  int64     // no later letter can have been deleted
	conn    *pgx.Conn // in the import's transaction
	dlqs    map[triage.DLQ]*triage.Subscription
}

// history is what an imported letter brings with it.
type history struct {
	firstID              int64
	receivedAt, erasedAt time.Time
	bodySize             int
	provenance           provenance
}

func (im *importer) add(ctx context.Context, records []*Record) error {
	stored, ids, err := im.lookUp(ctx, records)
	if err != nil {
		return err
	}
	c := newChange()
	var batches []*triage.Batch
	for i, r := range records {
		if stored[r.key()] != 0 {
			im.Known++
			continue
		}
		sub, err := im.register(ctx, r.dlq())
		if err != nil {
			return err
		}
		if n := len(batches); n == 0 || batches[n-1].Subscription.Source != sub.Source {
			batches = append(batches, &triage.Batch{Subscription: *sub})
		}
		batches[len(batches)-1].Letters = append(batches[len(batches)-1].Letters, r.letter)
		r.letter.ParentID = stored[r.Parent.comparable()]
		h := &history{firstID: r.FirstID, receivedAt: r.key().ReceivedAt, bodySize: r.BodySize, provenance: imported}
		if ids[i] <= im.lastID {
			h.provenance = returned
		}
		if r.ErasedAt != nil {
			h.erasedAt = *r.ErasedAt
		}
		c.rows = append(c.rows, row{
			Letter: r.letter, sub: sub, id: ids[i], duplicateOf: stored[r.Original.comparable()], history: h,
			Disposition: triage.Disposition{State: r.State, Why: r.LastError},
		})
		stored[r.key()] = ids[i]
	}
	if im.Added += len(c.rows); len(c.rows) == 0 {
		return nil
	}
	if err := im.findGroups(ctx, batches, c.rows); err != nil {
		return err
	}
	// Releasing this savepoint frees those within it, each of which holds a lock.
	if _, err := im.conn.Exec(ctx, `SAVEPOINT records`); err != nil {
		return err
	}
	if err := c.insertAroundRefusals(ctx, im.conn, c.rows); err != nil {
		return err
	}
	var b pgx.Batch
	c.queueCounts(&b)
	b.Queue(`RELEASE records`)
	return im.conn.SendBatch(ctx, &b).Close()
}

// letterByID asks for an order that only the primary key has. Statistics cannot mend during
// an import, and where they say that there are no letters, any index with the id would do.
func letterByID(id string) string {
	return `(SELECT id, first_id, received_at FROM coroner.letter WHERE id BETWEEN ` + id + ` AND ` + id + ` ORDER BY id LIMIT 1)`
}

// lookUp returns the ids of the letters that records are or refer to, as far as they are stored, and an id for each
// record. One that this store has deleted gets its old id back, and with that the links to it.
func (im *importer) lookUp(ctx context.Context, records []*Record) (stored map[RecordKey]int64, ids []int64, err error) {
	var firstIDs []int64
	var times []time.Time
	for _, r := range records {
		for _, key := range [...]RecordKey{r.key(), r.Parent, r.Original} {
			if key.FirstID != 0 {
				firstIDs, times = append(firstIDs, key.FirstID), append(times, key.ReceivedAt)
			}
		}
	}
	stored = make(map[RecordKey]int64, len(firstIDs))
	var key RecordKey
	var id int64
	var b pgx.Batch
	b.Queue(`
		SELECT wanted.*, l.id FROM unnest($1::bigint[], $2::timestamptz[]) AS wanted (first_id, at),
		LATERAL (
			SELECT id FROM `+letterByID("wanted.first_id")+` own WHERE first_id IS NULL AND received_at = at
			UNION ALL SELECT id FROM coroner.letter WHERE first_id = wanted.first_id AND (received_at = at) IS TRUE
			LIMIT 1) l`, firstIDs, times,
	).Query(forEachRow(func() { stored[key.comparable()] = id }, &key.FirstID, &key.ReceivedAt, &id))
	b.Queue(`SELECT `+newLetterIDs, len(records)).QueryRow(func(row pgx.Row) error { return row.Scan(&ids) })
	var own []int64
	for _, r := range records {
		if own = append(own, 0); r.Store == im.storeID {
			own[len(own)-1] = r.ID
		}
	}
	if slices.Max(own) > 0 {
		var n int
		given := map[int64]bool{}
		// A database that was restored from a backup may never have had the letter, or its id.
		b.Queue(`
			SELECT n, id FROM unnest($1::bigint[]) WITH ORDINALITY AS own (id, n)
			WHERE id > 0 AND id <= $2 AND (SELECT true FROM `+letterByID("own.id")+` l) IS NULL`, own, im.lastID,
		).Query(forEachRow(func() {
			if !given[id] {
				ids[n-1], given[id] = id, true
			}
		}, &n, &id))
	}
	if err := im.conn.SendBatch(ctx, &b).Close(); err != nil {
		return nil, nil, err
	}
	return stored, ids, nil
}

// register and findGroups commit what they make at once, since a drain that needs it too would wait for the import.
func (im *importer) register(ctx context.Context, dlq triage.DLQ) (*triage.Subscription, error) {
	if sub := im.dlqs[dlq]; sub != nil {
		return sub, nil
	}
	sub := &triage.Subscription{DLQ: dlq}
	im.dlqs[dlq] = sub
	return sub, im.store.durably(ctx, func(b *pgx.Batch) {
		b.Queue(`INSERT INTO coroner.dlq (source, vhost, queue, imported) VALUES ($1, $2, $3, true) ON CONFLICT DO NOTHING`, dlq.Source, dlq.Vhost, dlq.Queue)
		b.Queue(`SELECT id FROM coroner.dlq WHERE (source, vhost, queue) = ($1, $2, $3)`, dlq.Source, dlq.Vhost, dlq.Queue).Query(forEachRow(func() {}, &sub.ID))
	})
}

func (im *importer) findGroups(ctx context.Context, batches []*triage.Batch, rows []row) error {
	conn, err := im.store.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	groups := newGroupSet(batches)
	var b pgx.Batch
	b.Queue(`SELECT ` + planForGrowth)
	groups.queueLookup(&b)
	if err := conn.SendBatch(ctx, &b).Close(); err != nil {
		return err
	}
	err = groups.createMissing(ctx, conn.Conn())
	for i := range rows {
		rows[i].groupID = groups.id(rows[i].Group(rows[i].sub.Source))
	}
	return err
}
