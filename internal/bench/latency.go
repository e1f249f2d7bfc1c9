package main

import (
	"context"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"coroner/internal/harness"
)

func latencyMeasurements() []measurement {
	return []measurement{
		{"lone letter, classic", uniform(harness.Classic, 1, 1, 1<<10).latency},
		{"lone letter, quorum", uniform(harness.Quorum, 1, 1, 1<<10).latency},
	}
}

// latency times letters one by one, from just before the publish that kills
// each until a query returns it.
func (b backlog) latency(ctx context.Context, servers harness.Servers) (result string, err error) {
	const letters, gap = 500, 20 * time.Millisecond
	err = b.with(ctx, servers, func(site *harness.Site) error {
		coroner, err := drain(ctx, site, b.total())
		if err != nil {
			return err
		}
		orders := harness.Orders("lone", 1<<10)
		samples := make([]float64, letters)
		for i := range samples {
			time.Sleep(gap)
			took, err := timeOneLetter(ctx, site, orders(i))
			if err != nil {
				return err
			}
			samples[i] = took.Seconds() * 1000
		}
		result = fmt.Sprintf("median %.1f ms, p99 %.1f ms, of %d", median(samples), quantile(samples, 0.99), letters)
		return finish(ctx, site, coroner, b.total()+letters)
	})
	return result, err
}

func timeOneLetter(ctx context.Context, site *harness.Site, message amqp.Publishing) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	started := time.Now()
	err := site.Client.PublishWithContext(ctx, "", originName(0), false, false, message)
	for stored := false; err == nil && !stored; time.Sleep(200 * time.Microsecond) {
		err = site.SQL.QueryRow(ctx, `SELECT EXISTS (SELECT FROM coroner.dead_letters WHERE message_id = $1)`, message.MessageId).Scan(&stored)
	}
	return time.Since(started), err
}
