package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"coroner/archive"
	"coroner/internal/config"
	"coroner/internal/ops"
)

func newPause(env config.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pause QUEUE",
		Short: "Stop draining a DLQ until it is resumed",
		Long:  "Stop every replica draining a DLQ, also across restarts. Returns once the batch in hand is stored.",
	}
	return onDLQ(cmd, env, func(ctx context.Context, store *archive.Store, target ops.Target) (string, error) {
		return fmt.Sprintf("Paused %q. Nothing is taken from it until it is resumed.", target.Queue),
			ops.Pause(ctx, store, target)
	})
}
