package desk

import (
	"cmp"
	"context"
	"time"

	"coroner/archive"
	"coroner/internal/doctor"
	"coroner/internal/ops"
)

// DLQs returns how each stands. A limited desk gets only those that have had its letters, with its own counts.
func (d *Desk) DLQs(ctx context.Context) (Listing[archive.DLQHealth], error) {
	_, dlqs, err := d.office.reads.HealthWithin(ctx, d.Scope)
	for i := 0; i < len(dlqs) && !d.IsUnlimited(); i++ {
		dlqs[i].Replica, dlqs[i].Problem = "", ""
	}
	return Listing[archive.DLQHealth]{Items: dlqs}, err
}

// SteerDLQ pauses the draining of a DLQ, or lifts a pause or a hold.
func (d *Desk) SteerDLQ(ctx context.Context, source, queue string, pause bool, note string) error {
	act, err := d.act(note)
	if err := cmp.Or(err, d.mustBeUnlimited()); err != nil {
		return err
	}
	target := ops.Target{Source: source, Queue: queue, Act: act}
	if pause {
		return ops.Pause(ctx, d.office.acts, target)
	}
	_, err = ops.Resume(ctx, d.office.acts, target)
	return err
}

// Webhooks returns how each is doing.
func (d *Desk) Webhooks(ctx context.Context) (Listing[archive.Webhook], error) {
	if err := d.mustBeUnlimited(); err != nil {
		return Listing[archive.Webhook]{}, err
	}
	hooks, err := d.office.reads.Webhooks(ctx)
	for _, h := range hooks {
		for _, answer := range []*string{h.Refusal, h.Problem} {
			if answer != nil && h.EachLetter { // it has been sent content, and may quote it
				*answer = d.rawText(*answer)
			}
		}
	}
	return Listing[archive.Webhook]{Items: hooks}, err
}

// RetryWebhook makes due at once all that one has refused or failed to take, and returns how many letters that is.
func (d *Desk) RetryWebhook(ctx context.Context, name string) (int64, error) {
	act, err := d.act("")
	if err := cmp.Or(err, d.mustBeUnlimited()); err != nil {
		return 0, err
	}
	return ops.RetryWebhook(ctx, d.office.acts, name, act)
}

// Checkup is the doctor's latest word on a source that has a management URL.
type Checkup struct {
	Source  string         `json:"source"`
	At      time.Time      `json:"at,omitzero"`
	Problem string         `json:"problem,omitzero"` // why the last look failed
	Report  *doctor.Report `json:"report,omitzero"`
}

// Checkups returns that of each source. They name every queue.
func (d *Desk) Checkups() (Listing[Checkup], error) {
	if err := d.mustBeUnlimited(); err != nil {
		return Listing[Checkup]{}, err
	}
	return Listing[Checkup]{Items: append([]Checkup{}, d.office.checkups()...)}, nil
}

// Audit returns a page of the audit log, latest first.
func (d *Desk) Audit(ctx context.Context, page archive.Page) (Listing[archive.Action], error) {
	return list(page, func(page archive.Page) ([]archive.Action, error) {
		actions, err := d.office.reads.Actions(ctx, d.Scope, page)
		for i := range actions {
			actions[i].Subject = d.selectorText(actions[i].Subject)
		}
		return actions, err
	}, func(a archive.Action) (int64, int64) { return a.ID, 0 })
}
