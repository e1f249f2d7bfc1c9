package framework

import (
	"encoding/base64"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"coroner/triage/wire"
)

// example is a delivery, what is read of it, and what Undo leaves.
type example struct {
	name                 string
	queue, exchange, key string
	properties           wire.Header
	kept, marks          amqp.Table // the headers that Undo leaves and removes
	body                 string

	want      Report
	changed   amqp.Table // the headers that Undo adds or replaces
	unwrapped *unwrapped // for an envelope
}

type unwrapped struct {
	properties wire.Header
	body       string
}

var failedAt = time.Date(2026, time.March, 4, 5, 6, 7, 0, time.UTC)

func merge(tables ...amqp.Table) amqp.Table {
	merged := amqp.Table{}
	for _, table := range tables {
		maps.Copy(merged, table)
	}
	return merged
}

// died is an x-death of one entry, that long after failedAt.
func died(reason, queue string, after time.Duration) amqp.Table {
	return amqp.Table{"x-death": []any{amqp.Table{
		"reason": reason, "queue": queue, "count": int64(1), "time": time.Unix(failedAt.Add(after).Unix(), 0),
	}}}
}

// from returns r with the exchange and routing key that the message first had.
func from(exchange, key string, r Report) Report {
	r.Exchange, r.HasExchange = exchange, true
	return keyed(key, r)
}

func keyed(key string, r Report) Report {
	r.RoutingKey, r.HasRoutingKey = key, true
	return r
}

func springExamples() []example {
	marks := func(exchange, key string) amqp.Table {
		return amqp.Table{
			"x-original-exchange": exchange, "x-original-routingKey": key, "retry-count": int64(2), "x-exception-message": "no stock",
			"x-exception-stacktrace": "org.ListenerFailed: threw\n\tat a.b\nCaused by: a.Outer: x\nCaused by: shop.NoStock: no stock\n\tat c.d",
		}
	}
	want := func(framework, origin string) Report {
		return Report{Framework: framework, Moved: true, Origin: origin, ErrorType: "shop.NoStock", ErrorMessage: "no stock"}
	}
	typed := want("spring", "orders")
	typed.MessageType = "shop.Order"
	return []example{
		{name: "default exchange", marks: marks("", "orders"), kept: amqp.Table{"__TypeId__": "shop.Order"}, want: from("", "orders", typed)},
		{name: "no queue recorded", queue: "placed.dlq", exchange: "errors", key: "placed",
			marks: marks("shop", "placed"), want: from("shop", "placed", want("spring", ""))},
		{name: "cloud stream", queue: "shop.billing.dlq", exchange: "DLX", key: "shop.billing",
			marks: marks("shop", "k"), want: from("shop", "k", want("spring-cloud-stream", "shop.billing"))},
		{name: "cloud stream partition", queue: "p.shop.billing.dlq", exchange: "p.DLX", key: "p.shop.billing-12",
			marks: marks("shop", "k"), want: from("shop", "k", want("spring-cloud-stream", "p.shop.billing-12"))},
		{name: "cloud stream with its own key", queue: "shop.billing.dlq", exchange: "DLX", key: "shop.billing-dead",
			marks: marks("shop", "k"), want: from("shop", "k", want("spring", ""))},
		{name: "rejected elsewhere since", kept: merge(marks("", "orders"), died("rejected", "audit", 0))},
	}
}

func massTransitExamples() []example {
	fault := func(address string) amqp.Table {
		return amqp.Table{
			"MT-Reason": "fault", "MT-Fault-InputAddress": address, "MT-Fault-ExceptionType": "Shop.NoStock", "MT-Fault-Message": []byte("none"),
			"MT-Fault-Timestamp": "2026-03-04T05:06:07.0000000Z", "MT-Fault-MessageType": "Shop.Order",
			"MT-Host-MachineName": "a", "MT-Redelivery-Count": int32(3),
		}
	}
	want := func(origin string) Report {
		return keyed("", Report{Framework: "masstransit", Moved: true, Origin: origin, FailedAt: failedAt,
			MessageType: "Shop.Order", ErrorType: "Shop.NoStock", ErrorMessage: "none"})
	}
	return []example{
		{name: "fault", marks: fault("rabbitmq://host/vhost/orders?bind=true"), kept: amqp.Table{"MT-Fault-Address": "x"}, want: want("orders")},
		{name: "queue option", marks: fault("rabbitmqs://host/exchange?queue=orders"), want: want("orders")},
		{name: "no address", queue: "orders_error", marks: merge(fault(""), amqp.Table{"MT-Fault-Timestamp": failedAt}), want: want("orders")},
		{name: "another transport", queue: "errors", marks: fault("sb://host/orders"), want: want("")},
		{name: "skipped after an old fault", queue: "email_skipped",
			marks:      merge(fault("rabbitmq://host/orders"), amqp.Table{"MT-Reason": "dead-letter"}),
			properties: wire.Header{ContentType: "application/vnd.masstransit+json"}, body: `{"messageType":["urn:message:Shop:Mail"]}`,
			want: keyed("", Report{Framework: "masstransit", Moved: true, Origin: "email", MessageType: "Shop.Mail", Caveat: caveatSkipped})},
	}
}

func nServiceBusExamples() []example {
	kept := amqp.Table{"NServiceBus.EnclosedMessageTypes": "Shop.Order, Shop, Version=1.0;Shop.IEvent"}
	marks := amqp.Table{
		"NServiceBus.FailedQ": "orders", "NServiceBus.TimeOfFailure": "2026-03-04 05:06:07:250000 Z", "NServiceBus.Retries.Timestamp": "x",
		"NServiceBus.ExceptionInfo.ExceptionType": "Shop.NoStock", "NServiceBus.ExceptionInfo.Message": "none",
	}
	want := Report{Framework: "nservicebus", Moved: true, Origin: "orders", FailedAt: failedAt.Add(250 * time.Millisecond),
		MessageType: "Shop.Order", ErrorType: "Shop.NoStock", ErrorMessage: "none"}
	rejectedAgain := want
	rejectedAgain.FailedAt = failedAt.Add(time.Hour)
	return []example{
		{name: "failed", kept: kept, marks: marks, want: want},
		{name: "after a delay, with a slow clock", kept: merge(kept, died("expired", "nsb.delay", 5*time.Second)), marks: marks, want: want},
		{name: "rejected long before", kept: merge(kept, died("rejected", "audit", -time.Hour)), marks: marks, want: want},
		{name: "rejected in the origin since", kept: merge(kept, died("rejected", "orders", time.Hour)), marks: marks, want: rejectedAgain},
		{name: "overflowed the origin since", kept: merge(kept, died("maxlen", "orders", time.Hour)), marks: marks,
			want: Report{Framework: "nservicebus", MessageType: "Shop.Order"}},
		{name: "expired elsewhere since", kept: merge(kept, marks, died("expired", "audit", time.Hour))},
	}
}

func rebusExamples() []example {
	failed := func(name, details, errorType, message string) example {
		return example{name: name, kept: amqp.Table{"rbs2-msg-type": "Shop.Order, Shop"},
			marks: amqp.Table{"rbs2-error-details": details, "rbs2-source-queue": "orders", "rbs2-delivery-count": "6"},
			want: Report{Framework: "rebus", Moved: true, Origin: "orders", MessageType: "Shop.Order, Shop",
				ErrorType: errorType, ErrorMessage: message}}
	}
	return []example{
		failed("attempts", "2 unhandled exceptions: 3/4/2026 5:06:07 AM +00:00: Shop.NoStock: 7: none\r\n   at A.B()\r\n\r\n3/4/2026", "Shop.NoStock", "7: none"),
		failed("inner", "1 unhandled exceptions: 04.03.2026 05:06:07 +01:00: A.Outer: x\n ---> A.Sql (0x80131904): locked\n   at A", "A.Sql", "locked"),
		failed("prose", "Received message with empty id: no", "", "Received message with empty id: no"),
	}
}

func wolverineExamples() []example {
	marks := func(destination string) amqp.Table {
		return amqp.Table{
			"exception-type": "Shop.NoStock", "exception-message": "none", "exception-stack": "at A", "attempts": "3",
			"failed-at": strconv.FormatInt(failedAt.UnixMilli(), 10), "original-destination": destination,
		}
	}
	want := func(origin, caveat string) Report {
		return Report{Framework: "wolverine", Moved: true, Origin: origin, FailedAt: failedAt, ErrorType: "Shop.NoStock", ErrorMessage: "none", Caveat: caveat}
	}
	return []example{
		{name: "queue", marks: marks("rabbitmq://queue/orders"), want: want("orders", "")},
		{name: "exchange", marks: marks("rabbitmq://exchange/shop"), kept: amqp.Table{"deliver-by": "x"}, want: want("", caveatDeliverBy)},
		{name: "look-alike", kept: amqp.Table{"exception-type": "E", "exception-message": "m", "failed-at": "yesterday"}},
	}
}

func easyNetQExamples() []example {
	want := func(sent, caveat string) Report {
		return from("shop", "placed", Report{Framework: "easynetq", Moved: true, Origin: "orders", FailedAt: failedAt,
			MessageType: "Shop.Order", ErrorType: "Shop.NoStock", ErrorMessage: "none", Sent: sent, Caveat: caveat})
	}
	wrapped := func(name, date, body, properties string, r Report, headers amqp.Table) example {
		return example{name: name, want: r, changed: headers,
			properties: wire.Header{Type: "EasyNetQ.SystemMessages.Error, EasyNetQ", DeliveryMode: 2},
			body: fmt.Sprintf(`{"RoutingKey":"placed","Exchange":"shop","Queue":"orders","DateTime":%q,"Message":%q,
				"Exception":"System.AggregateException: Errors. ---> Shop.NoStock: none\r\n   at A.B()",
				"BasicProperties":{"Type":"Shop.Order","Priority":3,"Timestamp":99,"AppId":null,"Expiration":"00:01:00",%s}}`, date, body, properties),
			unwrapped: &unwrapped{wire.Header{Type: "Shop.Order", Priority: 3, Timestamp: 99}, body}}
	}
	const date, old = "2026-03-04T05:06:07Z", "/Date(1772600767000+0100)/"
	long := strings.Repeat("n", 256)
	return []example{
		wrapped("every type", date, `{"id":7}`, `"Headers":{"a":{"Type":1,"Value":null},"b":{"Type":2,"Value":true},"c":{"Type":3,"Value":255},
			"d":{"Type":4,"Value":-128},"e":{"Type":5,"Value":-2},"f":{"Value":6,"Type":6},"g":{"Type":7,"Value":4294967295},
			"h":{"Type":8,"Value":9007199254740993},"i":{"Type":9,"Value":1.5},"j":{"Type":10,"Value":0.1},"k":{"Type":11,"Value":-1.25},
			"l":{"Type":12,"Value":99},"m":{"Type":13,"Value":"é"},"x-coroner-send":{"Type":14,"Value":"MS1h"},"o":{"Type":17,"Value":"AP8="},
			"p":{"Type":15,"Value":[{"Type":16,"Value":{"q":{"Type":2,"Value":false}}}]}}`, want("1-a", ""), amqp.Table{
			"a": nil, "b": true, "c": uint8(255), "d": int8(-128), "e": int16(-2), "f": int32(6), "g": uint32(4294967295),
			"h": int64(9007199254740993), "i": float32(1.5), "j": 0.1, "k": amqp.Decimal{Scale: 2, Value: -125},
			"l": time.Unix(99, 0), "m": "é", SendHeader: "1-a", "o": []byte{0, 255}, "p": []any{amqp.Table{"q": false}},
		}),
		wrapped("unsendable", date, "{}", `"MessageId":"`+long+`","Headers":{"`+long+`":{"Type":1},"big":{"Type":3,"Value":256},"a":{"Type":1}}`,
			want("", caveatDropped), amqp.Table{"a": nil}),
		wrapped("old", old, "{}", `"Headers":{"x-coroner-send":"MS1h"}`, want("1-a", caveatUntyped), amqp.Table{SendHeader: "MS1h"}),
		wrapped("binary", date, "\uFFFD", `"Headers":null`, want("", caveatBinary), nil),
		wrapped("base64", date, "e30=", `"Headers":{}`, want("", caveatBase64), nil),
		{name: "no message", properties: wire.Header{Type: "EasyNetQ.SystemMessages.Error"}, body: `{"Queue":"orders"}`},
	}
}

func sneakersExamples() []example {
	info := func(attempts int, headers string) string {
		return fmt.Sprintf(`{"error":"none","error_class":"NoStock","num_attempts":%d,"failed_at":"2026-03-04T06:06:07+01:00",
			"properties":{"content_type":"text/plain","delivery_mode":2,"message_id":"m","timestamp":"1970-01-01 01:01:39 +0100","headers":{%s}}}`,
			attempts, headers)
	}
	failed := func(name, queue, info string, r Report, headers amqp.Table) example {
		r.Framework, r.Moved, r.FailedAt, r.ErrorType, r.ErrorMessage = "sneakers", true, failedAt, "NoStock", "none"
		return example{name: name, queue: queue, key: "k", body: "b", marks: amqp.Table{"retry_info": info}, want: keyed("k", r), changed: headers,
			unwrapped: &unwrapped{wire.Header{ContentType: "text/plain", DeliveryMode: 2, MessageID: "m", Timestamp: 99}, "b"}}
	}
	retried := info(6, `"x-coroner-send":"1-a","n":[1,1.5],
		"x-death":[{"reason":"expired","queue":"app-retry"},{"reason":"rejected","queue":"orders","exchange":"shop"}]`)
	var nested any = []any(nil)
	for range maxDepth - 2 {
		nested = []any{nested}
	}
	return []example{
		failed("shared error queue", "app-error", retried, from("shop", "k", Report{Origin: "orders", Sent: "1-a"}),
			amqp.Table{SendHeader: "1-a", "n": []any{int64(1), 1.5}}),
		failed("failed before", "orders-error", `[`+info(1, "")+`,["error","old"]]`, Report{Origin: "orders"}, nil),
		failed("renamed error queue", "failures", info(1, ""), Report{}, nil),
		failed("too deep", "failures", info(1, `"n":`+strings.Repeat("[", 500)+strings.Repeat("]", 500)), Report{Caveat: caveatDropped}, amqp.Table{"n": nested}),
		{name: "look-alike", queue: "orders-error", kept: amqp.Table{"retry_info": `{"num_attempts":2}`}},
	}
}

func rascalExamples() []example {
	routing := amqp.Table{"originalQueue": "orders", "originalExchange": "shop", "originalRoutingKey": "placed", "encryption": amqp.Table{"iv": "x"}}
	marks := amqp.Table{"rascal": merge(routing, amqp.Table{
		"error": amqp.Table{"message": "none", "code": int16(409)}, "redeliveries": int8(1),
		"recovery": amqp.Table{"orders": amqp.Table{"immediateNack": true}},
	})}
	want := from("shop", "placed", Report{Framework: "rascal", Moved: true, Origin: "orders", ErrorType: "409", ErrorMessage: "none"})
	nacked, clean := want, amqp.Table{"rascal": routing}
	nacked.FailedAt = failedAt
	return []example{
		{name: "forwarded", marks: merge(marks, amqp.Table{"CC": []any{"orders.placed"}}), want: want, changed: clean},
		{name: "nacked", marks: marks, kept: died("rejected", "orders", 0), want: nacked, changed: clean},
		{name: "expired before its retry", marks: marks, kept: died("expired", "orders", 0), want: Report{Framework: "rascal"}, changed: clean},
		{name: "nacked by the next queue", kept: merge(marks, died("rejected", "repair", 0))},
		{name: "never failed", kept: clean},
	}
}

// phpBody is what the PHP serializer writes for a message with these stamps.
func phpBody(stamps string) string {
	const envelope = `Symfony\Component\Messenger\Envelope`
	body := php('O', envelope) + ":2:{" + php('s', "\x00"+envelope+"\x00stamps") + ";a:1:{" + stamps + "}" +
		php('s', "\x00"+envelope+"\x00message") + ";" + php('O', `App\Order`) + `:1:{s:1:"a";` + php('O', stampNamespace+failureStamp) + ":0:{}}}"
	return strings.NewReplacer(`\`, `\\`, `"`, `\"`, `'`, `\'`, "\x00", `\0`).Replace(body)
}

func php(kind byte, text string) string { return fmt.Sprintf(`%c:%d:"%s"`, kind, len(text), text) }

func symfonyExamples() []example {
	const message = `it's "gone"; \0 {`
	kept := amqp.Table{"type": `App\Order`, stampHeader + "BusNameStamp": `[{"busName":"b"}]`}
	marks := amqp.Table{
		stampHeader + failureStamp: `[{"originalReceiverName":"async"}]`, stampHeader + "DelayStamp": `[{"delay":0}]`,
		stampHeader + errorStamp:      fmt.Sprintf(`[{"exceptionClass":"Old"},{"exceptionClass":"App\\NoStock","exceptionMessage":%q}]`, message),
		stampHeader + redeliveryStamp: `[{"retryCount":0,"redeliveredAt":"2026-03-04T05:06:07+00:00"}]`,
	}
	field := func(name, value string) string {
		return php('s', "\x00"+stampNamespace+errorStamp+"\x00"+name) + ";" + php('s', value) + ";"
	}
	body := phpBody(`i:0;C:1:"X":3:{a;}}i:1;N;i:2;` + php('O', stampNamespace+failureStamp) + ":0:{}i:3;" + php('O', stampNamespace+errorStamp) +
		":2:{" + field("exceptionClass", `App\NoStock`) + field("exceptionMessage", message) + "}")
	want := func(origin string, at time.Time, caveat string) Report {
		return Report{Framework: "symfony", Moved: true, Origin: origin, FailedAt: at, Caveat: caveat,
			MessageType: `App\Order`, ErrorType: `App\NoStock`, ErrorMessage: message}
	}
	return []example{
		{name: "headers", key: "orders", kept: merge(kept, died("expired", "delay_orders_1000_retry", 0)), marks: marks, want: want("orders", failedAt, "")},
		{name: "key of the failure queue", queue: "failed", key: "failed", kept: kept, marks: marks, want: want("", failedAt, "")},
		{name: "body", key: "orders", body: body, want: want("orders", time.Time{}, caveatFailureStamp)},
		{name: "base64", key: "orders", body: base64.StdEncoding.EncodeToString([]byte(body)), want: want("orders", time.Time{}, caveatFailureStamp)},
		{name: "expired in the failure queue", key: "dead", kept: died("expired", "failed", 0), body: body, want: want("", time.Time{}, caveatFailureStamp)},
		{name: "rejected, with a stamp in its content", key: "k", kept: died("rejected", "orders", 0), body: phpBody(""),
			want: Report{Framework: "symfony", MessageType: `App\Order`, Caveat: caveatStillRetried}},
	}
}

func celeryExamples() []example {
	task := amqp.Table{"task": "shop.charge", "id": "1", "root_id": "1", "lang": "py", "origin": "gen1@host", "expires": nil}
	return []example{
		{name: "retried", kept: task, marks: amqp.Table{"retries": int32(3)}, changed: amqp.Table{"retries": int32(0)},
			want: Report{Framework: "celery", MessageType: "shop.charge"}},
		{name: "expires", kept: merge(task, amqp.Table{"expires": "2026-03-04T05:06:07"}),
			want: Report{Framework: "celery", MessageType: "shop.charge", Caveat: caveatExpires}},
		{name: "look-alike", kept: amqp.Table{"task": "translate", "id": "1", "lang": "de", "type": "t", "retries": int32(3)}},
	}
}

func dramatiqExamples() []example {
	body := func(options string) string {
		return `{"queue_name":"orders","actor_name":"charge","args":[1e400],"options":{` + options + `},"message_id":"m"}`
	}
	const trace = `Traceback (most recent call last):\n  File \"a\"\nKeyError: 1\n\nDuring handling:\n\n` +
		`Traceback (most recent call last):\n  File \"a\"\n    raise\nshop.NoStock: none\nleft\n`
	return []example{
		{name: "first attempt", body: body(""), want: Report{Framework: "dramatiq", MessageType: "charge"}},
		{name: "retried", body: body(`"retries":3,"traceback":"` + trace + `"`),
			want: Report{Framework: "dramatiq", MessageType: "charge", ErrorType: "shop.NoStock", ErrorMessage: "none", Caveat: caveatRetriesSpent}},
		{name: "delay queue", kept: died("rejected", "orders.DQ", 0), body: body(""),
			want: Report{Framework: "dramatiq", MessageType: "charge", Caveat: caveatDelayQueue}},
		{name: "look-alike", queue: "orders.XQ", body: `{"queue_name":"orders"}`},
	}
}

var examples = map[string][]example{
	"spring": springExamples(), "masstransit": massTransitExamples(), "nservicebus": nServiceBusExamples(), "rebus": rebusExamples(),
	"wolverine": wolverineExamples(), "easynetq": easyNetQExamples(), "sneakers": sneakersExamples(), "rascal": rascalExamples(),
	"symfony": symfonyExamples(), "celery": celeryExamples(), "dramatiq": dramatiqExamples(),
}
