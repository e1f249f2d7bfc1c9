package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"coroner/archive"
	"coroner/consumer"
	"coroner/internal/config"
	"coroner/internal/ops"
	"coroner/internal/scout"
	"coroner/triage"
)

func showDryRun(cmd *cobra.Command, env config.Env) error {
	settings, err := env.Load(config.Serving)
	if err != nil {
		return err
	}
	known, err := knownDLQs(cmd.Context(), env)
	if errors.As(err, new(failure)) {
		fmt.Fprintln(cmd.ErrOrStderr(), "coroner: pauses and holds are not shown:", err)
	} else if err != nil {
		return err
	}
	var findings []ops.Finding
	var unreachable error
	survey := ops.Survey{Known: known, Claims: scout.NewClaims(settings.Sources), Recall: func(source consumer.Source) []archive.Choice {
		return storedChoices(cmd.Context(), env, source)
	}}
	for _, source := range settings.Sources {
		found, err := survey.Of(cmd.Context(), source)
		if findings = append(findings, found...); err != nil {
			unreachable = errors.Join(unreachable, fmt.Errorf("source %s: %w", source.Name, err))
		}
	}
	if len(findings) == 0 && unreachable != nil {
		return failed(unreachable)
	}
	return failed(errors.Join(printFindings(cmd.OutOrStdout(), findings), unreachable))
}

// knownDLQs returns none where there is no database yet.
func knownDLQs(ctx context.Context, env config.Env) (known []triage.DLQStatus, err error) {
	if env.DatabaseURL == "" {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	err = withStore(env, func(store *archive.Store) error {
		version, err := store.CheckSchema(ctx)
		if version == 0 && errors.Is(err, archive.ErrSchemaBehind) {
			return nil
		}
		if err == nil {
			known, err = store.DLQs(ctx)
		}
		return err
	})
	return known, err
}

// storedChoices returns none where the database cannot tell.
func storedChoices(ctx context.Context, env config.Env, source consumer.Source) (choices []archive.Choice) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	_ = withStore(env, func(store *archive.Store) (err error) {
		choices, err = store.Choices(ctx, source.Name, source.Endpoint.Vhost())
		return err
	})
	return choices
}

func printFindings(out io.Writer, findings []ops.Finding) error {
	table := newTable(out)
	table.row("SOURCE", "QUEUE", "TYPE", "DEPTH", "CONSUMERS", "SERVE WOULD")
	for _, f := range findings {
		kind, depth, consumers := "-", "-", "-"
		if f.Type != "" {
			kind = f.Type
		}
		if f.Depth != nil {
			depth, consumers = strconv.Itoa(f.Depth.Ready), strconv.Itoa(f.Depth.Consumers)
		}
		table.row(f.Status.Source, f.Status.Queue, kind, depth, consumers, intent(f))
	}
	fmt.Fprintln(table, "\nDry run: nothing was taken.")
	return table.Flush()
}

func intent(f ops.Finding) string {
	switch {
	case f.Left != "":
		return "leave it: " + f.Left
	case f.Refusal != nil:
		return "leave it and retry: " + f.Refusal.Error()
	case f.Status.Held != "":
		return "leave it: held, because " + f.Status.Held
	case f.Status.Paused:
		return "leave it: paused"
	case f.Status.Holder.Name != "":
		return "stand by: replica " + f.Status.Holder.Name + " drains it"
	case f.Discovered != "":
		return "drain it: discover matches, and " + f.Discovered
	case f.Depth.Consumers > 0:
		return "drain it, competing with its other consumers"
	default:
		return "drain it"
	}
}
