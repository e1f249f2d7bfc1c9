package console

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"coroner/archive"
	"coroner/internal/ops"
	"coroner/internal/web/desk"
	"coroner/triage"
)

var (
	overviewPage = tabPage[overviewView]("overview", "Overview")
	groupPage    = newPage("group", "Overview", func(g groupView) string { return fmt.Sprint("Group ", g.ID) })
)

type overviewView struct {
	desk.Census
	Filter  filter
	Chart   chart
	More    string // the link to a longer list, if groups were left out
	Replays []archive.Replay
	DLQs    []archive.DLQHealth
	IsLive  bool // it is cheap enough to be read again and again
}

// Troubled returns the DLQs that are held or failing.
func (o overviewView) Troubled() []archive.DLQHealth {
	return slices.DeleteFunc(slices.Clone(o.DLQs), func(d archive.DLQHealth) bool { return d.Status != "held" && d.Status != "failing" })
}

// HasSources reports whether a queue's name is not enough to tell it by.
func (o overviewView) HasSources() bool {
	return slices.ContainsFunc(o.DLQs, func(d archive.DLQHealth) bool { return d.Source != o.DLQs[0].Source })
}

var overview = selecting(func(v *visit, f filter, selector *triage.Selector) error {
	page, err := desk.ReadPage(v.query)
	if err != nil {
		return err
	}
	o := overviewView{Filter: f, IsLive: archive.HasTotals(selector)}
	var series desk.Series
	reads, ctx := errgroup.WithContext(v.Context())
	reads.Go(func() (err error) {
		series, err = v.desk.Deaths(ctx, inAnyState(*selector), v.query.Get("range"))
		return err
	})
	reads.Go(func() (err error) {
		if o.Census, err = v.desk.Census(ctx, selector, page.Limit); err != nil {
			return err
		}
		running, replaysErr := v.desk.Replays(ctx, true, archive.Page{Limit: 10})
		dlqs, err := v.desk.DLQs(ctx)
		o.Replays, o.DLQs = running.Items, dlqs.Items
		return cmp.Or(replaysErr, err)
	})
	if err := reads.Wait(); err != nil {
		return err
	}
	o.Chart = newChart(series, f)
	o.Chart.IgnoresState = len(selector.States) > 0
	o.Pressing = slices.DeleteFunc(o.Pressing, func(g ops.Group) bool {
		return len(f.Chips) == 0 && g.Open+g.Scheduled == 0 && g.LastSeen.Before(series.From)
	})
	if len(o.Pressing) == page.Limit && page.Limit < min(o.Groups, desk.MaxLimit) {
		o.More = f.With("limit", strconv.Itoa(min(5*page.Limit, desk.MaxLimit)))
	}
	return show(v, overviewPage, o, nil)
})

// inAnyState drops a selector's states. What has become of a letter since does not undo its death, and the totals do not know it.
func inAnyState(selector triage.Selector) *triage.Selector {
	selector.States, selector.Terms = nil, slices.DeleteFunc(slices.Clone(selector.Terms), func(t triage.Term) bool { return t.Key == "state" })
	return &selector
}

type groupView struct {
	*desk.Case
	Chart chart
}

func group(v *visit) error {
	c, err := v.desk.Case(v.Context(), v.id)
	if err != nil {
		return err
	}
	selector, err := v.desk.Selector([]triage.Term{{Key: "group", Value: v.PathValue("id")}})
	if err != nil {
		return err
	}
	// A backlog's deaths would all be off the usual chart.
	name := v.query.Get("range")
	for _, r := range desk.Ranges {
		if name == "" && time.Since(c.LastDied) < r.Step*time.Duration(r.Bars-1) {
			name = r.Name
		}
	}
	series, err := v.desk.Deaths(v.Context(), selector, name)
	if err != nil {
		return err
	}
	g := groupView{c, newChart(series, newFilter(v))}
	g.Chart.Legend = nil
	return show(v, groupPage, g, nil)
}

func noteGroup(v *visit) error {
	if err := v.desk.NoteGroup(v.Context(), v.id, v.field("note")); err != nil {
		return err
	}
	return v.redirect(fmt.Sprint("./groups/", v.id), "The note is saved.")
}

func steerDLQ(pause bool, outcome string) func(*visit) error {
	return func(v *visit) error {
		queue := v.PostForm.Get("dlq")
		if err := v.desk.SteerDLQ(v.Context(), v.PostForm.Get("source"), queue, pause, ""); err != nil {
			return err
		}
		return v.redirect("./", fmt.Sprintf("The draining of %s %s.", queue, outcome))
	}
}
