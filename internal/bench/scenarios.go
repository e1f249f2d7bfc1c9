package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"coroner/internal/harness"
)

// scenarioMeasurements repeats at full size what the tests show with fewer letters.
func scenarioMeasurements() []measurement {
	kinds := func(letters, kinds int) backlog {
		b := uniform(harness.Classic, 1, letters, 100)
		b.reshape = ofKinds(kinds)
		return b
	}
	return []measurement{
		{"posts for 400,000 in 3 groups", kinds(400_000, 3).posts},
		{"posts for 50,000 types", kinds(50_000, 50_000).posts},
		{"consumer breaks after 100,000", uniform(harness.Classic, 1, 200_000, 100).breakdown},
	}
}

// posts counts what Slack is sent until it has heard of every letter, with timers far shorter than the defaults.
func (b backlog) posts(ctx context.Context, servers harness.Servers) (result string, err error) {
	receiver := harness.NewReceiver("slack")
	err = b.with(ctx, servers, func(site *harness.Site) error {
		config := fmt.Sprintf(`{notify: chat, webhooks: {chat: {format: slack, url: "%s", group_wait: 2s, group_interval: 5s}}}`, receiver.URL)
		if err := site.Configure(config); err != nil {
			return err
		}
		if _, err := drain(ctx, site, b.total()); err != nil {
			return err
		}
		var groups int
		err := harness.Await(ctx, "every letter to be told", func() (done bool, err error) {
			err = site.SQL.QueryRow(ctx, `SELECT count(*), coalesce(sum((state -> 'told' ->> 'letters')::int), 0) = $1 FROM coroner.watch`, b.total()).
				Scan(&groups, &done)
			return done, err
		})
		first := 0
		for _, post := range receiver.Posts() {
			if strings.HasPrefix(post.Text, "New") {
				first++
			}
		}
		result = fmt.Sprintf("%d groups; %d first notices and %d summaries", groups, first, len(receiver.Posts())-first)
		return err
	})
	return result, errors.Join(append(receiver.Close(), err)...)
}

// breakdown times a replay with no rate limit from its consumer's first rejection until it has paused.
func (b backlog) breakdown(ctx context.Context, servers harness.Servers) (result string, err error) {
	const good = 100_000
	err = b.stored(ctx, servers, "", func(site *harness.Site) error {
		if err := site.Client.DeclareOrigin("target", harness.Classic, site.Settings.Queues[0], nil); err != nil {
			return err
		}
		var seen, brokeAt atomic.Int64
		if _, err := site.StartApp("target", 100, func(amqp.Delivery) bool {
			if seen.Add(1) == good {
				brokeAt.Store(time.Now().UnixNano())
			}
			return seen.Load() <= good
		}); err != nil {
			return err
		}
		if _, err := site.Start("serve"); err != nil {
			return err
		}
		replay, err := site.Start("replay", "--all", "--yes", "--to", "target", "--rate", "0", "--settle", "1s")
		if err != nil {
			return err
		}
		if replay.Wait() != 1 || !strings.Contains(replay.Output(), "is paused") {
			return errors.New(replay.Output())
		}
		took := time.Since(time.Unix(0, brokeAt.Load()))
		var sent int
		err = site.SQL.QueryRow(ctx, `SELECT sent FROM coroner.replays`).Scan(&sent)
		result = fmt.Sprintf("the command exits after %.1f s, with %d more sent", took.Seconds(), sent-good)
		return err
	})
	return result, err
}
