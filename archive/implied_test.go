package archive_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"coroner/triage"
	"coroner/triage/wire/wiretest"
)

// usualDeath draws the headers of a single death, with up to two fields changed or removed.
func usualDeath(t *rapid.T) amqp.Table {
	entry := amqp.Table{
		"count": int64(1), "exchange": rapid.SampledFrom([]string{"", "shop"}).Draw(t, "exchange"), "queue": "orders",
		"reason": "expired", "routing-keys": []any{"ké\"y"}, "time": noon,
	}
	headers := amqp.Table{"x-death": []any{entry}, "tenant": "a"}
	prefixes := []string{"x-first-death-", "x-last-death-"}
	for _, prefix := range prefixes[:rapid.IntRange(1, 2).Draw(t, "prefixes")] {
		for _, field := range []string{"exchange", "queue", "reason"} {
			headers[prefix+field] = entry[field]
		}
	}
	values := rapid.SampledFrom([]any{"", "other", "a\x00", []byte("orders"), int32(1), int64(0), noon.Unix(), noon, nil, []any{"a", "b"}, []any{}})
	for range rapid.IntRange(0, 2).Draw(t, "changes") {
		table, names := entry, []string{"count", "exchange", "queue", "reason", "routing-keys", "time", "original-expiration"}
		if rapid.Bool().Draw(t, "outside the entry") {
			table, names = headers, []string{"x-first-death-exchange", "x-first-death-queue", "x-last-death-exchange", "x-last-death-reason"}
		}
		name := rapid.SampledFrom(names).Draw(t, "name")
		if table[name] = values.Draw(t, "value"); rapid.Bool().Draw(t, "removed") {
			delete(table, name)
		}
	}
	return headers
}

// Nested in a table, the same headers are never implied, so that copy shows what the view must give.
func TestViewRestoresImpliedHeadersExactly(t *testing.T) {
	f := newFixture(t)
	feed := f.subscribe(0)
	seen := map[triage.Implied]bool{}
	rapid.Check(t, func(t *rapid.T) {
		for range 5 {
			headers := usualDeath(t)
			encoded := wiretest.Encode(headers) + wiretest.Encode(amqp.Table{"copy": headers})
			batch := feed.batch(triage.Message{Header: wiretest.Frame(encoded, "", 0)})
			f.save(batch)
			letter := batch.Letters[0]
			seen[letter.Implied] = true

			var want, got []string
			require.NoError(t, f.sql.QueryRow(t.Context(), `
				SELECT ARRAY[headers ->> 'copy', headers -> 'copy' ->> 'x-death', $1],
				       ARRAY[(headers - 'copy')::text, deaths::text, concat(first_reason, first_queue, last_reason, last_queue)]
				FROM coroner.dead_letters ORDER BY id DESC LIMIT 1`,
				letter.First.Reason+letter.First.Queue+letter.Last.Reason+letter.Last.Queue).Scan(&want, &got))
			require.Equal(t, want, got)
		}
	})
	require.Len(t, seen, 3)
}
