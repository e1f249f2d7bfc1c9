package desk

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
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
	Limit    int      `json:"limit,omitzero"`
	To       string   `json:"to,omitzero"`
	MaxDepth int      `json:"max_depth,omitzero"`
	Settle   string   `json:"settle,omitzero"`
	Canary   *bool    `json:"canary,omitzero"`
}

func (s Sending) options() (o ops.ReplayOptions, err error) {
	o = ops.ReplayOptions{
		Pace:  triage.Pace{Rate: triage.DefaultReplayRate, MaxDepth: s.MaxDepth},
		Limit: s.Limit, To: s.To, Canary: s.Canary == nil || *s.Canary, Settle: triage.DefaultSettle,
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
	if min(s.Limit, s.MaxDepth) < 0 || s.MaxDepth > math.MaxInt32 {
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

	frozen []int64 // if set, the letters, which Terms only describes
}

// Proposal is a plan that waits to be confirmed. Whatever arrives meanwhile, only its letters will be touched.
type Proposal struct {
	Key       string    `json:"plan,omitzero"` // empty if it has no letters
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	Verb      Verb      `json:"action"`
	Selector  string    `json:"selector"`
	Letters   int       `json:"letters"`
	Replay    *ops.Plan `json:"replay,omitzero"`
}

// selector fails if the order could reach more letters than a plan may hold.
func (d *Desk) selector(ctx context.Context, o Order) (*triage.Selector, error) {
	if o.frozen != nil {
		return &triage.Selector{IDs: o.frozen, States: o.states(), Terms: o.Terms, Scope: d.Scope}, nil
	}
	if len(o.Terms) == 0 && !o.All {
		return nil, ops.Refuse(ops.Invalid, "say which letters with a selector, or ask for all")
	}
	selector, err := d.Selector(o.Terms)
	if err != nil {
		return nil, err
	}
	counted := *selector
	counted.States = o.states()
	n, err := d.office.acts.Count(ctx, &counted, MaxPlanned+1)
	if err == nil && n > MaxPlanned {
		err = ops.Refuse(ops.TooLarge, "over %s are selected; narrow it with until, or run: coroner %s", triage.Plural(MaxPlanned, "letter"), o.Verb)
	}
	return selector, err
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

func (d *Desk) planReplay(ctx context.Context, o Order) (*ops.Plan, error) {
	options, err := o.Sending.options()
	if err != nil {
		return nil, err
	}
	selector, err := d.selector(ctx, o)
	if err != nil {
		return nil, err
	}
	return ops.PlanReplay(ctx, d.office.acts, selector, options)
}

func (d *Desk) planShift(ctx context.Context, o Order) (*ops.Shift, error) {
	plan := map[Verb]func(context.Context, *archive.Store, *triage.Selector) (*ops.Shift, error){Archive: ops.PlanArchive, Reopen: ops.PlanReopen}[o.Verb]
	if plan == nil {
		return nil, ops.Refuse(ops.Invalid, "%.40q is not an action; use replay, archive or reopen", o.Verb)
	}
	if o.Sending != (Sending{}) {
		return nil, ops.Refuse(ops.Invalid, "only a replay takes rate, limit, to, max_depth, settle and canary")
	}
	selector, err := d.selector(ctx, o)
	if err != nil {
		return nil, err
	}
	return plan(ctx, d.office.acts, selector)
}

// Propose plans an order and keeps its letters. It changes none.
func (d *Desk) Propose(ctx context.Context, o Order) (*Proposal, error) {
	if err := d.MustBeAdmin(); err != nil {
		return nil, err
	}
	p, err := d.propose(ctx, o)
	if err == nil && p.Replay != nil {
		d.look(ctx, p.Replay)
	}
	return p, err
}

func (d *Desk) propose(ctx context.Context, o Order) (*Proposal, error) {
	leave, err := inTurn(ctx, d.office.bulk)
	if err != nil {
		return nil, err
	}
	defer leave()
	p := &Proposal{Verb: o.Verb, Selector: (&triage.Selector{Terms: o.Terms, Scope: d.Scope}).String()}
	var ids []int64
	if o.Verb == Replay {
		if p.Replay, err = d.planReplay(ctx, o); err != nil {
			return nil, err
		}
		ids = p.Replay.IDs()
	} else {
		shift, err := d.planShift(ctx, o)
		if err != nil {
			return nil, err
		}
		ids = shift.IDs()
	}
	if p.Letters = len(ids); p.Letters == 0 {
		return p, nil
	}
	request, _ := json.Marshal(o) // its rate has been checked, and the rest always encodes
	p.Key, p.ExpiresAt = rand.Text(), time.Now().Add(planLasts).UTC().Truncate(time.Second)
	return p, d.office.acts.Propose(ctx, archive.Proposal{Key: p.Key, Who: d.Name, Request: request, Letters: ids}, planLasts)
}

// look asks the brokers about a plan's targets.
func (d *Desk) look(ctx context.Context, plan *ops.Plan) {
	endpoints := map[string]broker.Endpoint{}
	for _, source := range d.office.Settings().Sources {
		endpoints[source.Name] = source.Endpoint
	}
	plan.Look(ctx, endpoints, ShownTargets)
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
	o := Order{frozen: kept.Letters}
	if len(kept.Letters) == 0 || json.Unmarshal(kept.Request, &o) != nil || o.Verb != c.Verb {
		return o, ops.Refuse(ops.Conflict, "this token has no such plan to %s: it may have been carried out, or be over an hour old; plan again", c.Verb)
	}
	return o, nil
}

// Shift archives or reopens letters, and returns how many.
func (d *Desk) Shift(ctx context.Context, c Confirmation) (int, error) {
	act, err := d.act(c.Note)
	if err != nil {
		return 0, err
	}
	leave, err := inTurn(ctx, d.office.bulk)
	if err != nil {
		return 0, err
	}
	defer leave()
	o, err := d.order(ctx, c)
	if err != nil {
		return 0, err
	}
	shift, err := d.planShift(ctx, o)
	if err != nil || shift.Letters() == 0 {
		return 0, err
	}
	// It commits in parts, and a closed tab must not leave it half done.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ActTimeout)
	defer cancel()
	n, err := shift.Apply(ctx, d.office.acts, act)
	if err != nil {
		return n, fmt.Errorf("stopped after %s: %w", triage.Plural(n, "letter"), err)
	}
	return n, d.office.acts.Withdraw(ctx, c.Plan)
}
