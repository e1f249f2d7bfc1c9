package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"coroner/internal/harness"
	"coroner/triage"
)

func rateMeasurements(rounds int) []measurement {
	// RabbitMQ 4 flags all of these as redelivered, so each is looked up before it is stored.
	rejected := uniform(harness.Quorum, 1, 100_000, 1<<10)
	rejected.reason = triage.Rejected

	traced := uniform(harness.Classic, 1, 100_000, 1<<10)
	traced.reshape = addHeaders
	itemised := uniform(harness.Classic, 1, 10_000, 64<<10)
	itemised.reshape = itemise

	rate := func(name string, b backlog) measurement {
		return measurement{name, func(ctx context.Context, servers harness.Servers) (string, error) {
			return compareRates(ctx, servers, b, rounds)
		}}
	}
	return []measurement{
		rate("1 KiB classic", uniform(harness.Classic, 1, 100_000, 1<<10)),
		rate("1 KiB quorum", uniform(harness.Quorum, 1, 100_000, 1<<10)),
		rate("1 KiB rejected, quorum", rejected),
		rate("1 KiB with headers, classic", traced),
		rate("100 B classic", uniform(harness.Classic, 1, 100_000, 100)),
		rate("100 B quorum", uniform(harness.Quorum, 1, 100_000, 100)),
		rate("64 KiB classic", uniform(harness.Classic, 1, 10_000, 64<<10)),
		rate("64 KiB quorum", uniform(harness.Quorum, 1, 10_000, 64<<10)),
		rate("64 KiB compressible, classic", itemised),
		rate("200 DLQs classic", uniform(harness.Classic, 200, 500, 1<<10)),
		rate("200 DLQs quorum", uniform(harness.Quorum, 200, 500, 1<<10)),
	}
}

// compareRates gives each consumer its own copy of the backlog.
func compareRates(ctx context.Context, servers harness.Servers, b backlog, rounds int) (string, error) {
	var cpu []float64
	result, err := compare(rounds, contender{"discard", func() (rate float64, err error) {
		err = b.with(ctx, servers, func(site *harness.Site) error {
			started := time.Now()
			return discardAll(site.Settings, b.perDLQ(), func() { rate = perSecond(b.total(), started) })
		})
		return rate, err
	}}, contender{"coroner", func() (float64, error) {
		rate, used, err := b.drainRate(ctx, servers, "")
		cpu = append(cpu, float64(used.Microseconds())/float64(b.total()))
		return rate, err
	}})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s  %5.1f µs of coroner CPU a letter", result, median(cpu)), nil
}

// drainRate drains the backlog with a config file, and returns the letters a second and the CPU time used.
func (b backlog) drainRate(ctx context.Context, servers harness.Servers, config string) (rate float64, cpu time.Duration, err error) {
	err = b.with(ctx, servers, func(site *harness.Site) error {
		if err := site.Configure(cmp.Or(config, "routes: []")); err != nil {
			return err
		}
		started := time.Now()
		coroner, err := drain(ctx, site, b.total())
		if err != nil {
			return err
		}
		rate = perSecond(b.total(), started)
		err = finish(ctx, site, coroner, b.total())
		cpu = coroner.CPU()
		return err
	})
	return rate, cpu, err
}

// discardAll is the yardstick: for each DLQ, a plain client that stores nothing.
// It calls done when the last ack is sent, before it closes the connections.
func discardAll(settings harness.Settings, each int, done func()) error {
	connections := make([]*amqp.Connection, len(settings.Queues))
	var consumers errgroup.Group
	for i, queue := range settings.Queues {
		consumers.Go(func() (err error) {
			if connections[i], err = amqp.Dial(settings.AMQPURL); err != nil {
				return err
			}
			return discard(connections[i], queue, each)
		})
	}
	if err := consumers.Wait(); err != nil {
		return err
	}
	done()
	for _, connection := range connections {
		consumers.Go(connection.Close)
	}
	return consumers.Wait()
}

func discard(connection *amqp.Connection, queue string, n int) error {
	const prefetch, ackEvery = 2000, 500
	channel, err := connection.Channel()
	if err != nil {
		return err
	}
	if err := channel.Qos(prefetch, 0, false); err != nil {
		return err
	}
	deliveries, err := channel.Consume(queue, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	for delivery := range deliveries {
		if delivery.DeliveryTag == uint64(n) {
			return delivery.Ack(true)
		}
		if delivery.DeliveryTag%ackEvery == 0 {
			if err := delivery.Ack(true); err != nil {
				return err
			}
		}
	}
	return errors.New("the discard consumer lost its connection")
}
