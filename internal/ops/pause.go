// Package ops carries out an operator's requests, whatever interface they come through.
package ops

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"coroner/archive"
	"coroner/triage"
)

// Target names a DLQ as an operator does. Source may be empty if only one source has the queue.
type Target struct {
	Source string
	Queue  string
	Act    triage.Act
}

// find returns more than one DLQ only if the source has been pointed at several vhosts.
func (t Target) find(ctx context.Context, store *archive.Store) ([]triage.DLQStatus, error) {
	all, err := store.DLQs(ctx)
	if err != nil {
		return nil, err
	}
	found := slices.DeleteFunc(slices.Clone(all), func(d triage.DLQStatus) bool {
		return d.Queue != t.Queue || t.Source != "" && d.Source != t.Source
	})
	switch {
	case len(all) == 0:
		return nil, Refuse(Missing, "no DLQ %q: none is known until `coroner serve` has run against this database", t.Queue)
	case len(found) == 0 && t.Source != "":
		return nil, Refuse(Missing, "no DLQ %q in source %q; known are %s", t.Queue, t.Source, list(all))
	case len(found) == 0:
		return nil, Refuse(Missing, "no DLQ %q; known are %s", t.Queue, list(all))
	case slices.ContainsFunc(found, func(d triage.DLQStatus) bool { return d.Source != found[0].Source }):
		return nil, Refuse(Invalid, "several sources have that DLQ: %s; choose one with --source", list(found))
	}
	return found, nil
}

func list(dlqs []triage.DLQStatus) string {
	const most = 10
	var names []string
	for _, d := range dlqs[:min(len(dlqs), most)] {
		names = append(names, fmt.Sprintf("%q (source %s)", d.Queue, d.Source))
	}
	if len(dlqs) > most {
		names = append(names, fmt.Sprintf("and %d more in coroner.dlqs", len(dlqs)-most))
	}
	return strings.Join(names, ", ")
}

// apply changes the target, and returns how it stood before.
func (t Target) apply(ctx context.Context, store *archive.Store, change func(context.Context, triage.DLQStatus, triage.Act) error) ([]triage.DLQStatus, error) {
	if _, err := store.CheckSchema(ctx); err != nil {
		return nil, err
	}
	found, err := t.find(ctx, store)
	if err != nil {
		return nil, err
	}
	for _, dlq := range found {
		if err := change(ctx, dlq, t.Act); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// Pause stops every replica draining a DLQ, also across restarts. It returns
// once none has the lease, so that no further message will be taken.
func Pause(ctx context.Context, store *archive.Store, t Target) error {
	if _, err := t.apply(ctx, store, store.Pause); err != nil {
		return err
	}
	for {
		found, err := t.find(ctx, store)
		if err != nil {
			return fmt.Errorf("the pause is recorded, but a replica may still be finishing its batch: %w", err)
		}
		if !slices.ContainsFunc(found, func(d triage.DLQStatus) bool { return d.Paused && d.Holder.Token != "" }) {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
		}
	}
}

// Resume lifts a pause or a hold. It reports whether there was one.
func Resume(ctx context.Context, store *archive.Store, t Target) (bool, error) {
	found, err := t.apply(ctx, store, store.Resume)
	return slices.ContainsFunc(found, func(d triage.DLQStatus) bool { return d.Paused || d.Held != "" }), err
}
