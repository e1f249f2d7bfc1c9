package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"coroner/archive"
	"coroner/internal/config"
	"coroner/internal/ops"
	"coroner/triage"
)

func newPurge(env config.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "purge SELECTOR",
		Short:   "Delete closed letters now",
		Long:    "Delete the selected letters that are archived or re-published. It cannot be undone. Their groups keep their counts.",
		Example: "  coroner purge --until 90d --dry-run\n  coroner purge --route stale-quotes --yes",
		Args:    onlyFlags,
	}
	selector, act, consent, asJSON := addSelector(cmd, triage.SelectorKeys), addAct(cmd), addConsent(cmd), addJSON(cmd)
	requireSelector(cmd, selector)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withSchema(cmd, env, func(ctx context.Context, store *archive.Store) error {
			purge, err := ops.PlanPurge(ctx, store, selector)
			if errors.Is(err, ops.ErrNotClosed) {
				return usage{err}
			} else if err != nil {
				return err
			}
			done := "Deleted"
			if consent.dryRun {
				done = "Dry run: would delete"
			} else if purge.Letters > 0 {
				if err := consent.ask(cmd, "Delete "+triage.Plural(purge.Letters, "closed letter")+" for good?"); err != nil {
					return err
				}
				if purge.Letters, err = purge.Apply(ctx, store, *act); err != nil {
					return fmt.Errorf("stopped after %s: %w", triage.Plural(purge.Letters, "letter"), err)
				}
			}
			if *asJSON {
				return printJSON(cmd.OutOrStdout(), struct {
					*ops.Purge
					DryRun bool `json:"dry_run"`
				}{purge, consent.dryRun})
			}
			t := newTable(cmd.OutOrStdout())
			if t.line("%s %s.", done, triage.Plural(purge.Letters, "closed letter")); purge.Awaited > 0 {
				t.line("Kept: %s that a webhook or a replay has yet to take; see `coroner webhooks` and `coroner replays`.", triage.Plural(purge.Awaited, "letter"))
			}
			return t.Flush()
		})
	}
	return cmd
}
