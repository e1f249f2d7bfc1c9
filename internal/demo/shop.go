package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"coroner/internal/harness"
	"coroner/internal/pace"
	"coroner/triage"
)

const configFile = `
owners:
  - {name: billing, match: {origin: [payments, invoices]}}
  - {name: checkout, match: {origin: [orders, quotes]}}
`

// declareShop adds the queues that causeFailures does not.
func declareShop(client *harness.Client) error {
	return errors.Join(
		client.DeclareOrigin("invoices", harness.Classic, "orders.dlq", nil),
		client.Declare("carts", harness.Classic, amqp.Table{"x-message-ttl": 3_600_000}), // for the doctor: it has no DLX
	)
}

// runShop keeps messages dying until ctx ends. Its consumers take most of what is replayed.
func runShop(ctx context.Context, site *harness.Site) error {
	recoverer, err := harness.Dial(site.Vhost.URL)
	if err != nil {
		return err
	}
	defer recoverer.Close()
	isReplayed := func(d amqp.Delivery) bool { return d.Headers[triage.SendHeader] != nil }
	for queue, accepts := range map[string]func(amqp.Delivery) bool{
		"orders": isReplayed, "payments": isReplayed,
		"invoices": func(d amqp.Delivery) bool {
			if isReplayed(d) && !strings.Contains(string(d.Body), "Atlantis") {
				return true
			}
			return recoverer.PublishWithContext(ctx, "", "orders.dlq", false, false, withException(d)) == nil
		},
	} {
		if _, err := site.StartApp(queue, 10, accepts); err != nil {
			return err
		}
	}
	err = makeHistory(ctx, site.Client)
	for n := 10_000; err == nil && pace.Sleep(time.Duration(rand.IntN(500))*time.Millisecond, ctx.Done()); n++ {
		queue := []string{"orders", "orders", "orders", "orders", "invoices", "invoices", "invoices", "quotes"}[rand.IntN(8)]
		err = site.Client.Send(ctx, queue, 1, func(int) amqp.Publishing { return message(queue, n) })
	}
	return errors.Join(err, ctx.Err())
}

func message(queue string, n int) amqp.Publishing {
	m := amqp.Publishing{
		MessageId: fmt.Sprintf("%s-%d", queue, n), CorrelationId: fmt.Sprintf("%08x", rand.Uint32()), AppId: "shop", Timestamp: time.Now(),
		ContentType: "application/json", DeliveryMode: amqp.Persistent, Type: "invoice.due",
		Headers: amqp.Table{"tenant": "eu", "schema": int32(3)},
		Body: fmt.Appendf(nil, `{"order":%d,"country":%q,"lines":[{"sku":"A-%d","quantity":2,"price":19.9}],"gift":false}`,
			n, []string{"Norway", "Chile", "Atlantis"}[n%3], n%97),
	}
	for _, f := range failures {
		if f.origin == queue {
			m.Type = f.messageType
		}
	}
	return m
}

// withException returns a delivery as Spring's RepublishMessageRecoverer would move it.
func withException(d amqp.Delivery) amqp.Publishing {
	kind, text := "java.net.SocketTimeoutException", fmt.Sprintf("the ledger did not answer in %d ms", 5000+rand.IntN(50))
	if strings.Contains(string(d.Body), "Atlantis") {
		kind, text = "shop.tax.UnknownRegionException", `no tax rate for "Atlantis"`
	}
	d.Headers["x-original-exchange"], d.Headers["x-original-routingKey"], d.Headers["x-exception-message"] = "", "invoices", text
	d.Headers["x-exception-stacktrace"] = kind + ": " + text + `
	at shop.billing.InvoiceService.issue(InvoiceService.java:88)
	at shop.billing.InvoiceListener.onMessage(InvoiceListener.java:31)
	at java.base/java.lang.Thread.run(Thread.java:1583)`
	return amqp.Publishing{
		Headers: d.Headers, Body: d.Body, MessageId: d.MessageId, CorrelationId: d.CorrelationId, AppId: d.AppId, Timestamp: d.Timestamp,
		ContentType: d.ContentType, DeliveryMode: d.DeliveryMode, Type: d.Type,
	}
}

// makeHistory publishes messages with death records of the last hour, which only waiting could make real.
func makeHistory(ctx context.Context, client *harness.Client) error {
	n := 1000
	for ago := 59; ago > 0; ago-- {
		perMinute := map[triage.Reason]int{
			triage.Expired:       4 + rand.IntN(7),
			triage.Maxlen:        max(0, 45-7*max(ago-38, 38-ago)) * (8 + rand.IntN(5)) / 10, // a burst
			triage.Rejected:      min(max(0, 6*(17-ago)), 50) * (8 + rand.IntN(5)) / 10,      // a bad release
			triage.DeliveryLimit: rand.IntN(7) / 5 * min(ago/10, 2),
		}
		for _, f := range failures {
			err := client.Send(ctx, f.dlq, 3*perMinute[f.reason], func(int) amqp.Publishing {
				n++
				m := message(f.origin, n)
				m.Timestamp = time.Now().Add(-time.Duration(ago) * time.Minute)
				m.Headers["x-death"] = []any{amqp.Table{
					"reason": string(f.reason), "queue": f.origin, "count": int64(1), "time": m.Timestamp, "exchange": "", "routing-keys": []any{f.origin},
				}}
				return m
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}
