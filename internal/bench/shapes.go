package main

import (
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// addHeaders gives a message the properties and headers that an instrumented application would.
func addHeaders(m *amqp.Publishing) {
	m.Type = fmt.Sprintf("order.step-%d", m.Body[len(m.Body)-3]%16)
	m.CorrelationId, m.AppId, m.Timestamp = "request-"+m.MessageId, "checkout", time.Now()
	m.Headers = amqp.Table{
		"traceparent": fmt.Sprintf("00-%x-%x-01", m.Body[100:116], m.Body[116:124]),
		"tenant":      "eu-west-17",
		"schema":      int32(3),
		"sampled":     true,
		"tags":        []any{"web", "returning"},
		"client":      amqp.Table{"name": "storefront", "version": "12.4.1"},
	}
}

// itemise replaces a body with a JSON list of about the same size, which
// compresses as real documents do. Each line keeps a little of the random padding.
func itemise(m *amqp.Publishing) {
	padding := m.Body[64:]
	body := append(make([]byte, 0, len(m.Body)+128), '[')
	for line := 0; len(body) < len(m.Body); line++ {
		body = fmt.Appendf(body, `{"line":%d,"sku":"%s","quantity":%d,"currency":"EUR","warehouse":"north","gift":false},`,
			line, padding[8*line:8*line+8], padding[line]%5)
	}
	body[len(body)-1] = ']'
	m.Body = body
}

// ofKinds returns a function that gives messages that many types, in turn.
func ofKinds(kinds int) func(*amqp.Publishing) {
	n := 0
	return func(m *amqp.Publishing) {
		n++
		m.Type = fmt.Sprint("kind-", n%kinds)
	}
}
