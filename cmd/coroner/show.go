package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"coroner/archive"
	"coroner/internal/config"
	"coroner/triage"
)

// previewBytes is how much of a body is shown.
const previewBytes = 64 << 10

func newShow(env config.Env) *cobra.Command {
	cmd := &cobra.Command{Use: "show ID", Short: "Show one letter: its history, headers and body", Args: oneID}
	asJSON, raw := addJSON(cmd), cmd.Flags().Bool("raw", false, "write the exact bytes of the body, and nothing else")
	cmd.MarkFlagsMutuallyExclusive("json", "raw")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return withSchema(cmd, env, func(ctx context.Context, store *archive.Store) error {
			d, err := findLetter(ctx, store, idOf(args))
			switch {
			case err != nil:
				return err
			case *raw && d.ErasedAt != nil:
				return fmt.Errorf("the body of letter %d is erased", d.ID)
			case *raw && isTerminal(os.Stdout) && inertLines(string(d.Body)) != strings.ReplaceAll(string(d.Body), "\r\n", "\n"):
				return usage{errors.New("the body has bytes that a terminal would act on; send it to a file or a pipe")}
			case *raw:
				_, err = cmd.OutOrStdout().Write(d.Body)
				return err
			case *asJSON:
				frame := d.Message().Header
				return printJSON(cmd.OutOrStdout(), struct {
					*archive.Dossier
					Deaths       []triage.Death `json:"deaths"`
					TypedHeaders []triage.Field `json:"typed_headers"`
					Advice       string         `json:"advice"`
				}{d, triage.Deaths(frame), triage.Fields(frame), triage.Advice(d.Reason, d.Looping)})
			}
			return printDossier(cmd.OutOrStdout(), d)
		})
	}
	return cmd
}

func findLetter(ctx context.Context, store *archive.Store, id int64) (*archive.Dossier, error) {
	d, err := store.Dossier(ctx, id)
	if err == nil && d == nil {
		err = fmt.Errorf("there is no letter %d; see: coroner list", id)
	}
	return d, err
}

func printDossier(out io.Writer, d *archive.Dossier) error {
	t := newTable(out)
	printVerdict(t, d)
	frame := d.Message().Header
	for i, death := range triage.Deaths(frame) {
		if i == 0 {
			t.heading("DEATHS", "COUNT", "QUEUE", "FIRST AT", "EXCHANGE", "ROUTING KEY")
		}
		at := "unknown"
		if !death.Time.IsZero() {
			at = showTime(death.Time)
		}
		t.row(death.Reason, id(death.Count), death.Queue, at, cmp.Or(death.Exchange, "(default)"), death.RoutingKey)
	}
	printAttempts(t, d)
	first := true
	for _, field := range triage.Fields(frame) {
		if field.Name == "x-death" && d.DeathCount > 0 {
			continue
		}
		if first {
			t.heading("HEADER", "TYPE", "VALUE")
		}
		var text string // a stack trace keeps its lines
		if first = false; json.Unmarshal(field.Value, &text) != nil {
			text = string(field.Value)
		}
		name, kind := field.Name, field.Type
		for line := range strings.SplitSeq(strings.ReplaceAll(triage.Clip(text, previewBytes/4), "\t", "    "), "\n") {
			t.row(name, kind, strings.TrimSuffix(line, "\r"))
			name, kind = "", ""
		}
	}

	if d.ErasedAt != nil {
		t.heading("Its headers and body were erased at " + showTime(*d.ErasedAt) + ".")
		return t.Flush()
	}
	preview := triage.NewPreview(d.Body, previewBytes)
	about := triage.Plural(d.BodySize, "byte") + ", " + preview.Form
	if preview.Unzipped {
		about += " in gzip"
	}
	if preview.Cut {
		about += "; the start is shown, and --raw writes all"
	}
	t.heading("BODY (" + about + ")")
	if err := t.Flush(); err != nil {
		return err
	}
	_, err := fmt.Fprintln(out, strings.TrimSuffix(inertLines(preview.Text), "\n"))
	return err
}

func printVerdict(t table, d *archive.Dossier) {
	add := func(label, text string) {
		if text != "" {
			t.row(label, text)
		}
	}
	t.line("Letter %d is %s: %s in %s", d.ID, d.State, d.Reason, cmp.Or(d.OriginQueue, "an unknown queue"))
	t.line("")
	add("Why", d.LastError)
	add("Check first", triage.Advice(d.Reason, d.Looping))
	if d.OriginFacts != nil {
		add("Queue now", d.OriginFacts.String())
	}
	add("Error", strings.TrimPrefix(d.ErrorType+labelled(": ", d.ErrorMessage), ": "))
	if d.DiedAt != nil {
		add("Died", showTime(*d.DiedAt))
	}
	add("Received", fmt.Sprintf("%s, from %s (source %s, vhost %s)", showTime(d.ReceivedAt), d.DLQ, d.Source, d.Vhost))
	if d.OriginExchange != nil {
		add("Exchange", cmp.Or(*d.OriginExchange, "(default)"))
	}
	add("Routing key", d.RoutingKey)
	add("Group", id(d.GroupID)+labelled("; note: ", d.GroupNote))
	add("Owner", d.Owner)
	add("Route", d.Route)
	if d.DuplicateOf != 0 {
		add("May repeat", "letter "+id(d.DuplicateOf))
	}
	add("Framework", d.Framework+labelled("; ", d.Caveat))
	add("Type", d.MessageType)
	add("Message id", d.MessageID)
	add("Correlation id", d.CorrelationID)
	add("Content type", d.ContentType)
	add("Properties", strings.Trim(string(d.Properties), "{}"))
}

func printAttempts(t table, d *archive.Dossier) {
	if len(d.Attempts)+len(d.Republishes) <= 1 {
		return
	}
	t.heading("ATTEMPT", "LETTER", "RECEIVED", "STATE", "SENT")
	for _, attempt := range d.Attempts {
		var sends []string
		for _, r := range d.Republishes {
			if r.LetterID == attempt.ID {
				by := cmp.Or(labelled("route ", r.Route), "replay "+id(r.ReplayID))
				sends = append(sends, fmt.Sprintf("to %s by %s: %s%s", r.Target, by, r.Outcome, labelled(", ", r.Problem)))
			}
		}
		t.row(strconv.Itoa(attempt.Attempt), id(attempt.ID), showTime(attempt.ReceivedAt), string(attempt.State), strings.Join(sends, "; "))
	}
}
