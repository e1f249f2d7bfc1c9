package archive

import (
	"context"
	"math/rand/v2"
	"time"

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
	c := change{now: time.Now(), rows: []row{{Letter: letter, sub: &triage.Subscription{}, id: id, groupID: id}}}
	return c.write(ctx, conn.Conn(), `ROLLBACK`)
}
