package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"coroner/archive"
	"coroner/triage"
)

// ReplayOptions is what an operator chooses besides the letters.
type ReplayOptions struct {
	triage.Pace
	Limit  int    // zero is all
	To     string // the target, if it is not each letter's origin
	Canary bool
	Settle time.Duration
}

// Plan is a frozen set of letters, and what sending them would do.
type Plan struct {
	Letters int            `json:"letters"`
	Targets []*Destination `json:"targets"`
	// Skipped counts selected letters that will not be sent, and Caveats some that will, by cause.
	Skipped map[string]int `json:"skipped"`
	Caveats map[string]int `json:"caveats"`
	// Settle is longer than was asked for if the letters went through a retry delay queue.
	Settle  time.Duration `json:"-"`
	Serving bool          `json:"serving"` // a replica is alive
	// Unwatched lists the DLQs where second deaths are expected that are not being drained.
	Unwatched []string `json:"unwatched_dlqs"`

	options  ReplayOptions
	selector string
	owners   []string
}

// Destination is a queue that a plan sends to.
type Destination struct {
	Source  string `json:"source"`
	Queue   string `json:"queue"`
	Letters int    `json:"letters"`
	// Consumers and Ready are absent if the broker was not asked, or could not say.
	Consumers *int   `json:"consumers,omitzero"`
	Ready     *int   `json:"ready,omitzero"`
	Problem   string `json:"problem,omitzero"`

	target  archive.ReplayTarget
	samples []int64 // of its letters with a history
}

const (
	// mostClosedCounted keeps a plan from counting all that was ever dealt with.
	mostClosedCounted = 100_000
	historySamples    = 200
	lookTimeout       = 3 * time.Second
)

// planner has what a plan is made from.
type planner struct {
	*Plan
	groups    map[int64]triage.Group
	dlqs      map[int32]triage.DLQStatus
	replaying map[int64]int64
	targets   map[triage.Lane]*Destination
}

// PlanReplay chooses the selected letters that are open, oldest first. It changes nothing.
func PlanReplay(ctx context.Context, store *archive.Store, selector *triage.Selector, options ReplayOptions) (*Plan, error) {
	p := &planner{Plan: &Plan{
		Targets: []*Destination{}, Skipped: map[string]int{}, Caveats: map[string]int{}, Unwatched: []string{},
		Settle: options.Settle, options: options, selector: selector.String(),
	}}
	var chosen []archive.Chosen
	if open := *selector; len(open.States) == 0 || slices.Contains(open.States, triage.Open) {
		open.States = []triage.State{triage.Open}
		if err := store.Choose(ctx, &open, func(c archive.Chosen) { chosen = append(chosen, c) }); err != nil {
			return nil, err
		}
	}
	// These are read after the letters, so that they know the groups and DLQs of all.
	if err := p.read(ctx, store, selector.Scope); err != nil {
		return nil, err
	}
	for _, c := range chosen {
		p.add(c)
	}
	if len(selector.Scope) > 0 && options.To != "" && slices.ContainsFunc(p.Targets, p.isForeign) {
		return nil, Refuse(Forbidden, "a token that is limited to some owners can send only to a queue where their letters have failed, and %q is none", options.To)
	}
	slices.SortStableFunc(p.Targets, func(a, b *Destination) int { return cmp.Compare(b.Letters, a.Letters) })
	return p.Plan, errors.Join(p.countClosed(ctx, store, selector), p.allowForRetries(ctx, store))
}

func (p *planner) read(ctx context.Context, store *archive.Store, scope triage.Scope) error {
	groups, _, groupsErr := store.Groups(ctx, &triage.Selector{Scope: scope}, 0)
	dlqs, dlqsErr := store.DLQs(ctx)
	replicas, _, healthErr := store.Health(ctx)
	replaying, err := store.Replaying(ctx)
	p.groups, p.dlqs, p.targets = map[int64]triage.Group{}, map[int32]triage.DLQStatus{}, map[triage.Lane]*Destination{}
	p.replaying, p.Serving = replaying, len(replicas) > 0
	for _, g := range groups {
		p.groups[g.ID] = g.Group
	}
	for _, dlq := range dlqs {
		p.dlqs[dlq.ID] = dlq
	}
	return cmp.Or(groupsErr, dlqsErr, healthErr, err)
}

// isForeign reports whether a target is the origin of no group in scope.
func (p *planner) isForeign(d *Destination) bool {
	for _, g := range p.groups {
		if g.Source == d.Source && g.Origin == d.Queue {
			return false
		}
	}
	return true
}

func (p *planner) add(c archive.Chosen) {
	dlq := p.dlqs[c.DLQID]
	lane := triage.Lane{Kind: triage.QueueLane, Source: dlq.Source, Vhost: dlq.Vhost, Name: cmp.Or(p.options.To, p.groups[c.GroupID].Origin)}
	switch replay := p.replaying[c.ID]; {
	case c.IsErased:
		p.Skipped["the payload is erased"]++
		return
	case lane.Name == "":
		p.Skipped["the origin is not known; name a queue with --to"]++
		return
	case c.HasChild:
		p.Skipped["sent before, and a later attempt is stored; replay that one"]++
		return
	case replay != 0:
		p.Skipped[fmt.Sprintf("replay %d has yet to send them", replay)]++
		return
	case p.options.Limit > 0 && p.Letters == p.options.Limit:
		p.Skipped["past --limit"]++
		return
	case c.Caveat != "":
		p.Caveats[c.Caveat]++
	}
	if owner := p.groups[c.GroupID].Owner; !slices.Contains(p.owners, owner) {
		p.owners = append(p.owners, owner)
	}
	d := p.targets[lane]
	if d == nil {
		d = &Destination{Source: lane.Source, Queue: lane.Name, target: archive.ReplayTarget{Lane: lane}}
		p.targets[lane], p.Targets = d, append(p.Targets, d)
	}
	if !slices.Contains(d.target.DLQIDs, dlq.ID) {
		d.target.DLQIDs = append(d.target.DLQIDs, dlq.ID)
		if dlq.Holder.Token == "" && !slices.Contains(p.Unwatched, dlq.Queue) {
			p.Unwatched = append(p.Unwatched, dlq.Queue)
		}
	}
	if c.HasHistory && len(d.samples) < historySamples {
		d.samples = append(d.samples, c.ID)
	}
	d.target.Letters, d.Letters, p.Letters = append(d.target.Letters, c.ID), d.Letters+1, p.Letters+1
}

func (p *planner) countClosed(ctx context.Context, store *archive.Store, selector *triage.Selector) error {
	closed, possible := within(selector, triage.Open, triage.States...)
	// Searching the content of every closed letter would take far longer than the plan.
	if !possible || len(selector.IDs) == 0 && selector.ReadsContent() {
		return nil
	}
	n, err := store.Count(ctx, closed, mostClosedCounted)
	if why := "not open"; n == mostClosedCounted {
		p.Skipped[why+"; counting stopped there"] = n
	} else if n > 0 {
		p.Skipped[why] = n
	}
	return err
}

func (p *planner) allowForRetries(ctx context.Context, store *archive.Store) error {
	var samples []int64
	for _, d := range p.Targets {
		samples = append(samples, d.samples[:min(len(d.samples), max(10*historySamples/len(p.Targets), 1))]...)
	}
	frames, err := store.Headers(ctx, samples)
	for _, frame := range frames {
		p.Settle = max(p.Settle, triage.RetryTime(triage.Deaths(frame)))
	}
	return err
}
