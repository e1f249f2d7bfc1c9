package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"coroner/internal/harness"
)

func lifecycleMeasurements() []measurement {
	many := uniform(harness.Classic, 50, 2000, 1<<10)
	many.reshape = ofKinds(100)
	return []measurement{
		{"lifecycle, 100,000 of 1 KiB", uniform(harness.Classic, 1, 100_000, 1<<10).lifecycle},
		{"lifecycle, 400,000 of 1 KiB", uniform(harness.Classic, 1, 400_000, 1<<10).lifecycle},
		{"lifecycle, 5,000 groups", many.lifecycle},
		{"lifecycle, 10,000 of 64 KiB", uniform(harness.Classic, 1, 10_000, 64<<10).lifecycle},
	}
}

// life times what can be done with one backlog, each step against the time that it took to drain.
type life struct {
	*harness.Site
	letters int
	drained time.Duration
	lines   []string
	err     error
}

func (b backlog) lifecycle(ctx context.Context, servers harness.Servers) (string, error) {
	dir, err := os.MkdirTemp("", "coroner-export-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	l := &life{letters: b.total()}
	err = b.with(ctx, servers, func(site *harness.Site) error {
		l.Site = site
		l.serve(ctx, "drain", "routes: [{name: all, archive: {}}]", `SELECT coalesce(sum(letters), 0) FROM coroner.groups`)
		file := func(suffix string) string { return filepath.Join(dir, "letters.jsonl"+suffix) }
		for _, suffix := range []string{"", ".gz", ".zst"} {
			l.command(ctx, "export"+suffix, "export", "-o", file(suffix))
		}
		l.command(ctx, "erase --dry-run", "erase", "--contains", "ann@example.com", "--dry-run")
		l.serve(ctx, "retention of payloads", "retention: {archived: {payloads: 1ms}}", "")
		l.command(ctx, "purge, no payloads", "purge", "--all", "--yes")
		l.command(ctx, "import", "import", file(""))
		l.command(ctx, "import again", "import", file(""))
		l.serve(ctx, "retention of letters", "retention: {archived: 1ms}", "")
		l.command(ctx, "import.gz", "import", file(".gz"))
		l.command(ctx, "purge", "purge", "--all", "--yes")
		l.command(ctx, "import.zst", "import", file(".zst"))
		l.command(ctx, "erase", "erase", "--all", "--yes")
		return l.err
	})
	return "\n  " + strings.Join(l.lines, "\n  "), err
}

// time runs a process after a checkpoint, and takes its peak memory until isDone.
func (l *life) time(ctx context.Context, name string, args []string, isDone func(*harness.Process) (bool, error)) (p *harness.Process) {
	if l.err != nil {
		return nil
	}
	if _, l.err = l.SQL.Exec(ctx, `CHECKPOINT`); l.err != nil {
		return nil
	}
	started, peak := time.Now(), 0
	p, l.err = l.Start(args...)
	for done := false; !done && l.err == nil; time.Sleep(20 * time.Millisecond) {
		kib, _ := peakResidentKiB(p.Pid()) // it may have ended
		peak = max(peak, kib)
		if done, l.err = isDone(p); time.Since(started) > 5*time.Minute {
			l.err = errors.New(name + " did not end: " + p.Output())
		}
	}
	took := time.Since(started)
	if l.drained == 0 {
		l.drained = took
	}
	l.lines = append(l.lines, fmt.Sprintf("%-22s %7.0f/s  ratio %5.2f  %3d MiB", name, perSecond(l.letters, started), l.drained.Seconds()/took.Seconds(), peak>>10))
	return p
}

func (l *life) command(ctx context.Context, name string, args ...string) {
	l.time(ctx, name, args, func(p *harness.Process) (bool, error) {
		select {
		case <-p.Exited():
			if p.Wait() != 0 {
				return true, errors.New(p.Output())
			}
			return true, nil
		default:
			return false, nil
		}
	})
}

// serve ends when a query has counted every letter, or without one when retention has.
func (l *life) serve(ctx context.Context, name, config, count string) {
	l.err = errors.Join(l.err, l.Configure(config))
	p := l.time(ctx, name, []string{"serve"}, func(p *harness.Process) (bool, error) {
		if count == "" {
			return int(p.Metric("coroner_retention_total")) == l.letters, nil
		}
		var n int
		err := l.SQL.QueryRow(ctx, count).Scan(&n)
		return n == l.letters, err
	})
	if l.err == nil {
		l.err = p.Stop()
	}
}
