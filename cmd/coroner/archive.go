package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"coroner/archive"
	"coroner/internal/config"
	"coroner/internal/ops"
	"coroner/triage"
)

func newArchive(env config.Env) *cobra.Command {
	return shifting(&cobra.Command{
		Use:   "archive SELECTOR",
		Short: "Close letters that need nobody, and keep them",
		Long:  "Close the selected letters that are open or scheduled. They are kept, and `coroner reopen` undoes it.",
	}, env, ops.PlanArchive, "Archive", "Archived")
}

func newReopen(env config.Env) *cobra.Command {
	return shifting(&cobra.Command{
		Use:   "reopen SELECTOR",
		Short: "Make letters open again",
		Long:  "Make the selected letters open: those that are archived, re-published or scheduled, unless --state says which.",
	}, env, ops.PlanReopen, "Reopen", "Reopened")
}

type shiftPlanner func(context.Context, *archive.Store, *triage.Selector) (*ops.Shift, error)

// shifting completes a command that changes the state of letters.
func shifting(cmd *cobra.Command, env config.Env, plan shiftPlanner, verb, done string) *cobra.Command {
	selector, act, consent, asJSON := addSelector(cmd, triage.SelectorKeys), addAct(cmd), addConsent(cmd), addJSON(cmd)
	requireSelector(cmd, selector)
	cmd.Args = onlyFlags
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withSchema(cmd, env, func(ctx context.Context, store *archive.Store) error {
			shift, err := plan(ctx, store, selector)
			if err != nil {
				return err
			}
			n := shift.Letters()
			if consent.dryRun {
				done = "Dry run: would " + cmd.Name()
			} else if n > 0 {
				// It can be undone, so a script need not be asked.
				if n > 1 && isTerminal(os.Stdin) {
					if err := consent.ask(cmd, fmt.Sprintf("%s %s?", verb, triage.Plural(n, "letter"))); err != nil {
						return err
					}
				}
				if n, err = shift.Apply(ctx, store, *act); err != nil {
					return fmt.Errorf("stopped after %s: %w", triage.Plural(n, "letter"), err)
				}
			}
			if *asJSON {
				return printJSON(cmd.OutOrStdout(), changed{n, consent.dryRun})
			}
			return say(cmd, "%s %s.", done, triage.Plural(n, "letter"))
		})
	}
	return cmd
}

type changed struct {
	Letters int  `json:"letters"`
	DryRun  bool `json:"dry_run"`
}
