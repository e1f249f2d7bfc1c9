package desk

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"

	"coroner/archive"
	"coroner/internal/ops"
	"coroner/triage"
)

const maxKeyBytes = 255

// Started is a replay that a request has started, now or when it was first made.
type Started struct {
	ID       int64
	IsRepeat bool
}

// StartReplay starts no second replay for the same key, or without one for the same plan.
func (d *Desk) StartReplay(ctx context.Context, c Confirmation, key string) (Started, error) {
	act, err := d.act(c.Note)
	if err != nil {
		return Started{}, err
	}
	asked := c
	if key == "" && c.Plan != "" {
		key, asked.Note = "plan "+c.Plan, ""
	}
	return once(ctx, d, key, asked, func(request archive.Request) (int64, error) {
		o, err := d.order(ctx, c)
		if err != nil {
			return 0, err
		}
		if o.kept.IsDone {
			return 0, noPlan(Replay)
		}
		plan, leave, err := d.planReplay(ctx, o)
		if err != nil {
			return 0, err
		}
		defer leave()
		id, err := d.start(ctx, plan, act, nil, request)
		if err == nil && c.Plan != "" {
			_, _ = d.office.acts.Conclude(ctx, c.Plan) // the replay has started, and the plan would expire
		}
		return id, err
	})
}

func (d *Desk) start(ctx context.Context, plan *ops.Plan, act triage.Act, edited *triage.Message, request archive.Request) (int64, error) {
	if plan.Letters == 0 {
		return 0, ops.Refuse(ops.Conflict, "there is nothing to send: no selected letter is open and free to go")
	}
	return plan.Start(ctx, d.office.acts, act, edited, request)
}

// once calls start, unless the desk has started a replay with that key already.
func once[T any](ctx context.Context, d *Desk, key string, asked T, start func(archive.Request) (int64, error)) (Started, error) {
	if key == "" {
		id, err := start(archive.Request{})
		return Started{ID: id}, err
	}
	if len(key) > maxKeyBytes || triage.CleanText(key) != key {
		return Started{}, ops.Refuse(ops.Invalid, "the idempotency key is not text of up to %d bytes; use a UUID", maxKeyBytes)
	}
	text, _ := json.Marshal(asked) // it came from JSON or a form
	sum := sha256.Sum256(text)
	request := archive.Request{Key: key, Digest: hex.EncodeToString(sum[:])}
	earlier := func() (Started, error) {
		id, digest, err := d.office.acts.Requested(ctx, d.Name, key)
		if id != 0 && digest != request.Digest {
			err = ops.Refuse(ops.Reused, "that key started replay %d, with another request; give each request a key of its own", id)
		}
		return Started{id, true}, err
	}
	if started, err := earlier(); started.ID != 0 || err != nil {
		return started, err
	}
	id, err := start(request)
	// A twin of this request may have come first, and taken the key or the letters.
	if errors.Is(err, archive.ErrRepeated) || errors.As(err, new(*ops.Refusal)) {
		if started, err := earlier(); started.ID != 0 || err != nil {
			return started, err
		}
	}
	return Started{ID: id}, err
}

// Replays returns a page of those whose letters are all in scope, latest first.
func (d *Desk) Replays(ctx context.Context, unfinished bool, page archive.Page) (Listing[archive.Replay], error) {
	return list(page, func(page archive.Page) ([]archive.Replay, error) {
		return d.replays(ctx, archive.ReplayFilter{Unfinished: unfinished}, page)
	}, func(r archive.Replay) (int64, int64) { return r.ID, 0 })
}

func (d *Desk) replays(ctx context.Context, filter archive.ReplayFilter, page archive.Page) ([]archive.Replay, error) {
	filter.Scope = d.Scope
	replays, err := d.office.reads.ReplayPage(ctx, filter, page)
	for i := range replays {
		replays[i].Selector = d.selectorText(replays[i].Selector)
	}
	return replays, err
}

// Run is a replay with how its first queues stand.
type Run struct {
	archive.Replay
	Progress []ops.Progress `json:"progress"`
}

// Run returns that of a replay.
func (d *Desk) Run(ctx context.Context, id int64) (*Run, error) {
	found, err := d.replays(ctx, archive.ReplayFilter{ID: id}, archive.Page{})
	if err != nil || len(found) == 0 {
		return nil, cmp.Or(err, missing("replay", id))
	}
	progress, err := ops.ReplayProgress(ctx, d.office.reads, found[0], ShownTargets)
	return &Run{found[0], progress}, err
}

// SteerReplay pauses, resumes or cancels one.
func (d *Desk) SteerReplay(ctx context.Context, id int64, state triage.ReplayState, note string) error {
	act, err := d.act(note)
	if err == nil {
		_, err = d.Run(ctx, id)
	}
	if err == nil {
		_, err = ops.SteerReplay(ctx, d.office.acts, id, state, act)
	}
	return err
}
