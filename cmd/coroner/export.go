package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"coroner/archive"
	"coroner/internal/config"
	"coroner/internal/export"
	"coroner/triage"
)

func newExport(env config.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "export [SELECTOR]",
		Short:   "Write letters as JSON Lines, which import reads back",
		Long:    "Write the selected letters, byte for byte, as JSON Lines. A file is compressed if its name ends in .gz or .zst.",
		Example: "  coroner export --until 90d --state archived -o old.jsonl.zst\n  coroner export --group 12 | jq .message_id",
		Args:    onlyFlags,
	}
	selector := addSelector(cmd, triage.SelectorKeys)
	cmd.Flags().Bool("all", false, "select every letter, as no selector does")
	path := cmd.Flags().StringP("output", "o", "-", "write to this `file`, which only you can read")
	force := cmd.Flags().Bool("force", false, "replace the file if it exists")
	useGzip, useZstd := cmd.Flags().Bool("gzip", false, "compress with gzip"), cmd.Flags().Bool("zstd", false, "compress with zstd")
	cmd.MarkFlagsMutuallyExclusive("gzip", "zstd")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		compression := export.CompressionOf(*path)
		if *useGzip {
			compression = export.Gzip
		} else if *useZstd {
			compression = export.Zstd
		}
		switch existing, err := os.Stat(*path); {
		case *path == "-" && isTerminal(os.Stdout):
			return errors.New("an export is not for a terminal; send it to a pipe, or give --output")
		case *path == "-" || err != nil:
		case !existing.Mode().IsRegular():
			return fmt.Errorf("%s is not a file; name one, or redirect standard output", *path)
		case !*force:
			return fmt.Errorf("%s exists; name another file, or give --force", *path)
		}
		return withSchema(cmd, env, func(ctx context.Context, store *archive.Store) (err error) {
			var letters int
			write := func(out io.Writer) (err error) {
				letters, err = export.Write(ctx, store, selector, out, compression)
				return err
			}
			if *path == "-" {
				return write(cmd.OutOrStdout())
			}
			if err := writeWhole(*path, write); err != nil {
				return fmt.Errorf("%s was not written: %w", *path, err)
			}
			return say(cmd, "Exported %s to %s.", triage.Plural(letters, "letter"), *path)
		})
	}
	return cmd
}

// writeWhole gives the file its name only once all of it is on the disk.
func writeWhole(path string, write func(io.Writer) error) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	file, err := os.CreateTemp(dir.Name(), ".coroner-export-*")
	if err != nil {
		return err
	}
	if err = errors.Join(write(file), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return dir.Sync()
}
