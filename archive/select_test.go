package archive_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"coroner/archive"
	"coroner/triage"
	"coroner/triage/wire"
	"coroner/triage/wire/wiretest"
)

func (f *fixture) list(t require.TestingT, selector *triage.Selector, page archive.Page) (ids []int64) {
	require.NoError(t, f.List(f.t.Context(), selector, page, func(l *archive.Letter) { ids = append(ids, l.ID) }))
	return ids
}

var (
	word        = rapid.SampledFrom([]string{"", "a", "A", "a.b", "b", "é", "a\nb", "%", "_", `\`, "'", "]", "\xff", "1.50", "-7", "true"})
	headerValue = rapid.OneOf(word.AsAny(), rapid.SampledFrom([]any{
		int8(-7), true, nil, 1.5, float32(0.1), 1e21, 1e-7, amqp.Decimal{Scale: 2, Value: 150}, []byte("a"), []byte{0xff}, []any{"a"}, noon,
	}))
	pattern = rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{
		"a", "b", "*", "*", "?", ".", "é", "%", "_", `\\`, "'", "[a-é]", "[!a]", `[\]\\-]`, "{a,b*,}", "1.5", "0", "-7", "true", "2026-*Z", "\ufffd",
	}), 0, 3), func(parts []string) string { return strings.Join(parts, "") })
)

var anyMessage = rapid.Custom(func(t *rapid.T) triage.Message {
	headers := amqp.Table{"h": headerValue.Draw(t, "header"), "x-error": word.Draw(t, "error")}
	if rapid.Bool().Draw(t, "died") {
		queue, reason, exchange := word.Draw(t, "origin"), string(rapid.SampledFrom(triage.Reasons).Draw(t, "reason")), word.Draw(t, "exchange")
		headers["x-first-death-queue"], headers["x-first-death-reason"], headers["x-first-death-exchange"] = queue, reason, exchange
		headers["x-death"] = []any{amqp.Table{
			"queue": queue, "reason": reason, "exchange": exchange, "routing-keys": []any{word.Draw(t, "key")}, "count": int64(1), "time": noon,
		}}
	}
	header := wire.Header{Type: word.Draw(t, "type"), Headers: wiretest.Encode(headers)}
	return triage.Message{RoutingKey: "a", Header: string(header.Append(nil, 0))}
})

func TestRoutesInMemoryAndSelectorsInSQLAgree(t *testing.T) {
	f := newFixture(t)
	type stored struct {
		dlq    triage.DLQ
		letter *triage.Letter
	}
	var letters []stored // by id, from 1
	feeds := []*feed{f.subscribe(0), f.subscribe(1)}
	for i := range 12 {
		feed := feeds[i%2]
		feed.rules.Headers.Error = []string{"x-error"}
		batch := feed.batch(rapid.SliceOfN(anyMessage, 25, 25).Example(i)...)
		f.save(batch)
		for _, letter := range batch.Letters {
			letters = append(letters, stored{feed.DLQ, letter})
		}
	}

	partial := 0
	rapid.Check(t, func(t *rapid.T) {
		for range 5 {
			var selector triage.Selector
			for _, key := range rapid.SliceOfN(rapid.SampledFrom(append(triage.MatchKeys, "header", "header")), 1, 2).Draw(t, "keys") {
				value := pattern.Draw(t, key)
				switch key {
				case "reason":
					value = string(rapid.SampledFrom(triage.Reasons).Draw(t, "reason"))
				case "header":
					value = rapid.SampledFrom([]string{"h=", "h=", "x-first-death-queue=", "none="}).Draw(t, "name") + value
				}
				require.NoError(t, selector.Add(triage.Term{Key: key, Value: value}, noon))
			}
			rules := triage.Rules{Routes: []*triage.Route{{Rule: triage.Rule{Match: selector.Match}}}}
			var want []int64
			for i, s := range slices.Backward(letters) {
				if rules.Apply(s.dlq, s.letter).Route != nil {
					want = append(want, int64(i+1))
				}
			}
			if len(want) > 0 && len(want) < len(letters) {
				partial++
			}
			require.Equal(t, want, f.list(t, &selector, archive.Page{}))
			page := archive.Page{Limit: 7}
			require.Equal(t, want[:min(len(want), 7)], f.list(t, &selector, page))
			if len(want) > 7 {
				page.Before = want[6]
				require.Equal(t, want[7:min(len(want), 14)], f.list(t, &selector, page))
			}
			groups, _, err := f.Groups(f.t.Context(), &selector, 0)
			require.NoError(t, err)
			counted := 0
			for _, g := range groups {
				counted += int(g.Letters)
			}
			require.Equal(t, len(want), counted)
		}
	})
	assert.Greater(t, partial, 50, "the selectors must tell letters apart")
}

func TestTheOtherKeysOfASelector(t *testing.T) {
	f := newFixture(t)
	feed := f.subscribe(0)
	feed.rules.Headers.Error = []string{"x-error"}
	feed.rules.Owners = []*triage.Owner{{Rule: triage.Rule{Name: "team", Match: triage.Match{Reasons: []triage.Reason{triage.Expired}}}}}
	f.save(feed.batch(message("one", "100% \x00\xff"), expired("orders", noon)))
	feed.rules.Routes = []*triage.Route{{Rule: triage.Rule{Name: "keep"}, Archive: &triage.Archive{}}}
	f.save(feed.batch(triage.Message{Header: wiretest.Frame(wiretest.Encode(amqp.Table{"x-error": `no "Ann"`}), "", 0)}))
	f.exec(`UPDATE coroner.letter SET received_at = now() - interval '2 days' WHERE id = 1`)
	for terms, want := range map[string][]int64{
		"owner=t*": {2}, "owner=": {3, 1}, "route=keep": {3}, "state=Open": {2, 1}, "state=open,archived&id=1,3": {3, 1}, "group=1,2,3&reason=expired": {2}, "group=99": nil,
		"since=1d": {3, 2}, "until=1d": {1}, "contains=0%": {1}, `contains="Ann"`: {3}, "contains=orders&contains=one": {2, 1}, "contains=%%": nil,
	} {
		var selector triage.Selector
		for term := range strings.SplitSeq(terms, "&") {
			key, value, _ := strings.Cut(term, "=")
			require.NoError(t, selector.Add(triage.Term{Key: key, Value: value}, time.Now()))
		}
		assert.Equal(t, fmt.Sprint(want), fmt.Sprint(f.list(t, &selector, archive.Page{Limit: 10})), terms)
	}
}
