package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"coroner/archive"
	"coroner/internal/config"
	"coroner/internal/export"
	"coroner/triage"
)

func newImport(env config.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Store the letters of an export",
		Long: `Store the letters of an export, or with - of standard input: all of them, or after an error none.
Letters that are stored already are left as they are. Nothing is re-published.`,
		Args: oneName("file", "letters.jsonl.gz"),
	}
	act, asJSON := addAct(cmd), addJSON(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		input, name := cmd.InOrStdin(), "standard input"
		if args[0] != "-" {
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			input, name = file, args[0]
		}
		return withSchema(cmd, env, func(ctx context.Context, store *archive.Store) error {
			imported, err := store.Import(ctx, *act, name, export.Read(ctx, input))
			if err != nil {
				return fmt.Errorf("nothing was imported from %s: %w", name, err)
			}
			if *asJSON {
				return printJSON(cmd.OutOrStdout(), imported)
			}
			return say(cmd, "Imported %s; %s stored already.", triage.Plural(imported.Added, "letter"), triage.FormatCount(int64(imported.Known)))
		})
	}
	return cmd
}
