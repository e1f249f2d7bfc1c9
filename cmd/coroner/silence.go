package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"coroner/archive"
	"coroner/internal/config"
	"coroner/triage"
	"coroner/triage/alert"
)

func newSilence(env config.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "silence SELECTOR",
		Short: "Hold back alerts for a while",
		Long: `Hold back the alerts about some groups for a while. Letters are still stored and routed.
When the silence ends, webhooks hear how things stand then.`,
		Example: `  coroner silence --origin 'billing.*' --for 2h --note 'fix is being deployed'`,
		Args:    onlyFlags,
	}
	selector, lasts := addSelector(cmd, triage.GroupKeys), time.Hour
	cmd.Flags().Var(durationFlag{&lasts}, "for", "how long it lasts")
	requireSelector(cmd, selector)
	note := cmd.Flags().String("note", "", "why, for the next person on call")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if lasts <= 0 {
			return errors.New("--for is no time at all; write it as --for 2h")
		}
		return withSchema(cmd, env, func(ctx context.Context, store *archive.Store) error {
			silence := &alert.Silence{Selector: *selector, Note: *note, CreatedBy: operator()}
			if err := store.AddSilence(ctx, silence, lasts); err != nil {
				return err
			}
			return say(cmd, "Silence %d lasts until %s. Lift it with: coroner silence lift %[1]d", silence.ID, showTime(silence.ExpiresAt))
		})
	}
	cmd.AddCommand(newSilenceList(env), newSilenceLift(env))
	return cmd
}

type listedSilence struct {
	alert.Silence
	Owners []string `json:"owners,omitempty"` // if set, it covers only their groups
}

func newSilenceList(env config.Env) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the silences in force", Args: cobra.NoArgs}
	ended, asJSON := cmd.Flags().Bool("ended", false, "also those that have ended"), addJSON(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withSchema(cmd, env, func(ctx context.Context, store *archive.Store) error {
			silences, err := store.Silences(ctx, *ended)
			switch {
			case err != nil:
				return err
			case *asJSON:
				listed := make([]listedSilence, len(silences))
				for i, s := range silences {
					listed[i] = listedSilence{s, s.Selector.Scope}
				}
				return printJSON(cmd.OutOrStdout(), listed)
			case len(silences) == 0:
				return say(cmd, "No silence is in force.")
			}
			t := newTable(cmd.OutOrStdout())
			t.row("ID", "UNTIL", "BY", "SELECTOR", "NOTE")
			for _, s := range silences {
				t.row(id(s.ID), showTime(s.ExpiresAt), s.CreatedBy, s.Selector.String(), s.Note)
			}
			return t.Flush()
		})
	}
	return cmd
}

func newSilenceLift(env config.Env) *cobra.Command {
	return &cobra.Command{
		Use: "lift ID", Short: "End a silence now", Args: oneID,
		RunE: func(cmd *cobra.Command, args []string) error {
			return withSchema(cmd, env, func(ctx context.Context, store *archive.Store) error {
				lifted, err := store.LiftSilence(ctx, idOf(args), triage.Act{Who: operator()})
				if err == nil && !lifted {
					err = fmt.Errorf("no silence %s is in force; see: coroner silence list", args[0])
				}
				if err != nil {
					return err
				}
				return say(cmd, "Lifted silence %s.", args[0])
			})
		},
	}
}
