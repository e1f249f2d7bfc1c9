package desk

import (
	"context"

	"coroner/archive"
	"coroner/internal/ops"
	"coroner/triage"
)

const (
	// MaxEditedBody is the largest body that can be edited here.
	MaxEditedBody = readBytes
	// MaxEditRequest allows for its encoding.
	MaxEditRequest = 8 << 20
)

// Draft returns an open letter's message as its consumer would get it.
func (d *Desk) Draft(ctx context.Context, id int64, to string) (triage.Draft, error) {
	if err := d.MustBeAdmin(); err != nil {
		return triage.Draft{}, err
	}
	dossier, err := d.dossier(ctx, d.office.reads, id, MaxEditedBody)
	switch {
	case err != nil:
		return triage.Draft{}, err
	case dossier.ErasedAt != nil:
		return triage.Draft{}, erased(id)
	case dossier.State != triage.Open:
		return triage.Draft{}, ops.Refuse(ops.Conflict, "letter %d is %s; reopen it first", id, dossier.State)
	case dossier.BodySize > MaxEditedBody:
		return triage.Draft{}, ops.Refuse(ops.TooLarge, "the body is over %d MiB; run: coroner edit %d", MaxEditedBody>>20, id)
	}
	options, err := editOptions(to)
	if err != nil {
		return triage.Draft{}, err
	}
	return ops.OpenDraft(ctx, d.office.reads, dossier, ops.OneLetter(id, d.Scope), options, d.office.Settings().Rules)
}

func editOptions(to string) (ops.ReplayOptions, error) {
	return Sending{To: to, Rate: new(0.0), Canary: new(false)}.options()
}

// Edit is a changed copy of a letter to send. What is nil stays as it is.
type Edit struct {
	Letter  int64
	Body    []byte
	Headers []byte // a JSON object of them all
	To      string
	Note    string
}

// Revision is what sending an edit would do.
type Revision struct {
	Difference string    `json:"difference"`
	Plan       *ops.Plan `json:"replay"`

	message triage.Message
}

// Revise checks an edit, and sends nothing.
func (d *Desk) Revise(ctx context.Context, e Edit) (*Revision, error) {
	r, err := d.revise(ctx, e)
	if err == nil {
		r.Plan.Look(ctx, d.office.endpoints(), ShownTargets)
	}
	return r, err
}

func (d *Desk) revise(ctx context.Context, e Edit) (*Revision, error) {
	original, err := d.Draft(ctx, e.Letter, e.To)
	if err != nil {
		return nil, err
	}
	if max(len(e.Body), len(e.Headers)) > MaxEditedBody {
		return nil, ops.Refuse(ops.TooLarge, "the new body or the headers are over %d MiB; run: coroner edit %d", MaxEditedBody>>20, e.Letter)
	}
	draft := original
	if e.Headers != nil {
		err = draft.ReplaceHeaders(e.Headers)
	}
	if e.Body != nil && err == nil {
		err = draft.ReplaceBody(e.Body)
	}
	if err != nil {
		return nil, ops.Refuse(ops.Invalid, "%v", err)
	}
	r := &Revision{Difference: triage.Clip(draft.Difference(&original), previewBytes), message: draft.Message()}
	if r.Difference == "" {
		return nil, ops.Refuse(ops.Invalid, "nothing was changed; a replay sends a letter as it is")
	}
	options, _ := editOptions(e.To) // Draft has checked them
	r.Plan, err = ops.PlanReplay(ctx, d.office.reads, ops.OneLetter(e.Letter, d.Scope), options)
	if err == nil && r.Plan.Letters > 0 {
		err = ops.CheckEdit(ctx, &draft, d.office.Settings().Rules, d.office.endpoints(), r.Plan.Targets[0].Source)
	}
	return r, err
}

// SendEdit sends the copy as a replay of one letter. It starts no second one for the same key.
func (d *Desk) SendEdit(ctx context.Context, e Edit, key string) (Started, error) {
	act, err := d.act(e.Note)
	if err != nil {
		return Started{}, err
	}
	return once(ctx, d, key, e, func(request archive.Request) (int64, error) {
		r, err := d.revise(ctx, e)
		if err != nil {
			return 0, err
		}
		return d.start(ctx, r.Plan, act, &r.message, request)
	})
}

// StartedWith returns the replay that the desk has started with a key, or zero.
func (d *Desk) StartedWith(ctx context.Context, key string) (int64, error) {
	id, _, err := d.office.reads.Requested(ctx, d.Name, triage.CleanText(key))
	return id, err
}
