package archive

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

const copyLetters = `
	COPY coroner.letter (id, received_at, group_id, death_count, died_at, duplicate_of, dlq_id, body_size,
		looping, origin_exchange, routing_key, message_id, correlation_id, message_type, last_error,
		state, route, parent_id, attempt, parent_nonce, header_size, caveat, first_id, erased_at)
	FROM STDIN (FORMAT binary)`

func (c *change) encodeLetter(w *copyWriter, r *row) {
	past := c.past(r)
	w.fields(24)
	w.bigint(r.id)
	w.timeOrNull(past.receivedAt)
	w.bigint(r.groupID)
	w.bigint(r.DeathCount)
	w.timeOrNull(r.DiedAt)
	w.bigintOrNull(r.duplicateOf)
	w.integer(int(r.sub.ID))
	w.integer(past.bodySize)
	w.boolean(r.Looping)
	w.textIf(r.Exchange, r.HasExchange)
	w.text(r.RoutingKey)
	w.textOrNull(r.MessageID)
	w.textOrNull(r.CorrelationID)
	w.textOrNull(r.MessageType)
	w.textOrNull(r.Why)
	w.text(string(r.State))
	w.textOrNull(r.RouteName())
	w.bigintOrNull(r.ParentID)
	w.integer(r.Attempt)
	w.bigintOrNull(r.Sent.Nonce)
	w.integer(len(r.Message.Header))
	w.textOrNull(r.Caveat)
	w.bigintOrNull(past.firstID)
	w.timeOrNull(past.erasedAt)
}

const copyPayloads = `
	COPY coroner.payload (letter_id, epoch, digest, implied, body_is_text, dlq_exchange, dlq_routing_key, content_type,
		first_reason, first_queue, last_reason, last_queue, framework, error_type, error_message, properties, headers, header_frame, body)
	FROM STDIN (FORMAT binary)`

func encodePayload(w *copyWriter, r *row) {
	if !hasPayload(r) {
		return
	}
	w.fields(19)
	w.bigint(r.id)
	w.bigint(r.sub.Epoch)
	w.bytes(r.Digest[:])
	w.smallint(int16(r.Implied))
	w.boolean(r.BodyIsText)
	w.text(r.Message.Exchange)
	w.text(r.Message.RoutingKey)
	w.textOrNull(r.ContentType)
	for _, text := range [...]string{r.First.Reason, r.First.Queue, r.Last.Reason, r.Last.Queue} {
		w.textIf(text, text != "" && r.Implied == triage.ImpliedNone)
	}
	w.textOrNull(r.Framework)
	w.textOrNull(r.ErrorType)
	w.textOrNull(r.ErrorMessage)
	w.textOrNull(r.Properties)
	w.jsonbIf(r.Headers, len(r.Headers) > len("{}"))
	w.text(r.Message.Header)
	w.bytes(r.Message.Body)
}

// maxLetterRows is for the narrow rows, whose statements cost more to start, with their indexes.
const maxLetterRows = 300

// splitForCopy divides payloads among COPY statements. PostgreSQL buffers up to 1,000
// rows of a binary COPY whatever their size, at a cost that grows with their square.
func splitForCopy(rows []row) (parts [][]row) {
	const maxRows, maxBytes = 128, 1 << 20
	for len(rows) > 0 {
		n, size := 0, 0
		for ; n < min(len(rows), maxRows) && size < maxBytes; n++ {
			size += rows[n].Message.Size()
		}
		parts, rows = append(parts, rows[:n]), rows[n:]
	}
	return parts
}

// insert runs the statements in prelude and then inserts the rows, in one round trip.
func (c *change) insert(ctx context.Context, conn *pgx.Conn, prelude string, rows []row) error {
	parts := splitForCopy(rows)
	letterParts := slices.Collect(slices.Chunk(rows, maxLetterRows))
	query := prelude + strings.Repeat(";"+copyLetters, len(letterParts)) + strings.Repeat(";"+copyPayloads, len(parts))
	want := int64(len(rows)) + count(rows, hasPayload)
	scheduled := count(rows, isScheduled)
	if want += scheduled; scheduled > 0 {
		query += ";" + copySends
	}
	var deliveries int64
	for i := range rows {
		deliveries += int64(len(rows[i].Feeds()))
	}
	if want += deliveries; deliveries > 0 {
		query += ";" + copyDeliveries
	}
	kept, err := runCopies(ctx, conn.PgConn(), query, func(w *copyWriter) {
		for _, part := range letterParts {
			w.table(part, c.encodeLetter)
		}
		for _, part := range parts {
			w.table(part, encodePayload)
		}
		if scheduled > 0 {
			w.table(rows, c.encodeSend)
		}
		if deliveries > 0 {
			w.table(rows, c.encodeDeliveries)
		}
	})
	if err == nil && kept != want {
		return fmt.Errorf("the database kept %d of %d rows; remove the trigger that drops them", kept, want)
	}
	return err
}

func count(rows []row, is func(*row) bool) (n int64) {
	for i := range rows {
		if is(&rows[i]) {
			n++
		}
	}
	return n
}

// isRefusedValue reports an error that is about what a row holds: bad data, a
// constraint or a size limit.
func isRefusedValue(err error) bool {
	state := sqlState(err)
	return strings.HasPrefix(state, "22") || strings.HasPrefix(state, "23") || strings.HasPrefix(state, "54")
}

// insertAroundRefusals finds the rows that the database refuses by halving, and
// stores each of those without its text and JSON copies. The message stays whole.
func (c *change) insertAroundRefusals(ctx context.Context, conn *pgx.Conn, rows []row) error {
	refusal := c.insert(ctx, conn, `SAVEPOINT part`, rows)
	if !isRefusedValue(refusal) {
		return refusal
	}
	if _, err := conn.Exec(ctx, `ROLLBACK TO part`); err != nil {
		return err
	}
	if half := len(rows) / 2; half > 0 {
		if err := c.insertAroundRefusals(ctx, conn, rows[:half]); err != nil {
			return err
		}
		return c.insertAroundRefusals(ctx, conn, rows[half:])
	}
	r := &rows[0]
	r.Letter = &triage.Letter{Message: r.Message, Digest: r.Digest, Lineage: r.Lineage, Sent: r.Sent}
	r.Disposition = triage.Disposition{
		State: triage.Open,
		Why:   "stored without its text and JSON columns, which PostgreSQL refused with SQLSTATE " + sqlState(refusal),
	}
	return c.insert(ctx, conn, "", rows)
}
