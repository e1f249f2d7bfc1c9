package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"coroner/archive"
	"coroner/internal/config"
	"coroner/internal/ops"
	"coroner/internal/outage"
	"coroner/internal/pace"
	"coroner/triage"
)

func newReplays(env config.Env) *cobra.Command {
	cmd := &cobra.Command{Use: "replays", Short: "List replays, and pause, resume or cancel one", Args: cobra.NoArgs}
	limit, asJSON := addLimit(cmd, 20), addJSON(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withSchema(cmd, env, func(ctx context.Context, store *archive.Store) error {
			replays, err := store.Replays(ctx, 0, limit())
			switch {
			case err != nil:
				return err
			case *asJSON:
				return printJSON(cmd.OutOrStdout(), replays)
			case len(replays) == 0:
				return say(cmd, "There has been no replay.")
			}
			t := newTable(cmd.OutOrStdout())
			printReplays(t, replays)
			return t.Flush()
		})
	}
	cmd.AddCommand(
		newReplayChange(env, "pause", "Stop sending until it is resumed", triage.Paused),
		newReplayChange(env, "resume", "Go on sending; the canary starts again from 10", triage.Running),
		newReplayChange(env, "cancel", "End it, and leave open what was not sent", triage.Cancelled),
		&cobra.Command{
			Use: "watch ID", Short: "Wait for a replay, as `coroner replay` does", Args: oneID,
			RunE: func(cmd *cobra.Command, args []string) error {
				return withSchema(cmd, env, func(ctx context.Context, store *archive.Store) error {
					return follow(ctx, cmd, store, idOf(args), true, false)
				})
			},
		})
	return cmd
}

func printReplays(t table, replays []archive.Replay) {
	n := triage.FormatCount
	t.row("REPLAY", "STATE", "STARTED", "BY", "LETTERS", "SENT", "DIED AGAIN", "FAILED", "SKIPPED", "SELECTOR", "PROBLEM OR NOTE")
	for _, r := range replays {
		t.row(id(r.ID), string(r.State), ago(r.CreatedAt), r.CreatedBy, n(r.Letters), n(r.Sent), n(r.DiedAgain), n(r.Failed), n(r.Skipped),
			triage.Clip(r.Selector, 60), cmp.Or(r.Problem, r.Note))
	}
}

func newReplayChange(env config.Env, verb, short string, state triage.ReplayState) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " ID", Short: short, Args: oneID}
	act := addAct(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return withSchema(cmd, env, func(ctx context.Context, store *archive.Store) error {
			r, err := ops.SteerReplay(ctx, store, idOf(args), state, *act)
			if err != nil {
				return err
			}
			return say(cmd, "%s", describeReplay(r))
		})
	}
	return cmd
}

func describeReplay(r archive.Replay) string {
	n := triage.FormatCount
	text := fmt.Sprintf("Replay %d is %s: %s sent, %s died again, %s failed, %s skipped", r.ID, r.State, n(r.Sent), n(r.DiedAgain), n(r.Failed), n(r.Skipped))
	if r.Pending > 0 {
		text += ", " + n(r.Pending) + " to go"
	}
	return text + "."
}

// follow reports a replay: with wait, once it is no longer running, and then with an error unless all went well.
func follow(ctx context.Context, cmd *cobra.Command, store *archive.Store, id int64, wait, asJSON bool) error {
	r, err := ops.FindReplay(ctx, store, id)
	if err == nil && wait {
		r, err = watch(ctx, cmd, store, r)
	}
	if err == nil && asJSON {
		err = printJSON(cmd.OutOrStdout(), r)
	} else if err == nil && wait {
		err = say(cmd, "%s", describeReplay(r))
	}
	switch {
	case err != nil || !wait:
		return err
	case r.State == triage.Paused:
		return fmt.Errorf("replay %d is paused: %s\nwhat was not sent is still open; go on with `coroner replays resume %[1]d`, or end it with `coroner replays cancel %[1]d`",
			id, inert(cmp.Or(r.Problem, "an operator paused it")))
	case r.State == triage.Cancelled:
		return fmt.Errorf("replay %d was cancelled", id)
	case r.DiedAgain > 0 && r.DiedAgain == r.Sent:
		return errors.New("all that was sent has died again; `coroner list` shows the new letters")
	case r.Failed > 0:
		return fmt.Errorf("%s could not be sent, and are still open; `coroner show` says why", triage.Plural(r.Failed, "letter"))
	}
	return nil
}

// watch shows progress on standard error: a bar at a terminal, and otherwise a line now and then. It waits out an outage.
func watch(ctx context.Context, cmd *cobra.Command, store *archive.Store, r archive.Replay) (archive.Replay, error) {
	bar := progressbar.NewOptions64(max(r.Letters, 1), progressbar.OptionSetWriter(cmd.ErrOrStderr()), progressbar.OptionSetVisibility(isTerminal(os.Stderr)),
		progressbar.OptionShowCount(), progressbar.OptionSetWidth(24), progressbar.OptionShowDescriptionAtLineEnd(), progressbar.OptionSetPredictTime(false),
		progressbar.OptionClearOnFinish())
	defer func() { _ = bar.Clear() }()
	var line string
	var shownAt time.Time
	for r.State == triage.Running {
		bar.Describe(inert(triage.Clip(strings.TrimSuffix(fmt.Sprintf("%d died again; %s", r.DiedAgain, r.Problem), "; "), 90)))
		_ = bar.Set64(min(r.Letters-r.Pending, r.Letters-1)) // it would vanish when full, while the last step settles
		if now := describeReplay(r) + labelled(" ", r.Problem); !isTerminal(os.Stderr) && now != line && time.Since(shownAt) > 2*time.Second {
			line, shownAt = now, time.Now()
			fmt.Fprintln(cmd.ErrOrStderr(), inert(line))
		}
		pace.Sleep(100*time.Millisecond, ctx.Done())
		if outage.Retry(ctx, func(error) { bar.Describe("cannot read the database; retrying") }, func() error {
			latest, err := ops.FindReplay(ctx, store, r.ID)
			if err == nil {
				r = latest
			}
			return err
		}) != nil {
			return r, fmt.Errorf("replay %d goes on without this command; stop it with: coroner replays pause %[1]d", r.ID)
		}
	}
	return r, nil
}
