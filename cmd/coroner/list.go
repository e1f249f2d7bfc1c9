package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"coroner/archive"
	"coroner/internal/config"
	"coroner/triage"
)

func newList(env config.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use: "list [SELECTOR]", Short: "List letters, newest first", Args: onlyFlags,
		Example: "  coroner list --group 12\n  coroner list --origin orders --since 1h --contains 4711",
	}
	selector, limit, asJSON := addSelector(cmd, triage.SelectorKeys), addLimit(cmd, 50), addJSON(cmd)
	before := cmd.Flags().Int64("before", 0, "go on after the letter with this `id`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withSchema(cmd, env, func(ctx context.Context, store *archive.Store) error {
			if *before != 0 {
				if _, err := findLetter(ctx, store, *before); err != nil {
					return err
				}
			}
			page := archive.Page{Before: *before, Limit: limit()}
			if *asJSON {
				return listJSON(ctx, cmd.OutOrStdout(), store, selector, page)
			}
			return listTable(ctx, cmd.OutOrStdout(), store, selector, page)
		})
	}
	return cmd
}

func listTable(ctx context.Context, out io.Writer, store *archive.Store, selector *triage.Selector, page archive.Page) error {
	t := newTable(out)
	var shown int
	var last int64
	err := store.List(ctx, selector, page, func(l *archive.Letter) {
		if shown == 0 {
			t.row("ID", "RECEIVED", "STATE", "GROUP", "ORIGIN", "REASON", "ATTEMPT", "BYTES", "MESSAGE ID", "KIND")
		}
		t.row(id(l.ID), showTime(l.ReceivedAt), string(l.State), id(l.GroupID), triage.Clip(cmp.Or(l.OriginQueue, "(unknown)"), 60), string(l.Reason),
			strconv.Itoa(l.Attempt), strconv.Itoa(l.BodySize), triage.Clip(cmp.Or(l.MessageID, "-"), 40), triage.Clip(cmp.Or(l.Error, l.MessageType), 100))
		if shown, last = shown+1, l.ID; shown%10_000 == 0 {
			t.Flush()
		}
	})
	switch {
	case err != nil:
	case shown == 0:
		t.line("No letter is selected.")
	case shown == page.Limit:
		t.line("For the next page, add --before %d", last)
	}
	return cmp.Or(err, t.Flush())
}

// listJSON writes an array with a line for each letter, in constant memory.
func listJSON(ctx context.Context, out io.Writer, store *archive.Store, selector *triage.Selector, page archive.Page) error {
	w, separator := bufio.NewWriter(out), "[\n"
	var encodeErr error
	err := store.List(ctx, selector, page, func(l *archive.Letter) {
		line, err := json.Marshal(l)
		_, _ = w.WriteString(separator + inertJSON(string(line))) // Flush reports a failure
		separator, encodeErr = ",\n", cmp.Or(encodeErr, err)
	})
	if err = cmp.Or(err, encodeErr); err != nil {
		return err
	}
	if separator == "[\n" {
		_, _ = w.WriteString("[]\n")
	} else {
		_, _ = w.WriteString("\n]\n")
	}
	return w.Flush()
}
