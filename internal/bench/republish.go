package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"coroner/internal/harness"
	"coroner/triage"
)

func republishMeasurements(rounds int) []measurement {
	rejected := func(kind harness.QueueType, origins, letters, size int) backlog {
		b := uniform(harness.Classic, origins, letters, size)
		b.origin = kind
		return b
	}
	rate := func(name string, b backlog, way way) measurement {
		return measurement{name, func(ctx context.Context, servers harness.Servers) (string, error) {
			return compare(rounds,
				contender{"bare", func() (float64, error) { return b.publishRate(ctx, servers, way) }},
				contender{"coroner", func() (float64, error) { return b.republishRate(ctx, servers) }})
		}}
	}
	return []measurement{
		rate("re-publish 1 KiB to classic", rejected(harness.Classic, 1, 100_000, 1<<10), sameWay),
		rate("re-publish 1 KiB to quorum", rejected(harness.Quorum, 1, 100_000, 1<<10), sameWay),
		rate("re-publish 64 KiB to classic", rejected(harness.Classic, 1, 10_000, 64<<10), sameWay),
		rate("re-publish to 50 classic queues", rejected(harness.Classic, 50, 2000, 1<<10), sameWay),
		rate("re-publish, shortest way, classic", rejected(harness.Classic, 1, 100_000, 1<<10), shortestWay),
		rate("re-publish, shortest way, quorum", rejected(harness.Quorum, 1, 100_000, 1<<10), shortestWay),
		rejected(harness.Classic, 1, 100_000, 1<<10).replay("replay 1 KiB to classic", rounds),
		rejected(harness.Quorum, 1, 100_000, 1<<10).replay("replay 1 KiB to quorum", rounds),
		{"due letter, 400,000 scheduled", uniform(harness.Classic, 1, 400_000, 1<<10).lateness},
	}
}

// deliveryRate times send, until consumers that acknowledge each message have had the whole backlog.
func (b backlog) deliveryRate(ctx context.Context, site *harness.Site, send func() error) (float64, error) {
	var apps []*harness.App
	for i := range b.dlqs {
		app, err := site.StartApp(originName(i), 1000, func(amqp.Delivery) bool { return true })
		if err != nil {
			return 0, err
		}
		apps = append(apps, app)
	}
	if _, err := site.SQL.Exec(ctx, `CHECKPOINT`); err != nil {
		return 0, err
	}
	started := time.Now()
	if err := send(); err != nil {
		return 0, err
	}
	for slices.ContainsFunc(apps, func(app *harness.App) bool { return app.Handled() < b.perDLQ() }) {
		if time.Sleep(2 * time.Millisecond); time.Since(started) > 5*time.Minute || ctx.Err() != nil {
			return 0, errors.New("not every message was delivered")
		}
	}
	return perSecond(b.total(), started), nil
}

// way is how the yardstick reaches a queue.
type way bool

const (
	sameWay     way = true  // as Coroner must: through a fanout exchange, with a token in a header
	shortestWay way = false // through the default exchange, which costs the broker less
)

func (w way) declare(client *harness.Client, queue string, kind harness.QueueType) (exchange string, err error) {
	if err := client.Declare(queue, kind, nil); err != nil || w == shortestWay {
		return "", err
	}
	exchange = triage.ReplayExchange(queue)
	if err := client.ExchangeDeclare(exchange, amqp.ExchangeFanout, true, true, false, false, nil); err != nil {
		return "", err
	}
	return exchange, client.QueueBind(queue, "", exchange, false, nil)
}

// publishRate is the yardstick: for each queue, amqp091-go publishing from memory, with up to 4 MiB unconfirmed.
func (b backlog) publishRate(ctx context.Context, servers harness.Servers, way way) (rate float64, err error) {
	messages, orders := make([]amqp.Publishing, b.perDLQ()), harness.Orders("m", b.loads[0].size)
	for i := range messages {
		if messages[i] = orders(i); way == sameWay {
			messages[i].Headers = amqp.Table{triage.SendHeader: triage.SendID{LetterID: int64(i), Nonce: 1 << 62}.String()}
		}
	}
	err = backlog{}.with(ctx, servers, func(site *harness.Site) error {
		exchanges := make([]string, b.dlqs)
		for i := range exchanges {
			if exchanges[i], err = way.declare(site.Client, originName(i), b.origin); err != nil {
				return err
			}
		}
		rate, err = b.deliveryRate(ctx, site, func() error {
			var publishers errgroup.Group
			for i := range b.dlqs {
				publishers.Go(func() error {
					client, err := harness.Dial(site.Vhost.URL)
					if err != nil {
						return err
					}
					defer client.Close()
					return client.SendThrough(ctx, exchanges[i], originName(i), len(messages), func(i int) amqp.Publishing { return messages[i] })
				})
			}
			return publishers.Wait()
		})
		return err
	})
	return rate, err
}

// republishRate stores the backlog while its origins have no consumer, and then times a new process sending it.
func (b backlog) republishRate(ctx context.Context, servers harness.Servers) (rate float64, err error) {
	err = b.stored(ctx, servers, `routes: [{name: retry, republish: {delay: 0s, rate: 0}}]`, func(site *harness.Site) error {
		rate, err = b.deliveryRate(ctx, site, func() error {
			_, err := site.Start("serve")
			return err
		})
		if err != nil {
			return err
		}
		return harness.Await(ctx, "every outcome", func() (done bool, err error) {
			err = site.SQL.QueryRow(ctx, `SELECT count(*) = $1 FROM coroner.republishes WHERE outcome = 'confirmed'`, b.total()).Scan(&done)
			return done, err
		})
	})
	return rate, err
}

// replay times the whole command, from before its plan, against a `serve` that is running.
func (b backlog) replay(name string, rounds int) measurement {
	return measurement{name, func(ctx context.Context, servers harness.Servers) (string, error) {
		var serving int
		result, err := compare(rounds, contender{"bare", func() (float64, error) { return b.publishRate(ctx, servers, sameWay) }},
			contender{"coroner", func() (rate float64, err error) {
				err = b.stored(ctx, servers, "", func(site *harness.Site) error {
					var replay *harness.Process
					serve, err := site.Start("serve")
					if err == nil {
						rate, err = b.deliveryRate(ctx, site, func() (err error) {
							replay, err = site.Start("replay", "--all", "--yes", "--rate", "0", "--no-canary")
							return err
						})
					}
					if err != nil {
						return err
					}
					if replay.Wait() != 0 {
						return errors.New(replay.Output())
					}
					peak, err := peakResidentKiB(serve.Pid())
					serving = max(serving, peak)
					return err
				})
				return rate, err
			}})
		return fmt.Sprintf("%s  serve %d MiB", result, serving>>10), err
	}}
}

// lateness measures from when letters are due until their consumer has them,
// while the backlog is scheduled for the same queue an hour later.
func (b backlog) lateness(ctx context.Context, servers harness.Servers) (result string, err error) {
	const letters, gap = 300, 37 * time.Millisecond
	const config = `routes:
  - {name: soon, match: {type: soon}, republish: {to: target, delay: 1s}}
  - {name: later, republish: {to: target, delay: 1h}}`
	err = b.stored(ctx, servers, config, func(site *harness.Site) error {
		if err := site.Client.Declare("target", harness.Classic, nil); err != nil {
			return err
		}
		var arrivals sync.Map
		app, err := site.StartApp("target", 100, func(d amqp.Delivery) bool {
			arrivals.Store(d.Headers[triage.SendHeader], time.Now())
			return true
		})
		if err == nil {
			_, err = site.Start("serve")
		}
		for i := 0; i < letters && err == nil; i++ {
			time.Sleep(gap)
			err = site.Client.PublishWithContext(ctx, "", originName(0), false, false, amqp.Publishing{Type: "soon", Body: make([]byte, 1<<10)})
		}
		if err == nil {
			err = harness.Await(ctx, "the letters", func() (bool, error) { return app.Handled() == letters, nil })
		}
		if err != nil {
			return err
		}
		rows, _ := site.SQL.Query(ctx, `SELECT token, due_at FROM coroner.republishes WHERE route = 'soon'`)
		samples, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (float64, error) {
			var token string
			var due time.Time
			err := row.Scan(&token, &due)
			arrival, _ := arrivals.Load(token)
			at, _ := arrival.(time.Time)
			return at.Sub(due).Seconds() * 1000, err
		})
		if err == nil {
			result = fmt.Sprintf("late by %.1f to %.1f ms, median %.1f, of %d", slices.Min(samples), slices.Max(samples), median(samples), letters)
		}
		return err
	})
	return result, err
}
