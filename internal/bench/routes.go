package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"coroner/internal/harness"
)

// fiftyRoutes makes every letter try 49 routes, ten of them with a condition
// on the body or the headers, before the last takes it with handler.
func fiftyRoutes(handler string) string {
	conditions := []string{
		`body.amount > 5000`, `has(headers.tenant) && headers.tenant == "us"`, `body.order < 0 || body.amount == 1`,
		`body.note.startsWith("!")`, `message_id.matches("^refund-[0-9]+$")`,
	}
	matches := []string{
		`{origin: "team-%d.*"}`, `{reason: maxlen, origin: ["*.%d.eu", "*-us"]}`, `{routing_key: "invoice.%d.*", type: "*Failed"}`,
		`{reason: [maxlen, rejected], header: {tenant: "t%d"}}`,
	}
	var b strings.Builder
	b.WriteString("routes:\n")
	for i := range 49 {
		rule := "match: " + fmt.Sprintf(matches[i%len(matches)], i)
		if i%5 == 0 {
			rule = fmt.Sprintf("when: '%s && death_count != %d'", conditions[i/5%len(conditions)], -i)
		}
		fmt.Fprintf(&b, "  - {name: r%d, %s, archive: {}}\n", i, rule)
	}
	fmt.Fprintf(&b, "  - {name: last, match: {origin: 'orders-*'}, %s}\n", handler)
	return b.String()
}

func routeMeasurements(rounds int) []measurement {
	plain := uniform(harness.Classic, 1, 100_000, 1<<10)
	traced := plain
	traced.reshape = addHeaders
	return []measurement{
		plain.againstNoConfig("50 routes", rounds, fiftyRoutes("archive: {}")),
		traced.againstNoConfig("50 routes, with headers", rounds, fiftyRoutes("archive: {}")),
		uniform(harness.Classic, 1, 10_000, 64<<10).againstNoConfig("50 routes, 64 KiB", rounds, fiftyRoutes("archive: {}")),
		plain.againstNoConfig("50 routes, all scheduled", rounds, fiftyRoutes("republish: {delay: 1h}")),
		{"routes test, 400,000 letters", uniform(harness.Classic, 1, 400_000, 1<<10).trial},
	}
}

// againstNoConfig measures what a config file costs the drain.
func (b backlog) againstNoConfig(name string, rounds int, config string) measurement {
	return measurement{name, func(ctx context.Context, servers harness.Servers) (string, error) {
		return b.compareConfigs(ctx, servers, rounds, "", config)
	}}
}

func (b backlog) compareConfigs(ctx context.Context, servers harness.Servers, rounds int, without, with string) (string, error) {
	using := func(name, config string) contender {
		return contender{name, func() (float64, error) {
			rate, _, err := b.drainRate(ctx, servers, config)
			return rate, err
		}}
	}
	return compare(rounds, using("without", without), using("with", with))
}

func (b backlog) trial(ctx context.Context, servers harness.Servers) (result string, err error) {
	err = b.stored(ctx, servers, "", func(site *harness.Site) error {
		if err := site.Configure(fiftyRoutes("archive: {}")); err != nil {
			return err
		}
		check, err := timeCommand(site, "check")
		if err != nil {
			return err
		}
		trial, err := timeCommand(site, "routes", "test")
		result = fmt.Sprintf("%.1f s with 50 routes; check takes %d ms", trial.Seconds(), check.Milliseconds())
		return err
	})
	return result, err
}

// stored is with, once the backlog has been drained under a config file and Coroner has stopped.
func (b backlog) stored(ctx context.Context, servers harness.Servers, config string, work func(*harness.Site) error) error {
	return b.with(ctx, servers, func(site *harness.Site) error {
		if err := site.Configure(cmp.Or(config, "routes: []")); err != nil {
			return err
		}
		coroner, err := drain(ctx, site, b.total())
		if err != nil {
			return err
		}
		if err := finish(ctx, site, coroner, b.total()); err != nil {
			return err
		}
		return work(site)
	})
}

func timeCommand(site *harness.Site, args ...string) (time.Duration, error) {
	started := time.Now()
	p, err := site.Start(args...)
	if err == nil && p.Wait() != 0 && !strings.HasPrefix(p.Output(), "Serving: nobody") { // status exits 1 for that
		err = fmt.Errorf("coroner %s: %.2000s", args[0], p.Output())
	}
	return time.Since(started), err
}
