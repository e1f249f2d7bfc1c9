package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"coroner/archive"
	"coroner/internal/config"
	"coroner/internal/ops"
)

func newResume(env config.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume QUEUE",
		Short: "Drain a paused or held DLQ again",
	}
	return onDLQ(cmd, env, func(ctx context.Context, store *archive.Store, target ops.Target) (string, error) {
		stopped, err := ops.Resume(ctx, store, target)
		if !stopped {
			return fmt.Sprintf("%q was neither paused nor held.", target.Queue), err
		}
		return fmt.Sprintf("Resumed %q.", target.Queue), err
	})
}
