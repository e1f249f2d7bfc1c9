// Campaign runs the chaos campaign or the soak. docs/guarantees.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"coroner/internal/chaos"
	"coroner/internal/harness"
	"coroner/internal/pace"
)

type options struct {
	chaos.Campaign
	soak     time.Duration
	paths    []string
	ackEarly bool
	timeout  time.Duration
}

const (
	campaignRate = 1200
	soakRate     = 100
)

func main() {
	o := readFlags()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := o.run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func readFlags() *options {
	o := &options{}
	flag.Uint64Var(&o.Seed, "seed", 1, "decides the faults")
	flag.IntVar(&o.Faults, "faults", 220, "how many faults")
	flag.IntVar(&o.Messages, "messages", 1_000_000, "the fewest messages to dead-letter")
	flag.Float64Var(&o.Rate, "rate", 0, fmt.Sprintf("messages a second (default %d, or %d in a soak)", campaignRate, soakRate))
	flag.BoolVar(&o.ackEarly, "ack-before-commit", false, "run a patched build that acknowledges before it commits, which must fail")
	flag.DurationVar(&o.soak, "soak", 0, "run for this long without faults, and fail if memory or goroutines grow")
	flag.DurationVar(&o.timeout, "timeout", 0, "give up after this long (default three times the planned length, and 10 minutes)")
	flag.StringVar(&o.LogDir, "logs", "", "write the replicas' logs into this `directory`")
	flag.BoolVar(&o.Management, "management", false, "set CORONER_MANAGEMENT_URL")
	flag.Func("env", "give Coroner this `NAME=value`; may be repeated", func(variable string) error {
		if o.Env = append(o.Env, variable); !strings.Contains(variable, "=") {
			return errors.New("write it as NAME=value")
		}
		return nil
	})
	flag.Func("config", "add the sections in this YAML `file` to Coroner's, which has webhooks, notify and routes", func(path string) error {
		text, err := os.ReadFile(path)
		o.Config = string(text)
		return err
	})
	flag.Func("get", "in a soak, keep fetching this `path`, with the CORONER_ADMIN_TOKEN from -env; may be repeated", func(path string) error {
		if o.paths = append(o.paths, path); !strings.HasPrefix(path, "/") {
			return errors.New("start it with /")
		}
		return nil
	})
	flag.Parse()
	o.Logf = log.New(os.Stdout, "", log.Ltime).Printf
	return o
}

func (o *options) run(ctx context.Context) error {
	if flag.NArg() > 0 || o.Faults < 0 || o.Messages < 1 || o.Rate < 0 || o.soak != 0 && o.soak < time.Second {
		return errors.New("give only flags, with -faults and -rate not negative, -messages at least 1 and -soak at least 1s")
	}
	planned, play, rate := o.soak, o.runSoak, float64(soakRate)
	if o.soak == 0 {
		play, rate = o.runCampaign, campaignRate
	}
	if o.Rate == 0 {
		o.Rate = rate
	}
	if o.soak == 0 {
		planned = max(pace.Cost(o.Messages, o.Rate), time.Duration(o.Faults)*4*time.Second)
	}
	if o.timeout == 0 {
		o.timeout = 3*planned + 10*time.Minute
	}
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()

	if o.LogDir != "" {
		if err := os.MkdirAll(o.LogDir, 0o700); err != nil {
			return err
		}
	}
	dir, err := os.MkdirTemp("", "coroner-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if o.ackEarly {
		o.Coroner, err = chaos.BuildAckingEarly(ctx, dir)
	} else {
		o.Coroner, err = harness.Build(ctx, dir)
	}
	if err != nil {
		return err
	}
	findings, err := play(ctx)
	switch {
	case err != nil:
		return err
	case len(findings) > 0:
		return fmt.Errorf("failed\n%s", findings)
	}
	fmt.Println("passed")
	return nil
}

func (o *options) runCampaign(ctx context.Context) (chaos.Findings, error) {
	r, err := o.Run(ctx)
	if err != nil {
		return nil, err
	}
	fmt.Printf("\nseed %d, %d faults in %s\n", o.Seed, o.Faults, r.Duration.Round(time.Second))
	for _, kind := range chaos.Kinds {
		fmt.Printf("%9d %s\n", r.Faults[kind], kind)
	}
	fmt.Printf("\n%9d messages confirmed, and %d not\n", r.Confirmed, r.Unconfirmed)
	fmt.Printf("%9d letters, with %d second deaths and %d duplicates\n", r.Letters, r.SecondDeaths, r.StoredAgain)
	fmt.Printf("%9d of those duplicates may be redeliveries that were not recognised\n", r.Unrecognised)
	fmt.Printf("%9d letters re-published, and %d repeats\n", r.Republished, r.ResentAgain)
	fmt.Printf("%9d letters posted, and %d repeats\n", r.Posted, r.PostedAgain)
	fmt.Printf("%9d holds lifted\n", r.Holds)
	fmt.Printf("%9s was the longest pause of a DLQ\n", r.LongestPause.Round(time.Second))
	return r.Findings, nil
}

func (o *options) runSoak(ctx context.Context) (chaos.Findings, error) {
	r, err := chaos.Soak{Setup: o.Setup, Duration: o.soak, Paths: o.paths}.Run(ctx)
	if err != nil {
		return nil, err
	}
	fmt.Printf("\n%d messages in %s; %d letters re-published, %d posted, %d alerts\nmedians by quarter\n",
		r.Confirmed, o.soak, r.Republished, r.Posted, r.Alerts)
	for _, t := range r.Trends {
		fmt.Printf("%-14s %6.1f\n", t.Name, t.Quarters)
	}
	return r.Findings, nil
}
