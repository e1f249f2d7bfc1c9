package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"coroner/internal/harness"
)

func footprintMeasurements() []measurement {
	large := uniform(harness.Classic, 1, 10_000, 1<<10)
	large.loads = append(large.loads, load{letters: 200, size: 15 << 20})
	return []measurement{
		{"memory, 400,000 letters", uniform(harness.Classic, 1, 400_000, 1<<10).footprint},
		{"memory, 200 of 15 MiB", large.footprint},
		{"memory, 200 DLQs", uniform(harness.Classic, 200, 2000, 1<<10).footprint},
		{"idle, 1 DLQ", uniform(harness.Classic, 1, 1, 1<<10).idle},
		{"idle, 200 DLQs", uniform(harness.Classic, 200, 1, 1<<10).idle},
	}
}

// footprint measures the memory that draining takes, and what the result costs to keep and to query.
func (b backlog) footprint(ctx context.Context, servers harness.Servers) (result string, err error) {
	err = b.with(ctx, servers, func(site *harness.Site) error {
		started := time.Now()
		coroner, err := drain(ctx, site, b.total())
		if err != nil {
			return err
		}
		took := time.Since(started)
		peak, err := peakResidentKiB(coroner.Pid())
		if err != nil {
			return err
		}
		if err := finish(ctx, site, coroner, b.total()); err != nil {
			return err
		}
		var bytes int
		if err := site.SQL.QueryRow(ctx, `
			SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relnamespace = 'coroner'::regnamespace AND relkind = 'r'`,
		).Scan(&bytes); err != nil {
			return err
		}
		started = time.Now()
		_, err = site.SQL.Exec(ctx, `SELECT reason, origin_queue, count(*) FROM coroner.dead_letters GROUP BY 1, 2`)
		result = fmt.Sprintf("%d MiB resident at most; drained in %.1f s; %d bytes stored a letter; triage query %d ms",
			peak>>10, took.Seconds(), bytes/b.total(), time.Since(started).Milliseconds())
		return err
	})
	return result, err
}

func peakResidentKiB(pid int) (kib int, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, fmt.Errorf("peak memory is measured on Linux only: %w", err)
	}
	_, value, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(value, &kib)
	return kib, err
}

func (b backlog) idle(ctx context.Context, servers harness.Servers) (result string, err error) {
	const period, cpuSeconds = 30 * time.Second, "process_cpu_seconds_total"
	err = b.with(ctx, servers, func(site *harness.Site) error {
		coroner, err := drain(ctx, site, b.total())
		if err != nil {
			return err
		}
		before := coroner.Metric(cpuSeconds)
		select {
		case <-time.After(period):
		case <-ctx.Done():
		}
		result = fmt.Sprintf("%.2f%% of a core over %s", 100*(coroner.Metric(cpuSeconds)-before)/period.Seconds(), period)
		return finish(ctx, site, coroner, b.total())
	})
	return result, err
}
