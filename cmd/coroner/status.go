package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"coroner/archive"
	"coroner/internal/config"
	"coroner/triage"
)

type status struct {
	Healthy  bool                `json:"healthy"`
	Store    archive.Size        `json:"store"`
	Replicas []string            `json:"replicas"`
	DLQs     []archive.DLQHealth `json:"dlqs"`
	Webhooks []archive.Webhook   `json:"webhooks"`
	Replays  []archive.Replay    `json:"replays"` // those that are not over
}

func newStatus(env config.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show whether Coroner is running, and how each DLQ stands",
		Long:  "Show whether Coroner is running, and how each DLQ stands. It exits 1 if no `serve` is alive, or a DLQ is held or failing.",
		Args:  cobra.NoArgs,
	}
	asJSON := addJSON(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withSchema(cmd, env, func(ctx context.Context, store *archive.Store) error {
			s, err := readStatus(ctx, store)
			if err != nil {
				return err
			}
			trouble := s.trouble()
			if s.Healthy = trouble == nil; *asJSON {
				return cmp.Or(printJSON(cmd.OutOrStdout(), s), trouble)
			}
			t := newTable(cmd.OutOrStdout())
			s.print(t)
			return cmp.Or(t.Flush(), trouble)
		})
	}
	return cmd
}

func readStatus(ctx context.Context, store *archive.Store) (s status, err error) {
	if s.Replicas, s.DLQs, err = store.Health(ctx); err != nil {
		return s, err
	}
	if s.Webhooks, err = store.Webhooks(ctx); err != nil {
		return s, err
	}
	if s.Store, err = store.Size(ctx); err != nil {
		return s, err
	}
	s.Replays, err = store.Replays(ctx, 0, 20)
	s.Replays = slices.DeleteFunc(s.Replays, func(r archive.Replay) bool { return r.FinishedAt != nil })
	return s, err
}

func (s *status) trouble() error {
	if len(s.Replicas) == 0 {
		return errors.New("no `coroner serve` is running against this database")
	}
	if at := slices.IndexFunc(s.DLQs, func(d archive.DLQHealth) bool { return d.Status == "held" || d.Status == "failing" }); at >= 0 {
		return fmt.Errorf("%q is %s", s.DLQs[at].DLQ, s.DLQs[at].Status)
	}
	return nil
}

// troubleLast puts what needs reading where a long list ends.
func troubleLast(a, b archive.DLQHealth) int {
	return cmp.Compare(min(len(a.Problem), 1), min(len(b.Problem), 1))
}

func describeSize(size archive.Size) string {
	bytes := func(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }
	text := bytes(size.Bytes) + "; growth " + bytes(size.GrowthPerDay) + " per day"
	switch room := size.Budget - size.Bytes; {
	case size.Budget == 0:
		return text
	case room < 0:
		return text + "; over its budget of " + bytes(size.Budget)
	case size.GrowthPerDay > 0:
		return text + "; " + triage.Plural(room/size.GrowthPerDay, "day") + " to its budget of " + bytes(size.Budget)
	}
	return text + "; its budget is " + bytes(size.Budget)
}

func (s *status) print(t table) {
	t.line("Serving: %s", cmp.Or(strings.Join(s.Replicas, ", "), "nobody"))
	t.line("Store: %s", describeSize(s.Store))
	t.heading("SOURCE", "DLQ", "STATUS", "OPEN", "SCHEDULED", "LAST LETTER", "PROBLEM")
	for _, d := range slices.SortedStableFunc(slices.Values(s.DLQs), troubleLast) {
		last := "never"
		if d.LastSeen != nil {
			last = ago(*d.LastSeen)
		}
		t.row(d.Source, d.DLQ, d.Status, triage.FormatCount(d.Open), triage.FormatCount(d.Scheduled), last, d.Problem)
	}
	for _, h := range s.Webhooks {
		if problem := webhookProblem(h); problem != "" && h.Status != "unattended" {
			t.heading(fmt.Sprintf("Webhook %s: %s", h.Name, problem))
		}
	}
	if len(s.Replays) > 0 {
		t.line("")
		printReplays(t, s.Replays)
	}
}
