package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"coroner/internal/config"
	"coroner/triage"
)

func newCheck(env *config.Env) *cobra.Command {
	var strict bool
	cmd := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Check the config file without connecting to anything",
		Long:  "Check the config file without connecting to anything, and show what it means with the defaults filled in.",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := loadNamed(cmd, *env, args, config.Checking)
			if err != nil {
				return err
			}
			if strict && len(c.Warnings) > 0 {
				return errors.New("--strict allows no warnings")
			}
			return failed(printConfig(cmd.OutOrStdout(), c))
		},
	}
	cmd.Flags().BoolVar(&strict, "strict", false, "fail on a warning too")
	return cmd
}

// loadNamed loads the file given as an argument or in the settings, and prints its warnings.
func loadNamed(cmd *cobra.Command, env config.Env, args []string, scope config.Scope) (*config.Config, error) {
	if len(args) > 0 {
		env = env.WithFile(args[0])
	}
	if env.ConfigFile == "" && (scope == config.Routing || !env.HasSource()) {
		return nil, fmt.Errorf("name the config file, here or in CORONER_CONFIG, as in: %s coroner.yaml", cmd.CommandPath())
	}
	c, err := env.Load(scope)
	if err != nil {
		return nil, err
	}
	for _, warning := range c.Warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "coroner: warning:", warning)
	}
	return c, nil
}

func printConfig(out io.Writer, c *config.Config) error {
	table := newTable(out)
	for _, s := range c.Sources {
		text := fmt.Sprintf("%s from %s, vhost %s", triage.Plural(len(s.Queues), "DLQ"), s.Endpoint, s.Endpoint.Vhost())
		if s.Management.IsSet() {
			text += "; looks at " + s.Management.String()
		}
		if len(s.Discover) > 0 {
			text += fmt.Sprintf("; discovers %q", s.Discover)
		}
		if len(s.Discover) > 0 && len(s.Exclude) > 0 {
			text += fmt.Sprintf(" but not %q", s.Exclude)
		}
		if s.MaxRate > 0 {
			text += ", " + triage.DescribeRate(s.MaxRate)
		}
		table.row("source", s.Name, text)
	}
	for _, h := range c.Webhooks {
		text := describeFormat(h.Format.Name, h.EachLetter)
		if !h.EachLetter {
			text += fmt.Sprintf("; waits %s, then at most every %s; reminds every %s",
				triage.FormatDuration(h.GroupWait), triage.FormatDuration(h.GroupInterval), triage.FormatDuration(h.RepeatInterval))
		}
		if slices.Contains(c.Rules.Notify, h.Name) {
			text += "; is notify"
		}
		table.row("webhook", h.Name, text)
	}
	for _, owner := range c.Rules.Owners {
		table.row("owner", owner.Name, describeRule(&owner.Rule)+describeWebhooks(owner.Webhooks))
	}
	for _, route := range c.Rules.Routes {
		table.row("route", route.Name, describeRule(&route.Rule))
		table.row("", "", describeHandler(route)+describeWebhooks(slices.Concat(route.Webhooks, route.Feeds))+describeThreshold(route.Threshold))
	}
	if len(c.Webhooks) > 0 && len(c.Rules.Notify) == 0 {
		table.line("With no notify, no webhook hears of a DLQ in trouble, or of letters that no route or owner reports.")
	}
	table.line("The settings are valid: %s, %s and %s.",
		triage.Plural(len(c.Sources), "source"), triage.Plural(len(c.Rules.Routes), "route"), triage.Plural(len(c.Rules.Owners), "owner"))
	return table.Flush()
}

func describeRule(rule *triage.Rule) string {
	text := cmp.Or(rule.Match.String(), "every letter")
	if rule.When != nil {
		text += " when " + rule.When.String()
	}
	return text
}

func describeHandler(route *triage.Route) string {
	r := route.Republish
	switch {
	case route.Archive != nil:
		return "archive"
	case r == nil:
		return "leave open"
	}
	var waits []string
	for attempt := range min(r.MaxAttempts, 5) {
		waits = append(waits, triage.FormatDuration(r.Wait(attempt)))
	}
	if r.MaxAttempts > len(waits) {
		waits = append(waits, fmt.Sprintf("... (%d attempts)", r.MaxAttempts))
	}
	return fmt.Sprintf("republish to %s after %s; %s; max_age %s", cmp.Or(r.To, "the origin"), strings.Join(waits, ", "),
		triage.DescribeRate(r.Rate), triage.FormatDuration(cmp.Or(r.MaxAge, triage.DefaultMaxAge)))
}

func describeThreshold(t *triage.Threshold) string {
	if t == nil {
		return ""
	}
	return fmt.Sprintf("; alert from %s in %s", triage.Plural(t.Letters, "letter"), triage.FormatDuration(t.Within))
}

func describeWebhooks(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return "; tell " + strings.Join(names, ", ")
}
