package triage_test

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"coroner/triage"
	"coroner/triage/wire"
	"coroner/triage/wire/wiretest"
)

func draftOf(t require.TestingT, headers amqp.Table, body string) *triage.Draft {
	m := triage.Message{Header: wiretest.Frame(wiretest.Encode(headers), "id", len(body)), Body: []byte(body)}
	draft, err := triage.NewDraft("dlq", m, &triage.OwnHeaders{})
	require.NoError(t, err)
	return &draft
}

func headersOf(draft *triage.Draft) amqp.Table {
	header, _ := wire.ParseHeader(draft.Message().Header)
	return wiretest.ToLibrary(header.Headers)
}

func TestHeadersThatAreSavedUnchangedKeepTheirBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		draft := draftOf(t, wiretest.Tables().Draw(t, "headers"), "")
		before := draft.Message()
		require.NoError(t, draft.ReplaceHeaders(append([]byte("\ufeff"), bytes.ReplaceAll(draft.Headers(), []byte("\n"), []byte("\r\n"))...)))
		require.Equal(t, before, draft.Message())
	})
}

func TestChangedHeadersKeepTheirTypes(t *testing.T) {
	draft := draftOf(t, amqp.Table{"small": int8(1), "grows": int8(1), "raw": []byte("a"), "at": died, "t": amqp.Table{"f": float32(1), "n": int16(1)}, "old": 1}, "")
	require.NoError(t, draft.ReplaceHeaders([]byte(`{"small": 2, "grows": 300, "raw": "b", "at": "1970-01-01T00:00:05Z", "t": {"f": 2, "n": 1}, "new": [1.5, null]}`)))
	require.NoError(t, draft.SetHeader("small", "3"))
	require.NoError(t, draft.SetHeader("code", "007"))
	assert.Equal(t, amqp.Table{
		"small": int8(3), "grows": int64(300), "raw": []byte("b"), "at": time.Unix(5, 0), "t": amqp.Table{"f": float32(2), "n": int16(1)},
		"new": []any{1.5, nil}, "code": "007",
	}, headersOf(draft))

	for document, want := range map[string]string{
		"{\n\"a\": 1,\n}": "on line 3", "[]": "not a JSON object", `{"CC": 1}`: "removes from every message", `{"a": 1e999}`: "too large",
		`{"` + strings.Repeat("a", 256) + `": 1}`: "1 to 255 bytes", "\xff\xfe{\x00}\x00": "UTF-8",
	} {
		require.ErrorContains(t, draft.ReplaceHeaders([]byte(document)), want)
	}
	require.ErrorContains(t, draftOf(t, nil, "{}").ReplaceBody([]byte("{")), "must be JSON")
}

func TestADraftThatWouldBeChangedOnItsWayIsRefused(t *testing.T) {
	own := &triage.OwnHeaders{Error: []string{"x-error"}}
	for headers, want := range map[string]string{
		`{"x-error": "a", "b": 1}`: "changes the headers x-error;",
		`{"x-original-exchange": "", "x-original-routingKey": "other", "x-exception-message": "a"}`: "x-original-routingKey and the routing key;",
	} {
		draft := draftOf(t, nil, "")
		require.NoError(t, draft.ReplaceHeaders([]byte(headers)))
		require.ErrorContains(t, draft.CheckSendable(own), want)
	}
	rapid.Check(t, func(t *rapid.T) {
		require.NoError(t, draftOf(t, wiretest.Tables().Draw(t, "headers"), "{}").CheckSendable(own))
	})
}

func FuzzHeaders(f *testing.F) {
	f.Add(`{"a": {"b": [1, "c"]}, "n": 2}`)
	f.Fuzz(func(t *testing.T, document string) {
		draft := draftOf(t, amqp.Table{"a": amqp.Table{"b": []any{int8(1)}}, "n": []byte{0}}, "")
		if draft.ReplaceHeaders([]byte(document)) == nil {
			header, err := wire.ParseHeader(draft.Message().Header)
			require.NoError(t, err)
			require.Empty(t, header.Headers.AppendWithout(nil, func(string) bool { return true }), "every field must be well formed")
		}
	})
}

func TestPreviews(t *testing.T) {
	zip := func(plain []byte) []byte {
		var b bytes.Buffer
		w := gzip.NewWriter(&b)
		_, err := w.Write(plain)
		require.NoError(t, err)
		require.NoError(t, w.Close())
		return b.Bytes()
	}
	assert.Equal(t, triage.Preview{Text: "{\n  \"a\": 1.10\n}", Form: "JSON", Unzipped: true}, triage.NewPreview(zip([]byte(`{"a":1.10}`)), 100))
	assert.Equal(t, triage.Preview{Text: "aaaaaaa…", Form: "text", Unzipped: true, Cut: true}, triage.NewPreview(zip(bytes.Repeat([]byte("a"), 20<<20)), 10))
	assert.Regexp(t, `^00000000  1f 8b ff`, triage.NewPreview([]byte{0x1f, 0x8b, 0xff}, 100).Text)
	assert.Equal(t, "text", triage.NewPreview([]byte(strings.Repeat("[", 5000)+strings.Repeat("]", 5000)), 100).Form)
}

func TestRetryTimeIsAtLeastWhatTheRetriesTook(t *testing.T) {
	rejected := triage.Death{Reason: "rejected", Queue: "work", Count: 4, Time: died}
	assert.Zero(t, triage.RetryTime([]triage.Death{rejected}))
	assert.Equal(t, 3*61*time.Second, triage.RetryTime([]triage.Death{rejected, {Reason: "expired", Queue: "wait", Count: 3, Time: died.Add(time.Minute)}}))
	assert.Equal(t, 2*61*time.Second, triage.RetryTime([]triage.Death{{Reason: "expired", Queue: "wait", Count: 2, Time: died.Add(-time.Minute)}, rejected}))
}

func TestOwnHeadersGiveOriginAndErrorAndAreTakenOff(t *testing.T) {
	rules := triage.Rules{Headers: triage.OwnHeaders{Origin: []string{"x-from", "x-queue"}, Error: []string{"x-error"}}}
	m := triage.Message{Header: wiretest.Frame(wiretest.Encode(amqp.Table{"x-queue": []byte("orders"), "x-error": "no order 17", "keep": true}), "", 0)}
	letter := rules.Examine(dlq, m)
	assert.Equal(t, []string{"rejected", "orders", "no order {n}"}, []string{string(letter.Reason), letter.Origin, letter.Error})
	draft, err := triage.NewDraft("dlq", m, &rules.Headers)
	require.NoError(t, err)
	assert.Equal(t, amqp.Table{"keep": true}, headersOf(&draft))
}

func TestCanaryAlarms(t *testing.T) {
	c := triage.NewCanary(0, 0)
	assert.Empty(t, c.Alarm(1, 1))
	assert.NotEmpty(t, c.Verdict(1, 1))
	assert.Equal(t, []string{"", "3 of the last 10 letters that were sent have died again"}, []string{c.Verdict(10, 2), c.Alarm(10, 3)})
	assert.Equal(t, []bool{true, false}, []bool{c.Alarm(100_000, 40) == "", c.Alarm(100_000, 41) == ""})
}
