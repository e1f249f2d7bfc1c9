package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"coroner/archive"
	"coroner/internal/config"
)

func newMigrate(env config.Env) *cobra.Command {
	return &cobra.Command{
		Use:   "migrate",
		Short: "Bring the database's schema up to date",
		Long:  "Bring the schema of CORONER_DATABASE_URL up to date. `serve` does the same when it starts.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withStore(env, func(store *archive.Store) error {
				from, to, err := store.Migrate(cmd.Context())
				switch {
				case err != nil:
				case from == to:
					fmt.Fprintf(cmd.OutOrStdout(), "The schema is up to date, at version %d.\n", to)
				default:
					fmt.Fprintf(cmd.OutOrStdout(), "Migrated the schema from version %d to %d.\n", from, to)
				}
				return err
			})
		},
	}
}
