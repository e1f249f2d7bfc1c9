package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"coroner/archive"
	"coroner/internal/config"
	"coroner/internal/ops"
)

// commandTimeout is longer than a dead replica's lease can last.
const commandTimeout = 30 * time.Second

// dlqAction does something to one DLQ, and returns what to tell the operator.
type dlqAction func(context.Context, *archive.Store, ops.Target) (string, error)

// onDLQ completes a command that takes a QUEUE and --source.
func onDLQ(cmd *cobra.Command, env config.Env, act dlqAction) *cobra.Command {
	source := cmd.Flags().String("source", "", "the queue's source, if several have a queue of that name")
	by := addAct(cmd)
	cmd.Args = oneName("queue", "orders.dlq")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), commandTimeout)
		defer cancel()
		return withStore(env, func(store *archive.Store) error {
			outcome, err := act(ctx, store, ops.Target{Source: *source, Queue: args[0], Act: *by})
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), outcome)
			}
			return err
		})
	}
	return cmd
}
