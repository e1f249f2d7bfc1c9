package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"coroner/archive"
	"coroner/internal/config"
	"coroner/internal/ops"
	"coroner/triage"
)

// sending is the flags and steps that replay and edit share.
type sending struct {
	*cobra.Command
	env     *config.Env
	options ops.ReplayOptions
	act     *triage.Act
	consent *consent
	detach  bool
	asJSON  bool
}

func addSending(cmd *cobra.Command, env *config.Env) *sending {
	s := &sending{Command: cmd, env: env, act: addAct(cmd), consent: addConsent(cmd)}
	cmd.Flags().Func("to", "send to this `queue` in place of the origin", func(name string) error {
		s.options.To = name
		return explainFlag(config.CheckQueueName(name))
	})
	cmd.Flags().Func("max-depth", "send only while the queue has fewer than this `many` messages ready", func(text string) error {
		n, err := strconv.ParseInt(text, 10, 32)
		if s.options.MaxDepth = int(n); err != nil || n < 1 {
			return errors.New("write a whole number from 1")
		}
		return nil
	})
	cmd.Flags().BoolVar(&s.detach, "detach", false, "start it, and do not wait")
	return s
}

func newReplay(env *config.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay SELECTOR",
		Short: "Send open letters back to the queues where they failed",
		Long: `Send the selected open letters back, oldest first. It shows the plan and asks; ` + "`coroner serve`" + ` does the sending.

A canary sends 10, then ten times as many at each step, and pauses the replay when over a fifth of
the recent sends die again. The command then exits 1.`,
		Example: "  coroner replay --group 12 --dry-run\n  coroner replay --origin orders --since 2h --rate 500 --note 'fixed in 4.1'",
		Args:    onlyFlags,
	}
	selector, limit, s := addSelector(cmd, triage.SelectorKeys), addLimit(cmd, 0), addSending(cmd, env)
	requireSelector(cmd, selector)
	s.options.Rate, s.options.Settle = triage.DefaultReplayRate, triage.DefaultSettle
	cmd.Flags().Func("rate", "`letters` a second; 0 is unlimited (default 200)", func(text string) (err error) {
		s.options.Rate, err = config.ParseRate(text)
		return explainFlag(err)
	})
	cmd.Flags().Var(durationFlag{&s.options.Settle}, "settle", "how long each step of the canary waits for deaths")
	cmd.Flags().BoolVar(&s.asJSON, "json", false, "print the plan of a dry run, or else the replay, as JSON")
	noCanary := cmd.Flags().Bool("no-canary", false, "send without steps, and never pause")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		s.options.Limit, s.options.Canary = limit(), !*noCanary
		return withSchema(cmd, *env, func(ctx context.Context, store *archive.Store) error { return s.run(ctx, store, selector, nil) })
	}
	return cmd
}

// shownTargets is how many of a plan's targets are looked at and listed.
const shownTargets = 20

func (s *sending) run(ctx context.Context, store *archive.Store, selector *triage.Selector, edited *triage.Message) error {
	plan, err := ops.PlanReplay(ctx, store, selector, s.options)
	if err != nil {
		return err
	}
	endpoints, _ := s.env.Reach() // without them, consumers are shown as unknown
	plan.Look(ctx, endpoints, shownTargets)
	out := s.OutOrStdout()
	if s.asJSON && s.consent.dryRun {
		return printJSON(out, plan)
	} else if s.asJSON {
		out = s.ErrOrStderr()
	}
	if err := s.printPlan(out, plan); err != nil || s.consent.dryRun {
		return err
	}
	if plan.Letters == 0 && (edited != nil || s.asJSON) {
		return errors.New("there is nothing to send")
	} else if plan.Letters == 0 {
		return nil
	}
	if err := s.consent.ask(s.Command, "Send "+triage.Plural(plan.Letters, "letter")+"?"); err != nil {
		return err
	}
	id, err := plan.Start(ctx, store, *s.act, edited, archive.Request{})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Started replay %d. `coroner replays` shows it, and can pause or cancel it.\n", id)
	return follow(ctx, s.Command, store, id, !s.detach, s.asJSON)
}

func (s *sending) printPlan(out io.Writer, plan *ops.Plan) error {
	t := newTable(out)
	t.line("%s to send%s.", triage.Plural(plan.Letters, "letter"), labelled(", ", plan.Pace()))
	for i, d := range plan.Targets {
		if i == 0 {
			t.heading("SOURCE", "TARGET", "LETTERS", "CONSUMERS", "READY")
		} else if i == shownTargets {
			t.line("And %s more.", triage.Plural(len(plan.Targets)-i, "queue"))
			break
		}
		consumers, ready := "unknown", "unknown"
		if d.Consumers != nil {
			consumers, ready = strconv.Itoa(*d.Consumers), strconv.Itoa(*d.Ready)
		}
		t.row(d.Source, d.Queue, triage.FormatCount(int64(d.Letters)), consumers, ready, d.Remark())
	}
	t.line("")
	for _, why := range slices.Sorted(maps.Keys(plan.Skipped)) {
		t.line("Skipped: %s (%s)", triage.FormatCount(int64(plan.Skipped[why])), why)
	}
	for _, why := range slices.Sorted(maps.Keys(plan.Caveats)) {
		t.line("No clean replay for %s: %s", triage.FormatCount(int64(plan.Caveats[why])), why)
	}
	if warning := plan.Warning(); warning != "" {
		t.line("%s", warning)
	}
	if s.consent.dryRun {
		t.line("Dry run: nothing was sent.")
	}
	return t.Flush()
}
