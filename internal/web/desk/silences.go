package desk

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"coroner/internal/ops"
	"coroner/triage"
	"coroner/triage/alert"
)

// Silence is one with its selector as text.
type Silence struct {
	ID        int64     `json:"id"`
	Selector  string    `json:"selector"`
	Note      string    `json:"note,omitzero"`
	CreatedBy string    `json:"created_by"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at"`
}

func (d *Desk) silence(s *alert.Silence) Silence {
	return Silence{s.ID, d.selectorText(s.Selector.String()), s.Note, s.CreatedBy, s.CreatedAt, s.ExpiresAt}
}

// Silences returns those in force that cover nothing out of scope, oldest first.
func (d *Desk) Silences(ctx context.Context) (Listing[Silence], error) {
	all, err := d.office.reads.Silences(ctx, false)
	listing := Listing[Silence]{Items: []Silence{}}
	for i := range all {
		if d.Scope.Covers(all[i].Selector.Scope...) {
			listing.Items = append(listing.Items, d.silence(&all[i]))
		}
	}
	return listing, err
}

// AddSilence holds back the alerts about the groups in scope that the terms describe. With no terms, all must be set.
func (d *Desk) AddSilence(ctx context.Context, terms []triage.Term, all bool, lasts, note string) (Silence, error) {
	if _, err := d.act(note); err != nil {
		return Silence{}, err
	}
	selector, err := d.Selector(terms)
	duration, durationErr := triage.ParseDuration(cmp.Or(lasts, "1h"))
	switch {
	case err != nil:
		return Silence{}, err
	case len(terms) == 0 && !all:
		return Silence{}, ops.Refuse(ops.Invalid, "say which groups with a selector, or ask for all")
	case !selector.HasOnly(triage.GroupKeys...):
		return Silence{}, ops.Refuse(ops.Invalid, "a silence is about whole groups; use %s", strings.Join(triage.GroupKeys, ", "))
	case durationErr != nil:
		return Silence{}, ops.Refuse(ops.Invalid, "for %v", durationErr)
	case duration <= 0:
		return Silence{}, ops.Refuse(ops.Invalid, "for is no time at all; write it as 2h")
	}
	for _, id := range selector.Groups {
		if _, err := d.group(ctx, id); err != nil {
			return Silence{}, err
		}
	}
	silence := &alert.Silence{Selector: *selector, Note: note, CreatedBy: d.Name}
	err = d.office.acts.AddSilence(ctx, silence, duration)
	return d.silence(silence), err
}

// LiftSilence ends one now.
func (d *Desk) LiftSilence(ctx context.Context, id int64) error {
	act, err := d.act("")
	if err != nil {
		return err
	}
	silences, err := d.Silences(ctx)
	if err != nil || !slices.ContainsFunc(silences.Items, func(s Silence) bool { return s.ID == id }) {
		return cmp.Or(err, ops.Refuse(ops.Missing, "no silence %d is in force", id))
	}
	_, err = d.office.acts.LiftSilence(ctx, id, act)
	return err
}
