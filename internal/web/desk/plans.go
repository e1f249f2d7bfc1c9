package desk

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"math"
	"strconv"
	"time"

	"coroner/archive"
	"coroner/internal/broker"
	"coroner/internal/config"
	"coroner/internal/ops"
	"coroner/triage"
)

const (
	// MaxPlanned bounds the memory that a plan takes from draining.
	MaxPlanned = 500_000
	planLasts  = time.Hour
	// ShownTargets is how many of a plan's or a replay's queues are described.
	ShownTargets = 20
)

// Verb is what is done to letters.
type Verb string

// The verbs.
const (
	Replay  Verb = "replay"
	Archive Verb = "archive"
	Reopen  Verb = "reopen"
)

// Sending is how a replay is to go. What is left out is as in `coroner replay`.
type Sending struct {
	Rate     *float64 `json:"rate,omitzero"`
	Limit    *int     `json:"limit,omitzero"`
	To       string   `json:"to,omitzero"`
	MaxDepth *int     `json:"max_depth,omitzero"`
	Settle   string   `json:"settle,omitzero"`
	Canary   *bool    `json:"canary,omitzero"`
}

func (s Sending) options() (o ops.ReplayOptions, err error) {
	o = ops.ReplayOptions{
		Pace:  triage.Pace{Rate: triage.DefaultReplayRate, MaxDepth: *cmp.Or(s.MaxDepth, new(0))},
		Limit: *cmp.Or(s.Limit, new(0)), To: s.To, Canary: s.Canary == nil || *s.Canary, Settle: triage.DefaultSettle,
	}
	if s.Rate != nil {
		if o.Rate, err = config.ParseRate(strconv.FormatFloat(*s.Rate, 'f', -1, 64)); err != nil {
			return o, ops.Refuse(ops.Invalid, "rate %v", err)
		}
	}
	if s.Settle != "" {
		if o.Settle, err = triage.ParseDuration(s.Settle); err != nil {
			return o, ops.Refuse(ops.Invalid, "settle %v", err)
		}
	}
	if err := config.CheckQueueName(s.To); s.To != "" && err != nil {
		return o, ops.Refuse(ops.Invalid, "to %v", err)
	}
	if s.Limit != nil && o.Limit < 1 || s.MaxDepth != nil && o.MaxDepth < 1 || max(o.Limit, o.MaxDepth) > math.MaxInt32 {
		return o, ops.Refuse(ops.Invalid, "limit and max_depth must be whole numbers from 1 to %d, or left out", math.MaxInt32)
	}
	return o, nil
}

// Order says what to do with which letters.
type Order struct {
	Verb    Verb
	Terms   []triage.Term
	All     bool // must be set if there are no terms
	Sending Sending

	kept archive.Proposal // if it has a key, it has the letters, which Terms only describes
}

// Proposal is a plan that waits to be confirmed. Whatever arrives meanwhile, only its letters will be touched.
type Proposal struct {
	Key       string    `json:"plan,omitzero"` // empty if it has no letters
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	Verb      Verb      `json:"action"`
	Selector  string    `json:"selector"`
	Since     time.Time `json:"since,omitzero"` // what the selector's times came to
	Until     time.Time `json:"until,omitzero"`
	Letters   int       `json:"letters"`
	Replay    *ops.Plan `json:"replay,omitzero"`
}

// states returns those of the letters that the order may change.
func (o Order) states() []triage.State {
	var asked triage.Selector
	for _, term := range o.Terms {
		if term.Key == "state" {
			_ = asked.Add(term, time.Time{}) // Selector has checked it
		}
	}
	switch {
	case o.Verb == Replay:
		return []triage.State{triage.Open}
	case len(asked.States) > 0:
		return asked.States
	case o.Verb == Archive:
		return ops.Archivable
	}
	return ops.Reopenable
}

func (d *Desk) planReplay(ctx context.Context, o Order) (plan *ops.Plan, leave func(), err error) {
	options, err := o.Sending.options()
	if err != nil {
		return nil, nil, err
	}
	return planned(ctx, d, o, func(c choice) (*ops.Plan, error) { return ops.PlanReplay(ctx, d.office.acts, c.selector, options) })
}

func (d *Desk) planShift(ctx context.Context, o Order) (shift *ops.Shift, leave func(), err error) {
	plan := map[Verb]func(context.Context, *archive.Store, *triage.Selector) (*ops.Shift, error){Archive: ops.PlanArchive, Reopen: ops.PlanReopen}[o.Verb]
	if plan == nil {
		return nil, nil, ops.Refuse(ops.Invalid, "%.40q is not an action; use replay, archive or reopen", o.Verb)
	}
	if o.Sending != (Sending{}) {
		return nil, nil, ops.Refuse(ops.Invalid, "only a replay takes rate, limit, to, max_depth, settle and canary")
	}
	return planned(ctx, d, o, func(c choice) (*ops.Shift, error) {
		shift, err := plan(ctx, d.office.acts, c.selector)
		if err == nil && c.proposed != nil {
			shift.Confine(o.kept.Key, c.proposed)
		}
		return shift, err
	})
}

// Propose plans an order and keeps its letters. It changes none.
func (d *Desk) Propose(ctx context.Context, o Order) (*Proposal, error) {
	if err := d.MustBeAdmin(); err != nil {
		return nil, err
	}
	p, err := d.propose(ctx, o)
	if err == nil && p.Replay != nil {
		p.Replay.Look(ctx, d.office.endpoints(), ShownTargets)
	}
	return p, err
}

func (d *Desk) propose(ctx context.Context, o Order) (*Proposal, error) {
	selector, err := d.Selector(o.Terms)
	if err != nil {
		return nil, err
	}
	p := &Proposal{Verb: o.Verb, Selector: selector.String(), Since: selector.Since.UTC(), Until: selector.Until.UTC()}
	var letters archive.ByState
	if o.Verb == Replay {
		plan, leave, err := d.planReplay(ctx, o)
		if err != nil {
			return nil, err
		}
		defer leave()
		p.Replay, p.Letters, letters = plan, plan.Letters, archive.ByState{triage.Open: plan.IDs()}
	} else {
		shift, leave, err := d.planShift(ctx, o)
		if err != nil {
			return nil, err
		}
		defer leave()
		p.Letters, letters = shift.Letters(), shift.ByState()
	}
	if p.Letters == 0 {
		return p, nil
	}
	request, _ := json.Marshal(o) // its rate has been checked, and the rest always encodes
	p.Key, p.ExpiresAt = rand.Text(), time.Now().Add(planLasts).UTC().Truncate(time.Second)
	return p, d.office.acts.Propose(ctx, archive.Proposal{Key: p.Key, Who: d.Name, Request: request}, letters, planLasts)
}

// endpoints returns the broker of each source.
func (o *Office) endpoints() map[string]broker.Endpoint {
	endpoints := map[string]broker.Endpoint{}
	for _, source := range o.Settings().Sources {
		endpoints[source.Name] = source.Endpoint
	}
	return endpoints
}

// Confirmation is an order to carry out: the one that was proposed under Plan, or else Order.
type Confirmation struct {
	Order
	Plan string
	Note string
}

// order returns what is confirmed.
func (d *Desk) order(ctx context.Context, c Confirmation) (Order, error) {
	if c.Plan == "" {
		return c.Order, nil
	}
	if len(c.Terms) > 0 || c.All || c.Sending != (Sending{}) {
		return Order{}, ops.Refuse(ops.Invalid, "a plan has its own letters and options; give only a note with it")
	}
	kept, err := d.office.acts.Proposed(ctx, d.Name, triage.CleanText(c.Plan))
	if err != nil {
		return Order{}, err
	}
	o := Order{kept: kept}
	if kept.Letters == 0 || json.Unmarshal(kept.Request, &o) != nil || o.Verb != c.Verb {
		return o, noPlan(c.Verb)
	}
	return o, nil
}

func noPlan(verb Verb) error {
	return ops.Refuse(ops.Conflict, "this token has no such plan to %s: it may have been carried out, or be over an hour old; plan again", verb)
}

// Shift archives or reopens letters, and returns how many. A plan that is confirmed again changes no more, and gives the same number.
func (d *Desk) Shift(ctx context.Context, c Confirmation) (n int, err error) {
	act, err := d.act(c.Note)
	if err != nil {
		return 0, err
	}
	o, err := d.order(ctx, c)
	if err != nil {
		return 0, err
	}
	if !o.kept.IsDone {
		if n, err = d.shift(ctx, o, act); err != nil || c.Plan == "" {
			return n, err
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ReadTimeout)
	defer cancel()
	total, err := d.office.acts.Conclude(ctx, c.Plan)
	if n > 0 { // they are changed, whatever has become of the plan
		err = nil
	}
	return max(n, total), err
}

func (d *Desk) shift(ctx context.Context, o Order, act triage.Act) (int, error) {
	shift, leave, err := d.planShift(ctx, o)
	if err != nil {
		return 0, err
	}
	defer leave()
	if shift.Letters() == 0 {
		return 0, nil
	}
	// It commits in parts, and a closed tab must not leave it half done.
	ctx, cancel := context.WithTimeoutCause(context.WithoutCancel(ctx), ActTimeout, errOverdue)
	defer cancel()
	n, err := shift.Apply(ctx, d.office.acts, act)
	if err != nil {
		return n, &halfway{n, cmp.Or(context.Cause(ctx), err)}
	}
	return n, nil
}
