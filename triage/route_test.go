package triage_test

import (
	"encoding/json"
	"fmt"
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

var (
	euOrders = triage.DLQ{Source: "eu", Vhost: "/", Queue: "orders.dlq"}
	died     = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)
)

func rejectedOrder(body string) *triage.Letter {
	header := wire.Header{Type: "order.placed", AppID: "shop", Priority: 4, Headers: wiretest.Encode(amqp.Table{
		"x-death": []any{amqp.Table{
			"reason": "rejected", "queue": "orders", "exchange": "shop", "routing-keys": []any{"order.eu"}, "count": int64(1), "time": died,
		}},
		"tenant": "eu-1", "x-retries": int16(3), "raw": []byte("text"), "test": true, "client": amqp.Table{"tags": []any{"web"}},
	})}
	return triage.Examine(euOrders, triage.Message{Header: string(header.Append(nil, len(body))), Body: []byte(body)})
}

func TestEveryKeyOfAMatch(t *testing.T) {
	for values, want := range map[string]bool{
		"source:eu dlq:*.dlq origin:orders exchange:shop routing_key:order.* type:order.placed reason:Rejected error:*": true,
		"origin:billing origin:orders": true, "reason:delivery-limit reason:re*": true,
		"header:tenant=eu-* header:x-retries=3 header:raw=text header:test=true header:tenant=us": true, "header:tenant": true,
		"source:us": false, "dlq:orders": false, "origin:orders exchange:": false, "routing_key:order": false, "type:order": false,
		"reason:DeliveryLimit": false, "error:?*": false, "header:tenant=us": false, "header:missing=*": false, "header:client=*": false,
	} {
		route := &triage.Route{}
		for pair := range strings.FieldsSeq(values) {
			key, value, _ := strings.Cut(pair, ":")
			require.NoError(t, route.Match.Add(key, value))
		}
		rules := triage.Rules{Routes: []*triage.Route{route}}
		assert.Equal(t, want, rules.Apply(euOrders, rejectedOrder("")).Route != nil, values)
	}
}

func rulesWhen(t require.TestingT, sources ...string) *triage.Rules {
	rules := &triage.Rules{}
	for _, source := range sources {
		when, err := triage.Compile(source)
		require.NoError(t, err, source)
		rules.Routes = append(rules.Routes, &triage.Route{Rule: triage.Rule{When: when}})
	}
	return rules
}

// evaluate returns true, false or the failure.
func evaluate(t require.TestingT, source, body string) string {
	routing := rulesWhen(t, source).Apply(euOrders, rejectedOrder(body))
	if len(routing.Failures) > 0 {
		require.Nil(t, routing.Route)
		return routing.Failures[0].Err.Error()
	}
	return fmt.Sprint(routing.Route != nil)
}

func TestConditionsSeeTheVerdictPropertiesHeadersAndBody(t *testing.T) {
	const body = "\ufeff" + ` {"amount": 1200.5, "id": 9007199254740993, "n": 2, "items": [{"sku": "\u00e9"}, {"sku": null}]} `
	for _, source := range []string{
		`source == "eu" && vhost == "/" && dlq == "orders.dlq" && origin == "orders" && exchange == "shop" && routing_key == "order.eu"`,
		`reason in ["rejected", "expired"] && death_count == 1 && !looping && attempt == 0 && died_at == timestamp("2026-03-01T12:00:00Z")`,
		`message_type.startsWith("order.") && properties.app_id.upperAscii() == "SHOP" && properties.priority > 3 && properties.reply_to == ""`,
		`headers.tenant == "eu-1" && headers["x-retries"] >= 3.0 && headers.raw == "text" && headers.test && "web" in headers.client.tags`,
		`headers["x-death"][0].time == died_at && !has(headers.missing) && headers.?missing.orValue(1) == 1`,
		`body.amount > 1000 && body.n == 2 && body.amount * body.n == 2401.0 && body.id == 9007199254740993 && body.id != 9007199254740992`,
		`body.items.exists(i, i.sku == "é") && body.items[1] == {"sku": null} && size(body) == 4 && !has(body.missing)`,
		`body_text.contains("sku") && body_size > 50`,
	} {
		assert.Equal(t, "true", evaluate(t, source, body), source)
	}
	assert.Equal(t, "false", evaluate(t, `body.amount > 2000`, body))
}

func TestConditionThatFailsIsNoMatch(t *testing.T) {
	list := func(n int) string { return "[" + strings.Repeat("1,", n-1) + "1]" }
	for _, c := range []struct{ source, body, want string }{
		{`body.amount > 1`, `{}`, "no such key"},
		{`body.amount > 1`, `{"amount": "2"}`, "no such overload"},
		{`body.amount > 1`, `{"amount": 2, "cut`, "not JSON"},
		{`body.amount > 1`, `{"amount": 2} x`, "not JSON"},
		{`body.amount > 1`, strings.Repeat("[", 1<<20), "not JSON"},
		{`body.amount`, `{"amount": 2}`, "not true or false"},
		{`body_text == ""`, "\xff", "not text"},
		{`size(body) > 0`, list(250_001), "250,000 values"},
		{`body.all(a, body.all(b, a == b))`, list(2000), "cost limit"},
		{`body.amount > 1`, `{"amount": 2, "unopened": ` + list(1<<20) + `}`, "true"},
		{`body.all(a, a == 1)`, list(50_000), "true"},
	} {
		assert.Contains(t, evaluate(t, c.source, c.body), c.want, c.source)
	}

	rules := rulesWhen(t, `body.missing`, `body_size > 0`)
	assert.Same(t, rules.Routes[1], rules.Apply(euOrders, rejectedOrder(`{}`)).Route, "the next route is tried")
	assert.False(t, rulesWhen(t, `headers.body == "body"`).ReadsBody())
}

func TestConditionThatCannotWorkDoesNotCompile(t *testing.T) {
	for source, want := range map[string]string{
		`body.amount >`: "does not compile", `amount > 1`: "use one of source", `origin`: "gives a string", `origin > 1`: "no matching overload",
		`type == "a"`: "message_type", `reason == "Expired"`: "is not a reason", `reason in ["maxlen", "ttl"]`: `"ttl" is not a reason`,
		`properties.appId == ""`: "no property appId", `origin.matches("(")`: "does not compile",
		strings.Repeat("looping || ", 1000) + "looping": "size exceeds limit",
	} {
		_, err := triage.Compile(source)
		assert.ErrorContains(t, err, want, source)
	}
}

func FuzzBody(f *testing.F) {
	f.Add(`{"a": [1, "b", {"c": null}], "a": true}`)
	rules := rulesWhen(f, `body == body`)
	f.Fuzz(func(t *testing.T, body string) {
		if len(body) < 200 && !strings.HasPrefix(body, "\ufeff") {
			require.Equal(t, json.Valid([]byte(body)), rules.Apply(euOrders, rejectedOrder(body)).Route != nil)
		}
	})
}

func TestWaitsGrowWithinTheirJitterAndAgeCountsFromTheFirstDeath(t *testing.T) {
	handler := triage.DefaultRepublish
	handler.MaxAttempts = 1000
	letter := rejectedOrder("")
	letter.Route = &triage.Route{Republish: &handler}
	for attempt, want := range map[int]time.Duration{0: 10 * time.Second, 2: 40 * time.Second, 999: time.Hour} {
		letter.Attempt = attempt
		assert.Equal(t, want, letter.Dispose(died, 0).Schedule.DueAt.Sub(died))
		assert.Equal(t, want*11/10, letter.Dispose(died, 1).Schedule.DueAt.Sub(died))
	}

	letter.Attempt, handler.Delay = 0, 24*time.Hour
	assert.Equal(t, triage.Scheduled, letter.Dispose(died.Add(59*time.Minute), 1).State, "the default does not count the delay")
	assert.Equal(t, triage.Open, letter.Dispose(died.Add(61*time.Minute), 1).State)

	handler.Delay, handler.MaxAge, letter.Attempt = time.Minute, 10*time.Minute, 1
	assert.Equal(t, triage.Scheduled, letter.Dispose(died, 0).State)
	letter.FirstDied = died.Add(-9 * time.Minute)
	assert.Contains(t, letter.Dispose(died, 0).Why, "max_age (10m)")
}

func TestResendKeepsEveryOtherByte(t *testing.T) {
	id := triage.SendID{LetterID: 7, Nonce: 255}
	rapid.Check(t, func(t *rapid.T) {
		kept := wiretest.Encode(wiretest.Tables().Draw(t, "headers")) + "\x04longL12345678\x04longV" // which the library cannot write
		key := wiretest.Text().Draw(t, "key")
		spent := wiretest.Encode(amqp.Table{
			"x-death": []any{amqp.Table{"queue": "q", "routing-keys": []any{key, "cc"}}}, "x-first-death-queue": "q", "x-last-death-reason": "r",
			"CC": 1, "BCC": 1, "x-delivery-count": 1, "x-acquired-count": 1, triage.SendHeader: "1-1",
		})
		header := wire.Header{Headers: spent + kept, UserID: "coroner", Expiration: "1", MessageID: wiretest.Text().Draw(t, "id")}
		out, err := triage.Resend("dlq", triage.Message{Header: string(header.Append(nil, 1)), RoutingKey: "dlq", Body: []byte("b")}, id, "coroner", &triage.OwnHeaders{})
		require.NoError(t, err)

		header.Headers, header.Expiration = kept+"\x0ex-coroner-sendS\x00\x00\x00\x047-ff", ""
		require.Equal(t, triage.Outgoing{ID: id, RoutingKey: key, Header: header.Append(nil, 1), Body: []byte("b")}, out)
		require.Equal(t, id, triage.Examine(euOrders, triage.Message{Header: string(out.Header)}).Sent)
	})
}

func BenchmarkFiftyRoutes(b *testing.B) {
	rules := &triage.Rules{}
	for i := range 50 {
		route := &triage.Route{}
		if i%5 == 0 {
			route = rulesWhen(b, []string{`body.amount > 5000`, `headers.tenant == "us"`}[i%2]).Routes[0]
		} else {
			require.NoError(b, route.Match.Add("origin", fmt.Sprintf("team-%d.*", i)))
		}
		rules.Routes = append(rules.Routes, route)
	}
	letter := rejectedOrder(`{"order": 1, "amount": 2, "note": "` + strings.Repeat("x", 1000) + `"}`)
	b.ReportAllocs()
	for b.Loop() {
		rules.Apply(euOrders, letter)
	}
}
