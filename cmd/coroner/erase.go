package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"coroner/archive"
	"coroner/internal/config"
	"coroner/internal/ops"
	"coroner/triage"
)

func newErase(env config.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "erase SELECTOR",
		Short: "Remove what letters hold, so that a customer is forgotten",
		Long: `Remove the bodies and headers of the selected letters and of their other attempts, with every copy
in the store, and the search text from notes and selectors. The letters are archived, and can never
be sent. It cannot be undone. --contains also looks inside compressed bodies and behind JSON's escapes.`,
		Example: "  coroner erase --contains ann@example.com --dry-run",
		Args:    onlyFlags,
	}
	selector, act, consent, asJSON := addSelector(cmd, triage.SelectorKeys), addAct(cmd), addConsent(cmd), addJSON(cmd)
	requireSelector(cmd, selector)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withSchema(cmd, env, func(ctx context.Context, store *archive.Store) error {
			e, err := ops.PlanErasure(ctx, store, selector)
			if err != nil {
				return err
			}
			done := "Dry run: would erase"
			if !consent.dryRun {
				question := "Erase " + describeErasure(e)
				if selector.Traces() != "" {
					question += ", and the text from notes and selectors,"
				}
				if err := consent.ask(cmd, question+" for good?"); err != nil {
					return err
				}
				if e.Letters, err = e.Apply(ctx, store, *act); err != nil {
					return fmt.Errorf("stopped after %s, so run it again: %w", triage.Plural(e.Letters, "letter"), err)
				}
				done = "Erased"
			}
			if *asJSON {
				return printJSON(cmd.OutOrStdout(), struct {
					*ops.Erasure
					DryRun bool `json:"dry_run"`
				}{e, consent.dryRun})
			}
			t := newTable(cmd.OutOrStdout())
			if t.line("%s %s.", done, describeErasure(e)); len(selector.Contains) > 0 {
				t.line("%s", describeUnsearched(e))
			}
			return t.Flush()
		})
	}
	return cmd
}

func describeErasure(e *ops.Erasure) string {
	text := triage.Plural(e.Letters, "letter")
	if e.Kin > 0 {
		text += " (" + triage.FormatCount(int64(e.Kin)) + " as other attempts or duplicates of those selected)"
	}
	return text
}

func describeUnsearched(e *ops.Erasure) string {
	const shown = 10
	text := "Bodies that could not be searched: " + triage.FormatCount(int64(e.Unsearched))
	if e.Unsearched == 0 {
		return text + "."
	}
	var ids []string
	for _, n := range e.UnsearchedIDs[:min(e.Unsearched, shown)] {
		ids = append(ids, id(n))
	}
	return text + ". They are binary, damaged or too large to open, and their bytes do not show the text. See: coroner list --id " + strings.Join(ids, ",")
}
