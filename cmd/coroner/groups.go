package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"coroner/archive"
	"coroner/internal/config"
	"coroner/internal/ops"
	"coroner/triage"
)

func newGroups(env config.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "groups [SELECTOR]",
		Short: "Show what kinds of dead letter there are",
		Long:  "Show the groups of letters that failed the same way, those with open letters first.",
		Args:  onlyFlags,
	}
	selector, limit, asJSON := addSelector(cmd, triage.SelectorKeys), addLimit(cmd, 50), addJSON(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withSchema(cmd, env, func(ctx context.Context, store *archive.Store) error {
			groups, total, err := ops.Groups(ctx, store, selector, limit())
			switch {
			case err != nil:
				return err
			case *asJSON:
				return printJSON(cmd.OutOrStdout(), groups)
			case total == 0:
				return say(cmd, "No letter is selected.")
			}
			t := newTable(cmd.OutOrStdout())
			printGroups(t, groups)
			if total > len(groups) {
				t.line("And %s more; --limit 0 shows all.", triage.Plural(total-len(groups), "group"))
			}
			return t.Flush()
		})
	}
	cmd.AddCommand(newGroupsNote(env))
	return cmd
}

func printGroups(t table, groups []ops.Group) {
	severalSources := slices.ContainsFunc(groups, func(g ops.Group) bool { return g.Source != groups[0].Source })
	t.row("GROUP", "ORIGIN", "REASON", "LETTERS", "OPEN", "NOW", "LAST HOUR", "FIRST SEEN", "LAST SEEN", "KIND")
	for _, g := range groups {
		origin, now := cmp.Or(g.OriginQueue, "(unknown)"), g.Standing()
		if severalSources {
			origin = g.Source + ": " + origin
		}
		if g.Live {
			now += ", " + triage.FormatRate(g.PerMinute) + "/min"
		}
		kind := []string{g.MessageType, g.Error, labelled("owner: ", g.Owner), labelled("note: ", g.Note)}
		if g.Overflow {
			kind[0] = "(all further kinds)"
		}
		t.row(id(g.ID), triage.Clip(origin, 60), string(g.Reason), triage.FormatCount(g.Letters), triage.FormatCount(g.Open), now,
			sparkline(g.LastHour[:]), ago(g.FirstSeen), ago(g.LastSeen), strings.Join(slices.DeleteFunc(kind, func(s string) bool { return s == "" }), "; "))
	}
}

func labelled(label, text string) string {
	if text == "" {
		return ""
	}
	return label + text
}

func sparkline(counts []int64) string {
	bars, most := []rune("·▁▂▃▄▅▆▇█"), max(slices.Max(counts), 1)
	line := make([]rune, len(counts))
	for i, n := range counts {
		line[i] = bars[(n*int64(len(bars)-1)+most-1)/most]
	}
	return string(line)
}

func newGroupsNote(env config.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "note ID TEXT",
		Short: "Leave a note on a group, or with '' remove it",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) < 2 || idOf(args) <= 0 {
				return errors.New("give a group and a note, as in: coroner groups note 12 'fixed in 4.1'")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			return withSchema(cmd, env, func(ctx context.Context, store *archive.Store) error {
				found, err := store.NoteGroup(ctx, idOf(args), triage.Act{Who: operator(), Note: strings.Join(args[1:], " ")})
				if err == nil && !found {
					err = fmt.Errorf("there is no group %s; see: coroner groups", args[0])
				}
				if err != nil {
					return err
				}
				return say(cmd, "Noted.")
			})
		},
	}
}
