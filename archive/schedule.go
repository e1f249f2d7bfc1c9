package archive

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// queueSends records the re-publishes of the change's scheduled letters.
func (c *change) queueSends(b *pgx.Batch) {
	var ids, nonces, laneIDs, follows []int64
	var due, expires, firstDied []time.Time
	var rates []float64
	var depths, bodySizes, headerSizes []int32
	var routes []string
	lanes := laneSet{}
	for i := range c.rows {
		r := &c.rows[i]
		s := r.Schedule
		if s == nil {
			continue
		}
		ids, nonces = append(ids, r.id), append(nonces, 1+rand.Int64N(math.MaxInt64))
		laneIDs = append(laneIDs, lanes.id(triage.Lane{Kind: triage.QueueLane, Source: r.sub.Source, Vhost: r.sub.Vhost, Name: s.Target}))
		due, expires, firstDied = append(due, s.DueAt), append(expires, s.ExpiresAt), append(firstDied, s.FirstDied)
		rates, depths, routes = append(rates, s.Rate), append(depths, int32(s.MaxDepth)), append(routes, r.RouteName())
		bodySizes, headerSizes = append(bodySizes, int32(len(r.Message.Body))), append(headerSizes, int32(len(r.Message.Header)))
		if follows = append(follows, 0); r.ParentID != 0 {
			follows[len(follows)-1] = r.Sent.Nonce
		}
	}
	if len(ids) == 0 {
		return
	}
	lanes.queueInsert(b)
	b.Queue(`
		INSERT INTO coroner.send (letter_id, nonce, lane_id, due_at, expires_at, first_died_at, follows,
			rate, max_depth, body_size, header_size, route)
		SELECT unnest($1::bigint[]), unnest($2::bigint[]), unnest($3::bigint[]),
		       unnest($4::timestamptz[]), unnest($5::timestamptz[]), unnest($6::timestamptz[]), nullif(unnest($7::bigint[]), 0),
		       unnest($8::float8[]), unnest($9::int[]), unnest($10::int[]), unnest($11::int[]), unnest($12::text[])`,
		ids, nonces, laneIDs, due, expires, firstDied, follows, rates, depths, bodySizes, headerSizes, routes)
}
