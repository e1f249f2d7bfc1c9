package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"coroner/archive"
	"coroner/internal/config"
	"coroner/internal/ops"
	"coroner/sinks/webhook"
	"coroner/triage"
)

func newWebhooks(env *config.Env) *cobra.Command {
	cmd := &cobra.Command{Use: "webhooks", Short: "Show how each webhook is doing", Args: cobra.NoArgs}
	asJSON := addJSON(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withSchema(cmd, *env, func(ctx context.Context, store *archive.Store) error {
			hooks, err := store.Webhooks(ctx)
			switch {
			case err != nil:
				return err
			case *asJSON:
				return printJSON(cmd.OutOrStdout(), hooks)
			case len(hooks) == 0:
				return say(cmd, "No `coroner serve` has had a webhook. Set CORONER_WEBHOOK_URL, or add webhooks to the config file.")
			}
			t, n := newTable(cmd.OutOrStdout()), triage.FormatCount
			t.row("NAME", "FORMAT", "STATUS", "PENDING", "DELIVERED", "LAST", "REFUSED", "PROBLEM")
			for _, h := range hooks {
				last := "never"
				if h.DeliveredAt != nil {
					last = showTime(*h.DeliveredAt)
				}
				t.row(h.Name, describeFormat(h.Format, h.EachLetter), h.Status, n(h.Pending), n(h.Delivered), last, n(h.Refused), webhookProblem(h))
			}
			return t.Flush()
		})
	}
	cmd.AddCommand(newWebhooksTest(env), newWebhooksRetry(env))
	return cmd
}

func describeFormat(format string, eachLetter bool) string {
	if eachLetter {
		return format + ", each letter"
	}
	return format
}

func webhookProblem(h archive.Webhook) string {
	if h.SetAside > 0 {
		return h.Trouble() + "; once that is mended, run: coroner webhooks retry " + triage.ShellWord(h.Name)
	}
	return h.Trouble()
}

func newWebhooksTest(env *config.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "test NAME",
		Short: "Send a sample to a webhook",
		Long:  "Send a sample to a webhook in the config file, or to `default`, which is CORONER_WEBHOOK_URL. It needs no server.",
		Args:  oneName("webhook", "oncall"),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := env.Load(config.Alerting)
			if err != nil {
				return err
			}
			var names []string
			for _, hook := range c.Webhooks {
				names = append(names, hook.Name)
			}
			at := slices.Index(names, args[0])
			if at < 0 {
				return fmt.Errorf("no webhook %q is in the settings, which have: %s", args[0], cmp.Or(strings.Join(names, ", "), "none"))
			}
			if failure := webhook.SendSample(cmd.Context(), c.Webhooks[at]); failure != nil {
				return failed(fmt.Errorf("the sample did not reach %s: %w", args[0], failure))
			}
			return say(cmd, "%s accepted the sample, as %s.", args[0], c.Webhooks[at].Format.Name)
		},
	}
}

func newWebhooksRetry(env *config.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "retry NAME",
		Short: "Send now what a webhook has refused or failed to take",
		Args:  oneName("webhook", "oncall"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return withSchema(cmd, *env, func(ctx context.Context, store *archive.Store) error {
				letters, err := ops.RetryWebhook(ctx, store, args[0], triage.Act{Who: operator()})
				if err != nil {
					return err
				}
				if letters == 0 {
					return say(cmd, "%s is tried again now.", args[0])
				}
				return say(cmd, "%s is tried again now, with %s that had failed.", args[0], triage.Plural(letters, "letter"))
			})
		},
	}
}
