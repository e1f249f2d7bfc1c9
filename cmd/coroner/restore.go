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

func newRestore(env *config.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore SELECTOR",
		Short: "Put letters back in the DLQs they came from",
		Long: `Put the selected letters back in the DLQs they came from, with their death headers, and archive
them. It takes open letters unless --state says otherwise. It needs the broker and no ` + "`coroner serve`" + `,
and refuses while one of those DLQs is being drained.`,
		Args: onlyFlags,
	}
	selector, act, consent := addSelector(cmd, triage.SelectorKeys), addAct(cmd), addConsent(cmd)
	requireSelector(cmd, selector)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		endpoints, err := env.Reach()
		if err != nil {
			return err
		}
		return withSchema(cmd, *env, func(ctx context.Context, store *archive.Store) error {
			r, err := ops.PlanRestore(ctx, store, selector, endpoints)
			if err != nil {
				return err
			}
			if r.Erased > 0 {
				fmt.Fprintf(cmd.OutOrStdout(), "Skipped: %s (the payload is erased)\n", triage.FormatCount(int64(r.Erased)))
			}
			if len(r.Homes) == 0 {
				return say(cmd, "No letter is selected.")
			}
			t := newTable(cmd.OutOrStdout())
			t.row("SOURCE", "DLQ", "LETTERS")
			for _, h := range r.Homes {
				t.row(h.Source, h.Queue, triage.FormatCount(int64(h.Letters)))
			}
			if err := t.Flush(); err != nil || consent.dryRun {
				return errors.Join(err, say(cmd, "Dry run: nothing was restored."))
			}
			if err := consent.ask(cmd, "Put them back?"); err != nil {
				return err
			}
			restored, err := r.Apply(ctx, store, *act)
			for _, h := range r.Homes {
				err = errors.Join(append(h.Failures, err)...)
			}
			return errors.Join(say(cmd, "Restored %s.", triage.Plural(restored, "letter")), err)
		})
	}
	return cmd
}
