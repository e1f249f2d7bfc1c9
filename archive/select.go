package archive

import (
	"cmp"
	"context"
	"math"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

// query turns a selector into SQL. Every value goes in as a parameter.
type query struct {
	*triage.Selector
	args []any
}

func (q *query) param(value any) string {
	q.args = append(q.args, value)
	return "$" + strconv.Itoa(len(q.args))
}

// conditions is joined with AND.
type conditions []string

func (c conditions) String() string { return strings.Join(append(conditions{"true"}, c...), " AND ") }

// anyOf returns a condition that column, which must not be NULL, matches one of the globs, of which there must be some.
func (q *query) anyOf(column string, globs triage.Globs) string {
	var literals, expressions []string
	for _, glob := range globs {
		if literal, ok := glob.Literal(); ok {
			literals = append(literals, literal)
		} else {
			expressions = append(expressions, glob.Expression())
		}
	}
	var parts []string
	if len(literals) > 0 {
		parts = append(parts, column+" = ANY ("+q.param(literals)+"::text[])")
	}
	if len(expressions) > 0 {
		parts = append(parts, column+` COLLATE "C" ~ `+q.param(strings.Join(expressions, "|")))
	}
	return "(" + strings.Join(parts, " OR ") + ")"
}

func (q *query) addGlobs(c *conditions, column string, globs triage.Globs) {
	if len(globs) > 0 {
		*c = append(*c, q.anyOf("coalesce("+column+", '')", globs))
	}
}

// ofGroup returns the conditions on the groups as g.
func (q *query) ofGroup() (c conditions) {
	q.addGlobs(&c, "g.source", q.Source)
	q.addGlobs(&c, "g.origin_queue", q.Origin)
	q.addGlobs(&c, "g.owner", q.Owner)
	if len(q.Scope) > 0 {
		c = append(c, "g.owner = ANY ("+q.param([]string(q.Scope))+"::text[])")
	}
	if len(q.Reasons) > 0 {
		c = append(c, "g.reason = ANY ("+q.param(q.Reasons)+"::text[])")
	}
	if len(q.Groups) > 0 {
		c = append(c, "g.id = ANY ("+q.param(q.Groups)+"::bigint[])")
	}
	// The rest only spares looking in groups that cannot have such a letter.
	if len(q.Type) > 0 {
		c = append(c, "(g.fingerprint = g.family OR g.message_type = '"+triage.Erased+"' OR "+q.anyOf("coalesce(g.message_type, '')", q.Type)+")")
	}
	if stream := q.ofStream(); len(stream) > 0 {
		c = append(c, "g.id IN (SELECT group_id FROM "+allStreams+" l WHERE "+stream.String()+")")
	}
	return c
}

// allStreams is the totals and the deltas that are not yet in them.
const allStreams = `(
	SELECT group_id, dlq_id, route, letters, open, scheduled, deleted, first_seen, last_seen FROM coroner.stream_total
	UNION ALL
	SELECT group_id, dlq_id, route, letters, open, scheduled, deleted, received_at, received_at FROM coroner.count_delta)`

// ofStream returns the conditions on letters, or streams, as l.
func (q *query) ofStream() (c conditions) {
	q.addGlobs(&c, "l.route", q.Route)
	if len(q.DLQ) > 0 {
		c = append(c, "l.dlq_id = ANY (ARRAY(SELECT id FROM coroner.dlq WHERE "+q.anyOf("queue", q.DLQ)+"))")
	}
	return c
}

// ofLetter returns the conditions on the letters as l, but for their group and state.
func (q *query) ofLetter() conditions {
	c := q.ofStream()
	q.addGlobs(&c, "l.origin_exchange", q.Exchange)
	q.addGlobs(&c, "l.routing_key", q.RoutingKey)
	q.addGlobs(&c, "l.message_type", q.Type)
	if len(q.IDs) > 0 {
		c = append(c, "l.id = ANY ("+q.param(q.IDs)+"::bigint[])")
	}
	if !q.Since.IsZero() {
		c = append(c, "l.received_at >= "+q.param(q.Since))
	}
	if !q.Until.IsZero() {
		c = append(c, "l.received_at < "+q.param(q.Until))
	}
	if content := q.ofContent(); len(content) > 0 {
		c = append(c, "(SELECT "+content.String()+" FROM coroner.dead_letters p WHERE p.id = l.id)")
	}
	return c
}

// ofContent returns the conditions on the view of letters as p.
func (q *query) ofContent() (c conditions) {
	if len(q.Error) > 0 {
		c = append(c, "("+q.anyOf("coalesce(p.error_type, '')", q.Error)+" OR "+q.anyOf("coalesce(p.error_message, '')", q.Error)+")")
	}
	for _, h := range q.Headers {
		name := q.param(h.Name) + "::text"
		c = append(c, "jsonb_typeof(p.headers -> "+name+") IN ('string', 'number', 'boolean')", q.anyOf("(p.headers ->> "+name+")", h.Values))
	}
	var places []string
	for _, text := range q.Contains {
		raw := q.param([]byte(text)) + "::bytea"
		places = append(places, "position("+raw+" IN p.header_frame) > 0", "position("+raw+" IN p.body) > 0",
			"strpos(p.error_message, "+q.param(text)+") > 0")
		if strings.ContainsAny(text, "0123456789") { // the frame has numbers in binary
			places = append(places, "strpos(p.headers::text, "+q.param(text)+") > 0")
		}
	}
	if len(places) > 0 {
		c = append(c, "("+strings.Join(places, " OR ")+")")
	}
	return c
}

func (q *query) states() string {
	if len(q.States) == 0 {
		return q.param(triage.States) + "::text[]"
	}
	return q.param(q.States) + "::text[]"
}

// where returns all the conditions, on the letters as l.
func (q *query) where() string {
	c := append(conditions{"l.state = ANY (" + q.states() + ")"}, q.ofLetter()...)
	// With ids, the primary key is the way in. Otherwise the index that starts with the group is.
	groups := "SELECT id FROM coroner.letter_group g WHERE " + q.ofGroup().String()
	if len(q.IDs) > 0 {
		return append(c, "(l.group_id IN ("+groups+")) IS TRUE").String()
	}
	return append(c, "l.group_id = ANY (ARRAY("+groups+"))").String()
}

// ofOwners returns the condition that a row with owners is about none but those in scope.
func (q *query) ofOwners() string {
	if len(q.Scope) == 0 {
		return "true"
	}
	return "owners <> '{}' AND owners <@ " + q.param([]string(q.Scope)) + "::text[]"
}

// byID ends a WHERE clause so that it gives a page of rows, the highest id first.
func (q *query) byID(page Page) string {
	return " AND id < " + q.param(cmp.Or(page.Before, math.MaxInt64)) + " ORDER BY id DESC LIMIT nullif(" + q.param(page.Limit) + "::int, 0)"
}

// search runs a query that is made for one use, so that it is planned for its values.
func (s *Store) search(ctx context.Context, sql string, args []any, read func(pgx.Rows) error, settings ...string) error {
	var b pgx.Batch
	b.Queue(`SELECT ` + strings.Join(append(settings,
		`set_config('jit', 'off', true), set_config('plan_cache_mode', 'force_custom_plan', true), set_config('work_mem', '64MB', true)`), ", "))
	s.queueTimeout(&b)
	b.Queue(sql, args...).Query(read)
	return s.pool.SendBatch(ctx, &b).Close()
}
