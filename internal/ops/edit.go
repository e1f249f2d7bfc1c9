package ops

import (
	"context"
	"strconv"

	"coroner/archive"
	"coroner/triage"
)

// OneLetter selects a letter, if it is in scope.
func OneLetter(id int64, scope triage.Scope) *triage.Selector {
	return &triage.Selector{IDs: []int64{id}, Scope: scope, Terms: []triage.Term{{Key: "id", Value: strconv.FormatInt(id, 10)}}}
}

// OpenDraft returns an open letter's message for editing. So that nobody edits
// in vain, it refuses one that a replay with that selector and those options would skip.
func OpenDraft(ctx context.Context, store *archive.Store, d *archive.Dossier, selector *triage.Selector, options ReplayOptions, rules *triage.Rules) (triage.Draft, error) {
	plan, err := PlanReplay(ctx, store, selector, options)
	if err != nil {
		return triage.Draft{}, err
	}
	for why := range plan.Skipped {
		return triage.Draft{}, Refuse(Conflict, "letter %d cannot be sent: %s", d.ID, why)
	}
	draft, err := triage.NewDraft(d.DLQ, d.Message(), &rules.Headers)
	if err != nil {
		err = Refuse(Conflict, "letter %d cannot be sent: %v", d.ID, err)
	}
	return draft, err
}
