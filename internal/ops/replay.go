package ops

import (
	"context"
	"errors"
	"strings"

	"golang.org/x/sync/errgroup"

	"coroner/archive"
	"coroner/internal/broker"
	"coroner/triage"
)

// Look asks the brokers about the first targets, as far as they can be reached in a few seconds.
func (p *Plan) Look(ctx context.Context, endpoints map[string]broker.Endpoint, targets int) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	var looks errgroup.Group
	looks.SetLimit(8)
	for _, d := range p.Targets[:min(len(p.Targets), targets)] {
		if endpoint, found := endpoints[d.Source]; found && endpoint.Vhost() == d.target.Lane.Vhost {
			looks.Go(func() error {
				if err := d.look(ctx, endpoint); err != nil {
					d.Problem = err.Error()
				}
				return nil
			})
		}
	}
	_ = looks.Wait() // each has noted its own
}

// Remark says what stands in the way of sending to it, or "".
func (d *Destination) Remark() string {
	if d.Consumers != nil && *d.Consumers == 0 {
		return "nothing is sent until it has a consumer"
	}
	return d.Problem
}

func (d *Destination) look(ctx context.Context, endpoint broker.Endpoint) error {
	publisher, err := broker.DialPublisher(ctx, endpoint, "coroner replay")
	if err != nil {
		return err
	}
	defer publisher.Close()
	defer context.AfterFunc(ctx, func() { publisher.Close() })()
	depth, err := publisher.Look(d.Queue)
	if err == nil {
		d.Consumers, d.Ready = &depth.Consumers, &depth.Ready
	}
	return err
}

// IDs returns those of the letters.
func (p *Plan) IDs() (ids []int64) {
	for _, d := range p.Targets {
		ids = append(ids, d.target.Letters...)
	}
	return ids
}

// Pace describes how the letters will go, as the end of a sentence, or is empty if there are none.
func (p *Plan) Pace() string {
	rate := triage.DescribeRate(p.options.Rate)
	switch {
	case p.Letters == 0:
		return ""
	case p.Letters == 1 && !p.options.Canary:
		return "without waiting to see if it dies again"
	case !p.options.Canary:
		return rate + ", with no canary"
	case p.Settle > p.options.Settle:
		return rate + ", with a canary that settles for " + triage.FormatDuration(p.Settle) + ", as long as their retries took"
	}
	return rate + ", with a canary that settles for " + triage.FormatDuration(p.Settle)
}

// Warning says what will keep the replay from going ahead, or "".
func (p *Plan) Warning() string {
	switch {
	case p.Letters == 0:
	case !p.Serving:
		return "No `coroner serve` is running. Nothing is sent until one is."
	case len(p.Unwatched) > 0 && p.options.Canary:
		return "The canary will pause the replay, since a DLQ is not being drained: " + strings.Join(p.Unwatched, ", ")
	}
	return ""
}

// Start hands the plan to `serve`, and returns the replay's id. With edited, that goes in place of the plan's one letter.
func (p *Plan) Start(ctx context.Context, store *archive.Store, act triage.Act, edited *triage.Message, request archive.Request) (int64, error) {
	act.Owners = p.owners
	r := &archive.NewReplay{Act: act, Selector: p.selector, Pace: p.options.Pace, Edited: edited, Request: request}
	if p.options.Canary {
		r.Settle = &p.Settle
	}
	for _, d := range p.Targets {
		r.Targets = append(r.Targets, d.target)
	}
	id, err := store.StartReplay(ctx, r)
	if errors.Is(err, archive.ErrOvertaken) {
		err = Refuse(Conflict, "nothing was sent: %s", archive.ErrOvertaken)
	}
	return id, err
}

// FindReplay fails if there is none with that id.
func FindReplay(ctx context.Context, store *archive.Store, id int64) (archive.Replay, error) {
	replays, err := store.Replays(ctx, id, 1)
	if err == nil && len(replays) == 0 {
		err = Refuse(Missing, "there is no replay %d; see: coroner replays", id)
	}
	if err != nil {
		return archive.Replay{}, err
	}
	return replays[0], nil
}

// SteerReplay pauses, resumes or cancels a replay, and returns it. It fails if the replay is over in another state.
func SteerReplay(ctx context.Context, store *archive.Store, id int64, state triage.ReplayState, act triage.Act) (archive.Replay, error) {
	changed, err := store.SetReplayState(ctx, id, state, act)
	if err != nil {
		return archive.Replay{}, err
	}
	r, err := FindReplay(ctx, store, id)
	if err == nil && !changed && r.State != state {
		err = Refuse(Conflict, "replay %d is %s", r.ID, r.State)
	}
	return r, err
}
