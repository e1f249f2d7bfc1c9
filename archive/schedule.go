package archive

import (
	"math"
	"math/rand/v2"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

const copySends = `
	COPY coroner.send (letter_id, nonce, flow_id, due_at, expires_at, first_died_at, body_size, header_size)
	FROM STDIN (FORMAT binary)`

func isScheduled(r *row) bool { return r.Schedule != nil }

func (c *change) encodeSend(w *copyWriter, r *row) {
	s := r.Schedule
	if s == nil {
		return
	}
	w.fields(8)
	w.bigint(r.id)
	w.bigint(1 + rand.Int64N(math.MaxInt64))
	w.bigint(c.flowID(flowKey{triage.Lane{Kind: triage.QueueLane, Source: r.sub.Source, Vhost: r.sub.Vhost, Name: s.Target}, r.RouteName()}))
	w.timeOrNull(s.DueAt)
	w.timeOrNull(s.ExpiresAt)
	w.timeOrNull(s.FirstDied)
	w.integer(len(r.Message.Body))
	w.integer(len(r.Message.Header))
}

type flowKey struct {
	lane  triage.Lane
	route string
}

func (c *change) flowID(key flowKey) int64 {
	id, seen := c.flows[key]
	if !seen {
		id = triage.FlowID(key.lane, key.route)
		c.flows[key] = id
	}
	return id
}

// queueFlows makes the flows that are new. It does not wait for those that are being updated.
func (c *change) queueFlows(b *pgx.Batch) {
	var ids, laneIDs []int64
	var routes []string
	for key, id := range c.flows {
		ids, laneIDs, routes = append(ids, id), append(laneIDs, c.lanes.id(key.lane)), append(routes, key.route)
	}
	if len(ids) > 0 {
		b.Queue(`
			INSERT INTO coroner.flow (id, lane_id, route)
			SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::text[]) AS wanted (id, lane_id, route)
			WHERE (SELECT true FROM coroner.flow WHERE id = wanted.id) IS NULL
			ORDER BY id
			ON CONFLICT DO NOTHING`, ids, laneIDs, routes)
	}
}
