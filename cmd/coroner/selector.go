package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"coroner/triage"
)

var selectorHelp = map[string]string{
	"source":      "from this source (a `glob`)",
	"dlq":         "drained from this queue (a `glob`)",
	"origin":      "that failed in this queue (a `glob`)",
	"reason":      "that died for this `reason`: expired, maxlen, rejected, delivery_limit or unknown",
	"exchange":    "published to this exchange (a `glob`)",
	"routing_key": "published with this key (a `glob`)",
	"type":        "of this message type (a `glob`)",
	"error":       "with this error type or message (a `glob`)",
	"header":      "with this header, as `name=glob`",
	"owner":       "of this owner (a `glob`)",
	"route":       "taken by this route (a `glob`)",
	"group":       "in the group with this `id`",
	"state":       "in this `state`: open, scheduled, republished or archived",
	"id":          "with this `id`",
	"since":       "received since this `time`, or this long ago",
	"until":       "received before this `time`, or this long ago",
	"contains":    "with this `text` in the body, a header or the error",
}

// selectorFlag adds each use of a flag to a selector.
type selectorFlag struct {
	key      string
	allowed  bool
	selector *triage.Selector
}

func (selectorFlag) String() string { return "" }
func (selectorFlag) Type() string   { return "string" }

func (f selectorFlag) Set(value string) error {
	if !f.allowed {
		return fmt.Errorf("this command is about whole groups; use --%s", strings.Join(triage.GroupKeys, ", --"))
	}
	return explainFlag(f.selector.Add(triage.Term{Key: f.key, Value: value}, time.Now()))
}

// addSelector gives a command a flag for each of the keys, and returns the selector that they fill.
func addSelector(cmd *cobra.Command, keys []string) *triage.Selector {
	selector := &triage.Selector{}
	for _, key := range triage.SelectorKeys {
		name, allowed := strings.ReplaceAll(key, "_", "-"), slices.Contains(keys, key)
		cmd.Flags().VarPF(selectorFlag{key, allowed, selector}, name, "", "letters "+selectorHelp[key]).Hidden = !allowed
	}
	completeWith(cmd, "reason", triage.Reasons)
	completeWith(cmd, "state", triage.States)
	return selector
}

// requireSelector makes a command refuse an empty selector without --all.
func requireSelector(cmd *cobra.Command, selector *triage.Selector) {
	all := cmd.Flags().Bool("all", false, "select every letter")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if len(selector.Terms) == 0 && !*all {
			return fmt.Errorf("say which letters, as in: %s --group 12; or give --all", cmd.CommandPath())
		}
		return nil
	}
}

// onlyFlags refuses arguments, which are usually a selector without its flag.
func onlyFlags(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%.40q is not a flag or a command; select with flags, as in: %s --origin orders", args[0], cmd.CommandPath())
	}
	return nil
}

func completeWith[T ~string](cmd *cobra.Command, flag string, choices []T) {
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

// durationFlag takes days, unlike pflag's.
type durationFlag struct{ value *time.Duration }

func (f durationFlag) String() string { return triage.FormatDuration(*f.value) }
func (durationFlag) Type() string     { return "duration" }

func (f durationFlag) Set(text string) (err error) {
	*f.value, err = triage.ParseDuration(text)
	return explainFlag(err)
}
