package archive

import (
	"encoding/json"
	"time"

	"coroner/triage"
)

// Letter is a row of the view coroner.dead_letters, which documents each field.
// What is NULL there is zero here. Its JSON form is public.
type Letter struct {
	ID             int64         `json:"id"`
	ReceivedAt     time.Time     `json:"received_at"`
	Source         string        `json:"source"`
	Vhost          string        `json:"vhost"`
	DLQ            string        `json:"dlq"`
	Reason         triage.Reason `json:"reason"`
	OriginQueue    string        `json:"origin_queue,omitzero"`
	OriginExchange *string       `json:"origin_exchange,omitzero"`
	RoutingKey     string        `json:"routing_key"`
	DiedAt         *time.Time    `json:"died_at,omitzero"`
	DeathCount     int64         `json:"death_count"`
	Looping        bool          `json:"looping"`
	MessageID      string        `json:"message_id,omitzero"`
	CorrelationID  string        `json:"correlation_id,omitzero"`
	MessageType    string        `json:"message_type,omitzero"`
	GroupID        int64         `json:"group_id"`
	Error          string        `json:"error,omitzero"` // its group's, which is masked
	Owner          string        `json:"owner,omitzero"`
	Route          string        `json:"route,omitzero"`
	State          triage.State  `json:"state"`
	Attempt        int           `json:"attempt"`
	ParentID       int64         `json:"parent_id,omitzero"`
	DuplicateOf    int64         `json:"duplicate_of,omitzero"`
	LastError      string        `json:"last_error,omitzero"`
	Caveat         string        `json:"caveat,omitzero"`
	BodySize       int           `json:"body_size"`
	ErasedAt       *time.Time    `json:"erased_at,omitzero"` // from then on its content is empty

	*Content
}

// Content is the part of a letter that holds what its publisher wrote.
type Content struct {
	ContentType  string          `json:"content_type,omitzero"`
	Framework    string          `json:"framework,omitzero"`
	ErrorType    string          `json:"error_type,omitzero"`
	ErrorMessage string          `json:"error_message,omitzero"`
	Properties   json.RawMessage `json:"properties,omitzero"`
	Headers      json.RawMessage `json:"headers,omitzero"`
	Body         []byte          `json:"body_base64"`

	exchange, routingKey, frame []byte
}

// letterColumns reads a Letter from the tables that letterJoins adds to the letters as l.
const (
	letterColumns = `l.id, l.received_at, q.source, q.vhost, q.queue, g.reason, coalesce(g.origin_queue, ''), l.origin_exchange,
		coalesce(l.routing_key, ''), l.died_at, l.death_count, l.looping, coalesce(l.message_id, ''), coalesce(l.correlation_id, ''),
		coalesce(l.message_type, ''), l.group_id, coalesce(g.error, ''), coalesce(g.owner, ''), coalesce(l.route, ''), l.state, l.attempt,
		coalesce(l.parent_id, 0), coalesce(l.duplicate_of, 0), coalesce(l.last_error, ''), coalesce(l.caveat, ''), l.body_size,
		l.erased_at`
	letterJoins = ` JOIN coroner.dlq q ON q.id = l.dlq_id JOIN coroner.letter_group g ON g.id = l.group_id `
)

func (l *Letter) targets() []any {
	return []any{
		&l.ID, &l.ReceivedAt, &l.Source, &l.Vhost, &l.DLQ, (*string)(&l.Reason), &l.OriginQueue, &l.OriginExchange,
		&l.RoutingKey, &l.DiedAt, &l.DeathCount, &l.Looping, &l.MessageID, &l.CorrelationID,
		&l.MessageType, &l.GroupID, &l.Error, &l.Owner, &l.Route, (*string)(&l.State), &l.Attempt,
		&l.ParentID, &l.DuplicateOf, &l.LastError, &l.Caveat, &l.BodySize, &l.ErasedAt,
	}
}

// contentColumns reads a Content from what contentJoin adds to the letters as l.
const (
	contentColumns = `coalesce(p.content_type, ''), coalesce(p.framework, ''), coalesce(p.error_type, ''), coalesce(p.error_message, ''),
		p.dlq_exchange, p.dlq_routing_key, p.header_frame, p.body`
	contentJoin = ` LEFT JOIN LATERAL (SELECT * FROM coroner.payload WHERE letter_id = l.id LIMIT 1) p ON true `
)

func (c *Content) targets() []any {
	return []any{&c.ContentType, &c.Framework, &c.ErrorType, &c.ErrorMessage, &c.exchange, &c.routingKey, &c.frame, &c.Body}
}

// complete returns a copy of what was scanned, with its JSON. That costs less here than in the database.
func (c *Content) complete() *Content {
	whole := *c
	whole.Headers, whole.Properties = triage.HeaderJSON(string(c.frame))
	return &whole
}

// Message returns the message as it was delivered.
func (c *Content) Message() triage.Message {
	return triage.Message{Exchange: string(c.exchange), RoutingKey: string(c.routingKey), Header: string(c.frame), Body: c.Body}
}
