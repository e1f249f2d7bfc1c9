package archive

import (
	"math"
	"math/rand/v2"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

const copySends = `
	COPY coroner.send (letter_id, nonce, lane_id, due_at, expires_at, first_died_at, rate, max_depth, body_size, header_size, route)
	FROM STDIN (FORMAT binary)`

func isScheduled(r *row) bool { return r.Schedule != nil }

func (c *change) encodeSend(w *copyWriter, r *row) {
	s := r.Schedule
	if s == nil {
		return
	}
	w.fields(11)
	w.bigint(r.id)
	w.bigint(1 + rand.Int64N(math.MaxInt64))
	w.bigint(c.lanes.id(triage.Lane{Kind: triage.QueueLane, Source: r.sub.Source, Vhost: r.sub.Vhost, Name: s.Target}))
	w.timeOrNull(s.DueAt)
	w.timeOrNull(s.ExpiresAt)
	w.timeOrNull(s.FirstDied)
	w.bigint(int64(math.Float64bits(s.Rate)))
	w.integer(s.MaxDepth)
	w.integer(len(r.Message.Body))
	w.integer(len(r.Message.Header))
	w.text(r.RouteName())
}

// queueFollowed aborts the transaction if another has scheduled a letter from one of the same sends.
func (c *change) queueFollowed(b *pgx.Batch) {
	var ids, nonces []int64
	for send := range c.followed {
		ids, nonces = append(ids, send.LetterID), append(nonces, send.Nonce)
	}
	if len(ids) > 0 {
		b.Queue(`INSERT INTO coroner.followed_send SELECT * FROM unnest($1::bigint[], $2::bigint[]) ORDER BY 1, 2`, ids, nonces)
	}
}
