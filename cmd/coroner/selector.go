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
	if err := f.selector.Add(triage.Term{Key: f.key, Value: value}, time.Now()); err != nil {
		return fmt.Errorf("it %w", err)
	}
	return nil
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
	if *f.value, err = triage.ParseDuration(text); err != nil {
		return fmt.Errorf("it %w", err)
	}
	return nil
}
