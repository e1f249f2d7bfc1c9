package archive

import (
	"context"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// probe writes a letter as Save would, and rolls it back. A database that
// answers but cannot store letters must not be given any: each failed
// subscription counts against the delivery limit of the messages it took.
func (s *Store) probe(ctx context.Context) error {
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()

	id := -1 - rand.Int64N(1<<62) // no real row has it, and no other probe waits for it
	letter := triage.Examine(triage.DLQ{}, triage.Message{Body: []byte("probe")})
	letter.Route = &triage.Route{Feeds: []string{strconv.FormatInt(id, 10)}}
	now := time.Now()
	scheduled := triage.Disposition{State: triage.Scheduled, Schedule: &triage.Schedule{DueAt: now, ExpiresAt: now, FirstDied: now}}
	sub := &triage.Subscription{DLQ: triage.DLQ{Source: strconv.FormatInt(id, 10)}}
	c := newChange()
	c.now, c.rows = now, []row{{Letter: letter, sub: sub, id: id, groupID: id, Disposition: scheduled}}
	c.causes = causes{keys: [][16]byte{triage.SendID{LetterID: id}.Key()}, dlqs: []int32{0}}
	return c.write(ctx, conn.Conn(), func(b *pgx.Batch) {
		b.Queue(`
			INSERT INTO coroner.letter_group (id, fingerprint, family, ordinal, source, reason)
			VALUES ($1, gen_random_uuid(), gen_random_uuid(), 1, '', 'unknown')`, id)
		// Draws an id only to get the error, since no rollback gives one back.
		b.Queue(`SELECT nextval('coroner.letter_id_seq') WHERE NOT has_sequence_privilege('coroner.letter_id_seq', 'USAGE, UPDATE')`)
		b.Queue(`SET CONSTRAINTS ALL IMMEDIATE`)
		b.Queue(`ROLLBACK`)
	})
}
