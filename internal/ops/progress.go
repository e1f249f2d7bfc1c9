package ops

import (
	"context"

	"coroner/archive"
	"coroner/triage"
)

// Progress is how a replay stands with one of its queues.
type Progress struct {
	Source    string `json:"source"`
	Queue     string `json:"queue"`
	Sent      int64  `json:"sent"`
	DiedAgain int64  `json:"died_again"`
	Pending   int64  `json:"pending"`
	Problem   string `json:"problem,omitzero"`
	Steps     []Step `json:"steps"` // since the canary last started; none without one
}

// Step is one of a canary's.
type Step struct {
	Letters int64  `json:"letters"`
	Sent    int64  `json:"sent"`
	State   string `json:"state"` // passed, sending, settling, stopped or waiting
}

// ReplayProgress returns that of up to limit of a replay's queues, those that are not done first.
func ReplayProgress(ctx context.Context, store *archive.Store, r archive.Replay, limit int) ([]Progress, error) {
	legs, err := store.Legs(ctx, r.ID, limit)
	progress := make([]Progress, len(legs))
	for i, leg := range legs {
		progress[i] = Progress{leg.Source, leg.Queue, leg.Sent, leg.DiedAgain, leg.Pending, leg.Problem, steps(leg, r.State)}
	}
	return progress, err
}

// steps runs a canary from its last start, since only its present step is stored.
func steps(leg archive.Leg, state triage.ReplayState) []Step {
	all, total := []Step{}, leg.Sent+leg.Pending
	for c := triage.NewCanary(leg.Ignored, 0); leg.HasCanary && c.From < total; c.Widen(c.From + c.Step) {
		step := Step{Letters: min(c.Step, total-c.From), State: "sending"}
		switch step.Sent = min(max(leg.Sent-c.From, 0), step.Letters); {
		case c.From < leg.From:
			step.State = "passed"
		case c.From > leg.From:
			step.State = "waiting"
		case state != triage.Running:
			step.State = "stopped"
		case step.Sent == step.Letters:
			step.State = "settling"
		}
		all = append(all, step)
	}
	return all
}
