package chaos

import (
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"coroner/internal/harness"
	"coroner/triage"
)

// stream is the messages that die in one queue, and what Coroner should make of them.
type stream struct {
	origin, dlq string
	reason      triage.Reason
	route       string
	state       triage.State // in the end
}

var (
	quotes   = &stream{"quotes", "quotes.dlq", triage.Expired, "archive", triage.Archived}
	audits   = &stream{"audits", "shop.dlq", triage.Expired, "", triage.Open}
	payments = &stream{"payments", "shop.dlq", triage.Expired, "feed", triage.Archived}
	orders   = &stream{"orders", "orders.dlq", triage.Rejected, "retry", triage.Republished}

	streams = []*stream{quotes, audits, payments, orders}
	dlqs    = []string{"quotes.dlq", "shop.dlq", "orders.dlq"}
)

// configFile has the two webhooks' URLs and secrets left to fill in.
const configFile = `
webhooks:
  oncall: {format: json, url: "%s", secret: "%s", group_wait: 1s, group_interval: 2s}
  ledger: {format: json, url: "%s", secret: "%s", each_letter: true}
notify: oncall
routes:
  - {name: archive, match: {origin: quotes}, archive: {}}
  - {name: feed, match: {origin: payments}, archive: {}, webhook: ledger}
  - {name: retry, match: {origin: orders}, republish: {delay: 200ms, rate: 0, max_depth: 5000, max_age: 7d}}
`

// declare makes the origin. Dead-lettering is at least once, so that the broker itself loses nothing.
func (s *stream) declare(client *harness.Client) error {
	arguments := amqp.Table{"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish", "x-delivery-limit": 1_000_000}
	if s.reason == triage.Expired {
		arguments["x-message-ttl"] = 1
	}
	return client.DeclareOrigin(s.origin, harness.Quorum, s.dlq, arguments)
}

// message is the number of one that the campaign publishes. All else about it follows from that.
type message int

func (m message) stream() *stream {
	switch share := m % 20; {
	case share < 2:
		return orders
	case share < 3:
		return payments
	case share < 6:
		return audits
	}
	return quotes
}

// diesTwice reports whether the application also rejects its first re-publish.
func (m message) diesTwice() bool { return m%100 == 0 }

func (m message) id() string { return m.stream().origin + "-" + strconv.Itoa(int(m)) }

func (m message) body() []byte {
	hash := fnv.New128a()
	hash.Write([]byte(m.id()))
	return fmt.Appendf(nil, `{"number":%d,"amount":%d,"note":"%s"}`, m, 10+m*37%2000, strings.Repeat(fmt.Sprintf("%x", hash.Sum(nil)), 1+int(m%11)))
}

func (m message) publishing() amqp.Publishing {
	return amqp.Publishing{MessageId: m.id(), ContentType: "application/json", DeliveryMode: amqp.Persistent, Body: m.body()}
}

// parseMessage reports false for an id that no message has.
func parseMessage(id string) (message, bool) {
	_, digits, _ := strings.Cut(id, "-")
	n, err := strconv.Atoi(digits)
	return message(n), err == nil && n >= 0 && message(n).id() == id
}
