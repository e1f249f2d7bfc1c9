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
	maxQueues         = consumer.MaxQueues
	maxQueueNameBytes = 255
	// defaultDeliveryLimit is that of a quorum queue on RabbitMQ 4.
	defaultDeliveryLimit = 20
)

const defaultSource = "default"

// source returns the source named default.
func (e Env) source() (consumer.Source, error) {
	endpoint, endpointErr := e.endpoint()
	queues, queuesErr := e.queues()
	limit, limitErr := e.deliveryLimit()
	source := consumer.Source{Name: defaultSource, Endpoint: endpoint, Queues: queues, DeliveryLimit: limit}
	managementErr := e.management(&source, endpointErr == nil)
	return source, errors.Join(endpointErr, queuesErr, limitErr, managementErr)
}

func (e Env) endpoint() (broker.Endpoint, error) {
	if e.AMQPURL == "" {
		return broker.Endpoint{}, errors.New("CORONER_AMQP_URL is not set; set it to the broker, as amqp://user:password@host:5672/vhost, " +
			"or list sources in a file named by CORONER_CONFIG")
	}
	endpoint, err := broker.ParseURL(string(e.AMQPURL))
	if err != nil {
		return endpoint, fmt.Errorf("CORONER_AMQP_URL %w", err)
	}
	return endpoint, nil
}

func (e Env) queues() ([]string, error) {
	var queues queueList
	for _, name := range splitNames(string(e.Queues)) {
		if err := queues.add(name); err != nil {
			return nil, fmt.Errorf("CORONER_QUEUES %w", err)
		}
	}
	if len(queues) == 0 && len(splitGlobs(string(e.Discover))) == 0 {
		return nil, errors.New("CORONER_QUEUES names no queue; set it to the DLQs to drain, as orders.dlq,billing.dlq, or set CORONER_DISCOVER")
	}
	return queues, nil
}

// splitNames divides a list that was given as one text.
func splitNames(list string) (names []string) {
	for name := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == '\n' }) {
		if name = unwrap(name); name != "" {
			names = append(names, name)
		}
	}
	return names
}

type queueList []string

// add ignores a repeat. Its errors complete a sentence about the list.
func (l *queueList) add(name string) error {
	switch {
	case slices.Contains(*l, name):
		return nil
	case len(*l) == maxQueues:
		return fmt.Errorf("names more than %d queues; divide them among several processes", maxQueues)
	}
	err := CheckQueueName(name)
	if err == nil {
		*l = append(*l, name)
	}
	return err
}

// CheckQueueName returns an error that completes a sentence about what holds the name.
func CheckQueueName(name string) error {
	switch {
	case strings.Contains(name, "://") && strings.Contains(name, "@"):
		return errors.New("holds a URL; give it queue names")
	case name == "":
		return errors.New("has an empty name; give a queue's name")
	case len(name) > maxQueueNameBytes:
		return fmt.Errorf("has a name of %d bytes, starting %.30q, and RabbitMQ allows %d; separate names with commas",
			len(name), name, maxQueueNameBytes)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("has the name %q, which is not printable UTF-8; separate names with commas", name)
	}
	return nil
}

func (e Env) deliveryLimit() (int, error) {
	limit, err := strconv.ParseInt(cmp.Or(string(e.DeliveryLimit), strconv.Itoa(defaultDeliveryLimit)), 10, 32)
	if err != nil || limit < 1 {
		return 0, fmt.Errorf("CORONER_DELIVERY_LIMIT is %q; set it to the lowest delivery limit of the DLQs, 1 or more, "+
			"or to 1000000 if they have none", e.DeliveryLimit)
	}
	return int(limit), nil
}
