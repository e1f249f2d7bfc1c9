package desk

import (
	"cmp"
	"context"

	"coroner/archive"
	"coroner/internal/ops"
	"coroner/triage"
)

// choice is the letters that an order may reach, with the places that planning for them takes.
type choice struct {
	selector *triage.Selector
	proposed archive.ByState // nil unless the order was kept
	searched func()          // to call once the selector has been run
	leave    func()          // to call once the letters are out of memory
}

// choose waits its turn. It fails if the order could reach more letters than a plan may hold.
func (d *Desk) choose(ctx context.Context, o Order) (c choice, err error) {
	if o.kept.Key != "" {
		return d.chooseKept(ctx, o)
	}
	if len(o.Terms) == 0 && !o.All {
		return c, ops.Refuse(ops.Invalid, "say which letters with a selector, or ask for all")
	}
	if c.selector, err = d.Selector(o.Terms); err != nil {
		return c, err
	}
	if c.searched, err = d.search(ctx, c.selector); err != nil {
		return c, err
	}
	counted := *c.selector
	counted.States = o.states()
	n, err := d.office.acts.Count(ctx, &counted, MaxPlanned+1)
	if err == nil && n > MaxPlanned {
		err = ops.Refuse(ops.TooLarge, "over %s are selected; narrow it with until, or run: coroner %s", triage.Plural(MaxPlanned, "letter"), o.Verb)
	}
	if err == nil {
		c.leave, err = d.office.planning.take(ctx, n)
	}
	if err != nil {
		c.searched()
	}
	return c, err
}

func (d *Desk) chooseKept(ctx context.Context, o Order) (c choice, err error) {
	if c.leave, err = d.office.planning.take(ctx, o.kept.Letters); err != nil {
		return c, err
	}
	if c.proposed, err = d.office.acts.ProposedLetters(ctx, o.kept.Key); len(c.proposed) == 0 {
		c.leave()
		return c, cmp.Or(err, noPlan(o.Verb))
	}
	c.selector, c.searched = &triage.Selector{IDs: c.proposed.IDs(), States: o.states(), Terms: o.Terms, Scope: d.Scope}, func() {}
	return c, nil
}

// planned returns what plan makes of an order's letters. Unless it fails, call leave when that is no longer needed.
func planned[T any](ctx context.Context, d *Desk, o Order, plan func(choice) (T, error)) (made T, leave func(), err error) {
	c, err := d.choose(ctx, o)
	if err != nil {
		return made, nil, err
	}
	defer c.searched()
	if made, err = plan(c); err != nil {
		c.leave()
	}
	return made, c.leave, err
}
