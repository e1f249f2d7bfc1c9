package console

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"coroner/archive"
	"coroner/internal/config"
	"coroner/internal/ops"
	"coroner/internal/web/desk"
	"coroner/triage"
)

var (
	planPage    = newPage("plan", "", func(p planView) string { return "Confirm the " + string(p.Verb) })
	replaysPage = tabPage[paged[archive.Replay]]("replays", "Replays")
	replayPage  = newPage("replay", "Replays", func(r *desk.Run) string { return fmt.Sprint("Replay ", r.ID) })
)

type planView struct {
	*desk.Proposal
	typedOptions
	Button, Back, Query, Note string
	MoreTargets               int64
	IsRenewed                 bool // it is shown in place of starting a replay
}

// typedOptions is those of a replay, as a form has them.
type typedOptions struct {
	Rate, Limit, To, MaxDepth, Settle string
	Canary                            bool
}

func readOptions(field func(string) string) typedOptions {
	return typedOptions{
		Rate: cmp.Or(field("rate"), strconv.Itoa(triage.DefaultReplayRate)), Limit: field("limit"), To: field("to"), MaxDepth: field("max_depth"),
		Settle: cmp.Or(field("settle"), triage.FormatDuration(triage.DefaultSettle)), Canary: field("canary") != "off",
	}
}

// Planned returns the options as a query that readOptions takes.
func (o typedOptions) Planned() string {
	query := url.Values{"rate": {o.Rate}, "limit": {o.Limit}, "to": {o.To}, "max_depth": {o.MaxDepth}, "settle": {o.Settle}}
	if !o.Canary {
		query.Set("canary", "off")
	}
	return query.Encode()
}

func (o typedOptions) sending() (s desk.Sending, err error) {
	s = desk.Sending{To: o.To, Settle: o.Settle, Canary: &o.Canary}
	rate, err := config.ParseRate(o.Rate)
	if s.Rate = &rate; err != nil {
		return s, ops.Refuse(ops.Invalid, "the rate %v", err)
	}
	number := func(text string) *int {
		n, numberErr := strconv.Atoi(text)
		if text == "" {
			return nil
		} else if numberErr != nil {
			err = ops.Refuse(ops.Invalid, "the number of letters and the depth must be whole numbers, or left empty")
		}
		return &n
	}
	s.Limit, s.MaxDepth = number(o.Limit), number(o.MaxDepth)
	return s, err
}

func propose(v *visit) error { return showPlan(v, desk.Verb(v.field("action")), false) }

func showPlan(v *visit, verb desk.Verb, isRenewed bool) error {
	terms, err := v.postedTerms()
	if err != nil {
		return err
	}
	order := desk.Order{Verb: verb, Terms: terms, All: v.PostForm.Has("selector")}
	p := planView{typedOptions: readOptions(v.field), Back: "./", Query: v.field("selector"), Note: v.field("note"), IsRenewed: isRenewed}
	if ownLink.MatchString(v.field("back")) {
		p.Back = v.field("back")
	}
	if order.Verb == desk.Replay {
		if order.Sending, err = p.sending(); err != nil {
			return err
		}
	}
	if p.Proposal, err = v.desk.Propose(v.Context(), order); err != nil {
		return err
	}
	if p.Replay != nil && len(p.Replay.Targets) > desk.ShownTargets {
		p.MoreTargets, p.Replay.Targets = int64(len(p.Replay.Targets)-desk.ShownTargets), p.Replay.Targets[:desk.ShownTargets]
	}
	p.Button = strings.ToUpper(string(p.Verb[:1])) + string(p.Verb[1:]) + " " + triage.Plural(p.Letters, "letter")
	return show(v, planPage, p, nil)
}

// confirmation has no selector, so that only what was planned can be confirmed.
func (v *visit) confirmation(verb desk.Verb) desk.Confirmation {
	return desk.Confirmation{Order: desk.Order{Verb: verb}, Plan: v.field("plan"), Note: v.field("note")}
}

func shift(verb desk.Verb, done string) func(*visit) error {
	return func(v *visit) error {
		n, err := v.desk.Shift(v.Context(), v.confirmation(verb))
		if err != nil {
			return err
		}
		return v.redirect(v.field("back"), done+" "+triage.Plural(n, "letter")+".")
	}
}

// startReplay shows a new plan instead if the form's options are not those that were planned.
func startReplay(v *visit) error {
	if planned, _ := url.ParseQuery(v.field("planned")); readOptions(v.field) != readOptions(planned.Get) {
		return showPlan(v, desk.Replay, true)
	}
	started, err := v.desk.StartReplay(v.Context(), v.confirmation(desk.Replay), "")
	if err != nil {
		return err
	}
	return v.redirect(fmt.Sprint("./replays/", started.ID), "")
}

func replays(v *visit) error {
	page, err := desk.ReadPage(v.query)
	if err != nil {
		return err
	}
	listing, err := v.desk.Replays(v.Context(), false, page)
	return show(v, replaysPage, newPaged(v, listing), err)
}

func replay(v *visit) error {
	run, err := v.desk.Run(v.Context(), v.id)
	return show(v, replayPage, run, err)
}

func steerReplay(state triage.ReplayState) func(*visit) error {
	return func(v *visit) error {
		if err := v.desk.SteerReplay(v.Context(), v.id, state, v.field("note")); err != nil {
			return err
		}
		return v.redirect(fmt.Sprint("./replays/", v.id), "")
	}
}

// stretch is a part of a replay's bar.
type stretch struct{ Class, X, Width string }

func stretches(r archive.Replay) (all []stretch) {
	var done int64
	for i, n := range []int64{r.Sent - r.DiedAgain, r.DiedAgain, r.Failed, r.Skipped} {
		if n > 0 {
			whole := float64(r.Letters)
			all = append(all, stretch{[]string{"sent", "died", "failed", "skipped"}[i], percent(float64(done) / whole), percent(float64(n) / whole)})
			done += n
		}
	}
	return all
}
