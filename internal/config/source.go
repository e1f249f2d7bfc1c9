package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"coroner/consumer"
	"coroner/internal/broker"
)

const (
	// maxQueues is far above real use, where each DLQ takes a connection.
	maxQueues         = 5000
	maxQueueNameBytes = 255
)

// Source returns the source named default.
func (e Env) Source() (consumer.Source, error) {
	endpoint, endpointErr := e.endpoint()
	queues, queuesErr := e.queues()
	limit, limitErr := e.deliveryLimit()
	source := consumer.Source{Name: "default", Endpoint: endpoint, Queues: queues, DeliveryLimit: limit}
	return source, errors.Join(endpointErr, queuesErr, limitErr)
}

func (e Env) endpoint() (broker.Endpoint, error) {
	if e.AMQPURL == "" {
		return broker.Endpoint{}, errors.New("CORONER_AMQP_URL is not set; set it to the broker, as amqp://user:password@host:5672/vhost")
	}
	endpoint, err := broker.ParseURL(string(e.AMQPURL))
	if err != nil {
		return endpoint, fmt.Errorf("CORONER_AMQP_URL %w", err)
	}
	return endpoint, nil
}

func (e Env) queues() ([]string, error) {
	var queues []string
	for name := range strings.FieldsFuncSeq(string(e.Queues), func(r rune) bool { return r == ',' || r == '\n' }) {
		switch name = unwrap(name); {
		case name == "" || slices.Contains(queues, name):
		case strings.Contains(name, "://") && strings.Contains(name, "@"):
			return nil, errors.New("CORONER_QUEUES holds a URL; give it queue names, and put the URL in CORONER_AMQP_URL")
		case len(name) > maxQueueNameBytes:
			return nil, fmt.Errorf("CORONER_QUEUES has a name of %d bytes, starting %.30q, and RabbitMQ allows %d; separate names with commas",
				len(name), name, maxQueueNameBytes)
		case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
			return nil, fmt.Errorf("CORONER_QUEUES has the name %q, which is not printable UTF-8; separate names with commas", name)
		case len(queues) == maxQueues:
			return nil, fmt.Errorf("CORONER_QUEUES names more than %d queues; divide them among several processes", maxQueues)
		default:
			queues = append(queues, name)
		}
	}
	if len(queues) == 0 {
		return nil, errors.New("CORONER_QUEUES names no queue; set it to the DLQs to drain, as orders.dlq,billing.dlq")
	}
	return queues, nil
}

func (e Env) deliveryLimit() (int, error) {
	const rabbitMQDefault = "20"
	limit, err := strconv.ParseInt(cmp.Or(string(e.DeliveryLimit), rabbitMQDefault), 10, 32)
	if err != nil || limit < 1 {
		return 0, fmt.Errorf("CORONER_DELIVERY_LIMIT is %q; set it to the lowest delivery limit of the DLQs, 1 or more, "+
			"or to 1000000 if they have none", e.DeliveryLimit)
	}
	return int(limit), nil
}
