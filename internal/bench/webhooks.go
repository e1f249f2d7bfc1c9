package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"coroner/internal/harness"
	"coroner/sinks/webhook"
)

// sink is a receiver that only counts.
type sink struct {
	*httptest.Server
	posts, bytes atomic.Int64
	down         atomic.Bool
}

func newSink() *sink {
	s := &sink{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.down.Load() {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		n, _ := io.Copy(io.Discard, r.Body)
		s.bytes.Add(n)
		s.posts.Add(1)
	}))
	return s
}

func webhookMeasurements(rounds int) []measurement {
	traced := uniform(harness.Classic, 1, 100_000, 1<<10)
	traced.reshape = addHeaders
	alerting := func(name string, down bool) measurement {
		return measurement{name, func(ctx context.Context, servers harness.Servers) (string, error) {
			receiver := newSink()
			defer receiver.Close()
			receiver.down.Store(down)
			routes := fiftyRoutes("archive: {}")
			alerts := strings.ReplaceAll(routes, "archive: {}", "archive: {}, webhook: [chat, pager]") + fmt.Sprintf(`notify: chat
webhooks:
  chat: {format: slack, url: "%s", group_wait: 0s, group_interval: 1s}
  pager: {format: pagerduty, url: "%[1]s", routing_key: key, group_wait: 0s, group_interval: 1s}`, receiver.URL)
			return traced.compareConfigs(ctx, servers, rounds, routes, alerts)
		}}
	}
	return []measurement{
		alerting("alerts on every route", false),
		alerting("alerts, receiver failing", true),
		uniform(harness.Classic, 1, 100_000, 1<<10).feed("each letter", rounds, false),
		uniform(harness.Classic, 1, 100_000, 1<<10).feed("each letter, with body", rounds, true),
	}
}

// feed stores the backlog while the receiver is down, and then times a new process delivering it.
func (b backlog) feed(name string, rounds int, withBody bool) measurement {
	return measurement{name, func(ctx context.Context, servers harness.Servers) (string, error) {
		var size int64
		coroner := contender{"coroner", func() (rate float64, err error) {
			receiver := newSink()
			defer receiver.Close()
			receiver.down.Store(true)
			config := fmt.Sprintf(`routes: [{name: all, webhook: ledger}]
webhooks: {ledger: {url: "%s", secret: whsec_%s, each_letter: true, include_body: %t}}`, receiver.URL, strings.Repeat("A", 32), withBody)
			err = b.stored(ctx, servers, config, func(site *harness.Site) error {
				if _, err := timeCommand(site, "webhooks", "retry", "ledger"); err != nil {
					return err
				}
				receiver.down.Store(false)
				started := time.Now()
				if _, err := site.Start("serve"); err != nil {
					return err
				}
				err := harness.Await(ctx, "every letter", func() (bool, error) { return receiver.posts.Load() >= int64(b.total()), nil })
				rate, size = perSecond(b.total(), started), receiver.bytes.Load()/int64(b.total())
				return err
			})
			return rate, err
		}}
		if _, err := coroner.rate(); err != nil { // to learn the size of a post
			return "", err
		}
		return compare(rounds, contender{"bare", func() (float64, error) { return postRate(b.total(), make([]byte, size)) }}, coroner)
	}}
}

// postRate is the yardstick: net/http posting one payload, unsigned, as many at a time as Coroner does.
func postRate(n int, payload []byte) (float64, error) {
	receiver := newSink()
	defer receiver.Close()
	client := http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: webhook.DefaultConcurrency}}
	defer client.CloseIdleConnections()
	var posters errgroup.Group
	started := time.Now()
	for range webhook.DefaultConcurrency {
		posters.Go(func() error {
			for range n / webhook.DefaultConcurrency {
				reply, err := client.Post(receiver.URL, "application/json", bytes.NewReader(payload))
				if err != nil {
					return err
				}
				reply.Body.Close()
			}
			return nil
		})
	}
	err := posters.Wait()
	return perSecond(n, started), err
}
