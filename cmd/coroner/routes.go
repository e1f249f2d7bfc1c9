package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"coroner/archive"
	"coroner/internal/config"
	"coroner/internal/ops"
	"coroner/triage"
)

func newRoutes(env *config.Env) *cobra.Command {
	var sinceText, untilText string
	var asJSON bool
	test := &cobra.Command{
		Use:   "test [FILE]",
		Short: "Show what a config file would have done with the stored letters",
		Long: `Run the routes and owners of a config file over the stored letters. It shows what each route
would take and what would change, and changes nothing. It needs only CORONER_DATABASE_URL.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			now := time.Now()
			since, err := triage.ParseMoment(sinceText, now)
			if err != nil {
				return fmt.Errorf("--since %q %w", sinceText, err)
			}
			until := now.AddDate(1, 0, 0) // whatever the database's clock says
			if untilText != "" {
				if until, err = triage.ParseMoment(untilText, now); err != nil {
					return fmt.Errorf("--until %q %w", untilText, err)
				}
			}
			c, err := loadNamed(cmd, *env, args, config.Routing)
			if err != nil {
				return err
			}
			return withStore(*env, func(store *archive.Store) error {
				trial, err := ops.TryRules(cmd.Context(), store, c.Rules, since, until)
				switch {
				case err != nil:
					return err
				case asJSON:
					return printJSON(cmd.OutOrStdout(), trial)
				}
				return printTrial(cmd.OutOrStdout(), trial, since)
			})
		},
	}
	test.Flags().StringVar(&sinceText, "since", "7d", "take letters received since this time, or this long ago")
	test.Flags().StringVar(&untilText, "until", "", "and before this one")
	test.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return newGroup("routes", "Work with the routes of a config file", test)
}

func printTrial(out io.Writer, trial *ops.Trial, since time.Time) error {
	t, n := newTable(out), strconv.Itoa
	t.line("%s received since %s.", triage.Plural(trial.Letters, "letter"), since.Format(time.RFC3339))
	t.line("")
	t.row("ROUTE", "LETTERS", "ARCHIVED", "SCHEDULED", "OPEN")
	for _, r := range trial.Routes {
		t.row(r.Name, n(r.Letters), n(r.Archived), n(r.Scheduled), n(r.Open))
	}
	t.row(none, n(trial.Unrouted), "0", "0", n(trial.Unrouted))

	t.line("")
	for _, r := range trial.Routes {
		for _, why := range slices.Sorted(maps.Keys(r.NotRepublished)) {
			t.line("Route %s: %d %s.", r.Name, r.NotRepublished[why], why)
		}
	}
	for _, f := range trial.Failures {
		t.line("The `when` of %s %s fails, and so does not match, for %s. For letter %d: %.200s",
			f.Of, f.Name, triage.Plural(f.Letters, "letter"), f.Example, f.Error)
	}
	if len(trial.Changes) == 0 {
		t.line("No letter would change its route or its owner.")
		return t.Flush()
	}
	t.row("WOULD CHANGE", "FROM", "TO", "LETTERS", "EXAMPLE ID")
	for _, c := range trial.Changes {
		t.row(string(c.Of), cmp.Or(c.From, none), cmp.Or(c.To, none), n(c.Letters), id(c.Example))
	}
	return t.Flush()
}

const none = "(none)"
