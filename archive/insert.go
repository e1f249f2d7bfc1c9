package archive

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

const copyLetters = `
	COPY coroner.letter (id, received_at, group_id, epoch, death_count, died_at, duplicate_of, dlq_id, body_size,
		digest, looping, origin_exchange, routing_key, message_id, correlation_id, message_type, last_error)
	FROM STDIN (FORMAT binary)`

func (c *change) encodeLetter(s *copyStream, r *row) {
	s.fields(17)
	s.bigint(r.id)
	s.timeOrNull(c.now)
	s.bigint(r.groupID)
	s.bigint(r.sub.Epoch)
	s.bigint(r.DeathCount)
	s.timeOrNull(r.DiedAt)
	s.bigintOrNull(r.duplicateOf)
	s.integer(int(r.sub.ID))
	s.integer(len(r.Message.Body))
	s.uuid((*[16]byte)(&r.Digest))
	s.boolean(r.Looping)
	s.textIf(r.Exchange, r.HasExchange)
	s.text(r.RoutingKey)
	s.textOrNull(r.MessageID)
	s.textOrNull(r.CorrelationID)
	s.textOrNull(r.MessageType)
	s.textOrNull(r.note)
}

const copyPayloads = `
	COPY coroner.payload (letter_id, implied, body_is_text, dlq_exchange, dlq_routing_key, content_type,
		first_reason, first_queue, last_reason, last_queue, properties, headers, header_frame, body)
	FROM STDIN (FORMAT binary)`

func encodePayload(s *copyStream, r *row) {
	s.fields(14)
	s.bigint(r.id)
	s.smallint(int16(r.Implied))
	s.boolean(r.BodyIsText)
	s.text(r.Message.Exchange)
	s.text(r.Message.RoutingKey)
	s.textOrNull(r.ContentType)
	for _, text := range [...]string{r.First.Reason, r.First.Queue, r.Last.Reason, r.Last.Queue} {
		s.textIf(text, text != "" && r.Implied == triage.ImpliedNone)
	}
	s.textOrNull(r.Properties)
	s.jsonbIf(r.Headers, len(r.Headers) > len("{}"))
	s.text(r.Message.Header)
	s.lastBytea(r.Message.Body)
}

func (c *change) copyRows(ctx context.Context, conn *pgx.Conn, rows []row) error {
	if len(rows) == 0 {
		return nil
	}
	if err := copyInto(ctx, conn, copyLetters, rows, c.encodeLetter); err != nil {
		return err
	}
	return copyInto(ctx, conn, copyPayloads, rows, encodePayload)
}

func copyInto(ctx context.Context, conn *pgx.Conn, statement string, rows []row, encode func(*copyStream, *row)) error {
	tag, err := conn.PgConn().CopyFrom(ctx, newCopyStream(rows, encode), statement)
	if err == nil && tag.RowsAffected() != int64(len(rows)) {
		return fmt.Errorf("the database kept %d of %d rows; remove the trigger that drops them", tag.RowsAffected(), len(rows))
	}
	return err
}

// isRefusedValue reports an error that is about what a row holds: bad data, a
// constraint or a size limit.
func isRefusedValue(err error) bool {
	state := sqlState(err)
	return strings.HasPrefix(state, "22") || strings.HasPrefix(state, "23") || strings.HasPrefix(state, "54")
}

// copyAroundRefusals finds the rows that the database refuses by halving, and
// stores each of those without its text and JSON copies. The message stays whole.
func (c *change) copyAroundRefusals(ctx context.Context, conn *pgx.Conn, rows []row) error {
	if _, err := conn.Exec(ctx, `SAVEPOINT part`); err != nil {
		return err
	}
	refusal := c.copyRows(ctx, conn, rows)
	if !isRefusedValue(refusal) {
		return refusal
	}
	if _, err := conn.Exec(ctx, `ROLLBACK TO part`); err != nil {
		return err
	}
	if half := len(rows) / 2; half > 0 {
		if err := c.copyAroundRefusals(ctx, conn, rows[:half]); err != nil {
			return err
		}
		return c.copyAroundRefusals(ctx, conn, rows[half:])
	}
	r := &rows[0]
	r.Letter = &triage.Letter{Message: r.Message, Digest: r.Digest}
	r.note = "stored without its text and JSON columns, which PostgreSQL refused with SQLSTATE " + sqlState(refusal)
	return c.copyRows(ctx, conn, rows)
}
