package desk

import (
	"cmp"
	"context"
	"slices"
	"time"

	"coroner/archive"
	"coroner/internal/ops"
	"coroner/triage"
)

// Groups returns a page of them, by falling id.
func (d *Desk) Groups(ctx context.Context, selector *triage.Selector, page archive.Page) (Listing[ops.Group], error) {
	leave, err := d.search(ctx, selector)
	if err != nil {
		return Listing[ops.Group]{}, err
	}
	defer leave()
	return list(page, func(page archive.Page) ([]ops.Group, error) {
		summaries, err := d.office.reads.GroupPage(ctx, selector, page)
		if err != nil {
			return nil, err
		}
		return ops.WithTrends(ctx, d.office.reads, summaries)
	}, func(g ops.Group) (int64, int64) { return g.ID, 0 })
}

// Census is the most pressing of the selected groups, and the sums of all of them.
type Census struct {
	Pressing []ops.Group
	archive.Sums
}

// Census lists up to limit groups.
func (d *Desk) Census(ctx context.Context, selector *triage.Selector, limit int) (c Census, err error) {
	leave, err := d.search(ctx, selector)
	if err != nil {
		return c, err
	}
	defer leave()
	summaries, sums, err := d.office.reads.GroupsAndSums(ctx, selector, limit)
	if err != nil {
		return c, err
	}
	c.Sums = sums
	c.Pressing, err = ops.WithTrends(ctx, d.office.reads, summaries)
	return c, err
}

// Case is a group with what helps to decide about it.
type Case struct {
	ops.Group
	Advice        string             `json:"advice"`
	OriginFacts   *triage.QueueFacts `json:"origin_facts,omitzero"`
	SilencedUntil time.Time          `json:"silenced_until,omitzero"`
	Samples       []archive.Letter   `json:"samples"` // the latest
}

const samples = 10

func (d *Desk) group(ctx context.Context, id int64) ([]archive.GroupSummary, error) {
	found, _, err := d.office.reads.Groups(ctx, &triage.Selector{Groups: []int64{id}, Scope: d.Scope}, 1)
	if err == nil && len(found) == 0 {
		err = missing("group", id)
	}
	return found, err
}

// Case returns that of a group.
func (d *Desk) Case(ctx context.Context, id int64) (*Case, error) {
	store := d.office.reads
	found, err := d.group(ctx, id)
	if err != nil {
		return nil, err
	}
	groups, err := ops.WithTrends(ctx, store, found)
	if err != nil {
		return nil, err
	}
	letters, lettersErr := d.Letters(ctx, &triage.Selector{Groups: []int64{id}, Scope: d.Scope}, archive.Page{Limit: samples})
	silences, silencesErr := store.Silences(ctx, false)
	c := &Case{Group: groups[0], Samples: letters.Items}
	c.Advice = triage.Advice(c.Reason, slices.ContainsFunc(c.Samples, func(l archive.Letter) bool { return l.Looping }))
	for _, silence := range silences {
		covers := len(c.Samples) > 0 && !slices.ContainsFunc(c.Samples, func(l archive.Letter) bool {
			return !silence.Selector.MatchesStream(&found[0].Group, l.DLQ, l.Route)
		})
		if covers && silence.ExpiresAt.After(c.SilencedUntil) {
			c.SilencedUntil = silence.ExpiresAt
		}
	}
	c.OriginFacts, err = store.Facts(ctx, c.Source, c.OriginQueue)
	return c, cmp.Or(lettersErr, silencesErr, err)
}

// NoteGroup sets a group's note, or with "" removes it.
func (d *Desk) NoteGroup(ctx context.Context, id int64, note string) error {
	act, err := d.act(note)
	if err == nil {
		_, err = d.group(ctx, id)
	}
	if err == nil {
		_, err = d.office.acts.NoteGroup(ctx, id, act)
	}
	return err
}

// Range is a span of time up to now that deaths are counted over.
type Range struct {
	Name string
	Step time.Duration
	Bars int
}

// Ranges lists those that can be asked for. The first is the usual one.
var Ranges = []Range{{"1h", time.Minute, 60}, {"6h", 5 * time.Minute, 72}, {"24h", time.Hour, 24}, {"7d", 3 * time.Hour, 56}, {"30d", 12 * time.Hour, 60}}

// Series is deaths over time. The last step is the present one.
type Series struct {
	Range       string                    `json:"range"`
	From        time.Time                 `json:"from"`
	StepSeconds int                       `json:"step_seconds"`
	Total       int64                     `json:"total"`
	ByReason    map[triage.Reason][]int64 `json:"by_reason"`
}

// Deaths counts those of the selected letters over the range with that name, or with "" the usual one.
func (d *Desk) Deaths(ctx context.Context, selector *triage.Selector, name string) (Series, error) {
	at := slices.IndexFunc(Ranges, func(r Range) bool { return r.Name == name || name == "" })
	if at < 0 {
		return Series{}, ops.Refuse(ops.Invalid, "%.40q is not a range; use 1h, 6h, 24h, 7d or 30d", name)
	}
	leave, err := d.search(ctx, selector)
	if err != nil {
		return Series{}, err
	}
	defer leave()
	r := Ranges[at]
	s := Series{Range: r.Name, StepSeconds: int(r.Step.Seconds()), ByReason: map[triage.Reason][]int64{}}
	s.From = time.Now().UTC().Truncate(r.Step).Add(-time.Duration(r.Bars-1) * r.Step)
	for _, reason := range triage.Reasons {
		s.ByReason[reason] = make([]int64, r.Bars)
	}
	ticks, err := d.office.reads.Deaths(ctx, selector, s.From, r.Step)
	for _, tick := range ticks {
		// The database's clock may be ahead of ours.
		s.ByReason[tick.Reason][min(int(tick.At.Sub(s.From)/r.Step), r.Bars-1)] += tick.Letters
		s.Total += tick.Letters
	}
	return s, err
}
