package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"coroner/migrations"
)

// version is set with -ldflags "-X main.version=...".
var version = "0.1.0-dev"

func newVersion() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version, and that of the schema it needs",
		Args:  cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintf(cmd.OutOrStdout(), "coroner %s (schema %d, %s, %s/%s)\n",
				version, migrations.Latest, runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}
