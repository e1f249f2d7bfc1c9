package chaos

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/triage"
)

// The messages of a small world. Each one's letter has the id message+1.
const (
	diesTwice, order, payment, audit, quote, unconfirmed message = 0, 1, 2, 3, 6, 7

	secondDeath = 100 // the id of a letter
)

// world is a run in which every promise was kept.
type world struct {
	account
	letters []letter
	skew    func(groups map[int64]totals)
}

func letterOf(m message) letter {
	s := m.stream()
	return letter{
		ID: int64(m) + 1, GroupID: int64(slices.Index(streams, s)) + 1, MessageID: m.id(), Body: m.body(),
		DLQ: s.dlq, Origin: s.origin, Reason: s.reason, Route: s.route, State: s.state,
	}
}

func newWorld(t *testing.T) *world {
	l, confirmed := newLedger(), []message{diesTwice, order, payment, audit, quote}
	l.issue(int(unconfirmed) + 1)
	l.confirm(confirmed)
	for range 2 {
		require.False(t, l.receive(1, diesTwice.id(), diesTwice.body()))
	}
	require.True(t, l.receive(secondDeath, diesTwice.id(), diesTwice.body()))
	require.True(t, l.receive(2, order.id(), order.body()))

	w := &world{account: l.snapshot(), skew: func(map[int64]totals) {}}
	for _, m := range confirmed {
		w.letters = append(w.letters, letterOf(m))
	}
	w.add(diesTwice, secondDeath).ParentID = 1
	w.posted[w.letter(payment).ID], w.alerted[w.letter(audit).GroupID] = post{payment.id(), 3}, 1
	return w
}

func (w *world) add(m message, id int64) *letter {
	l := letterOf(m)
	l.ID = id
	w.letters = append(w.letters, l)
	return &w.letters[len(w.letters)-1]
}

func (w *world) letter(m message) *letter {
	return &w.letters[slices.IndexFunc(w.letters, func(l letter) bool { return l.MessageID == m.id() })]
}

func (w *world) remove(id int64) {
	w.letters = slices.DeleteFunc(w.letters, func(l letter) bool { return l.ID == id })
}

func (w *world) check() (Tally, Findings) {
	c, groups := newChecker(w.account), map[int64]totals{}
	one := map[bool]int64{true: 1}
	for _, l := range w.letters {
		c.see(l)
		g := groups[l.GroupID]
		groups[l.GroupID] = totals{g.Letters + 1, g.Open + one[l.State == triage.Open], g.Scheduled + one[l.State == triage.Scheduled], g.ByMinute + 1}
	}
	w.skew(groups)
	return c.finish(groups)
}

func TestCheckerCountsWhatThePromisesAllow(t *testing.T) {
	w := newWorld(t)
	w.add(quote, 200)
	w.add(unconfirmed, 201)
	spare := w.add(diesTwice, 202)
	spare.ParentID, spare.State, spare.LastError = 1, triage.SameSend.State, triage.SameSend.Why
	tally, findings := w.check()
	assert.Empty(t, findings)
	assert.Equal(t, Tally{
		Confirmed: 5, Unconfirmed: 3, Letters: 9, SecondDeaths: 2, Republished: 3, Posted: 1, StoredAgain: 2, ResentAgain: 1, PostedAgain: 2,
	}, tally)
}

func TestCheckerReportsEachViolation(t *testing.T) {
	skew := func(group int64, to totals) func(*world) {
		return func(w *world) { w.skew = func(groups map[int64]totals) { groups[group] = to } }
	}
	for name, c := range map[string]struct {
		want  Violation
		spoil func(*world)
	}{
		"a missing letter":             {Lost, func(w *world) { w.remove(w.letter(quote).ID) }},
		"a loss hidden by a duplicate": {Lost, func(w *world) { *w.letter(quote) = letterOf(unconfirmed) }},
		"a missing second death": {Lost, func(w *world) {
			w.remove(secondDeath)
			delete(w.resent, secondDeath)
		}},
		"a message never published":    {Invented, func(w *world) { w.add(unconfirmed+1, 200) }},
		"a foreign id":                 {Invented, func(w *world) { w.add(quote, 200).MessageID = "orders-6" }},
		"a death that did not happen":  {Invented, func(w *world) { w.add(quote, 200).ParentID = 2 }},
		"a re-publish of no letter":    {Invented, func(w *world) { w.resent[200] = resend{message: order, copies: 1} }},
		"a post of no letter":          {Invented, func(w *world) { w.posted[200] = post{payment.id(), 1} }},
		"a post from the wrong route":  {Invented, func(w *world) { w.posted[2] = post{order.id(), 1} }},
		"a changed body":               {Altered, func(w *world) { w.letter(quote).Body[20]++ }},
		"a changed re-publish":         {Altered, func(w *world) { w.garbled = []string{order.id()} }},
		"the wrong route":              {Misrouted, func(w *world) { w.letter(quote).Route = "" }},
		"the wrong reason":             {Misrouted, func(w *world) { w.letter(quote).Reason = triage.Maxlen }},
		"a letter left scheduled":      {Unfinished, func(w *world) { w.letter(order).State = triage.Scheduled }},
		"a letter given up":            {Unfinished, func(w *world) { w.letter(order).State = triage.Open }},
		"a re-publish that never came": {NotResent, func(w *world) { delete(w.resent, 2) }},
		"an order never accepted":      {NotResent, func(w *world) { delete(w.recovered, diesTwice) }},
		"a missing post":               {NotPosted, func(w *world) { clear(w.posted) }},
		"an alert that is behind":      {NotAlerted, func(w *world) { w.add(audit, 200) }},
		"a wrong total":                {Miscounted, skew(1, totals{Letters: 2, ByMinute: 1})},
		"a wrong open count":           {Miscounted, skew(1, totals{Letters: 1, Open: 1, ByMinute: 1})},
		"a wrong trend":                {Miscounted, skew(1, totals{Letters: 1})},
		"a total without letters":      {Miscounted, skew(9, totals{Letters: 1})},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			c.spoil(w)
			_, findings := w.check()
			require.Equal(t, []Violation{c.want}, slices.Collect(maps.Keys(findings)), findings)
			assert.Equal(t, 1, findings.total())
		})
	}
}

func TestLedgerNoticesAGarbledRepublish(t *testing.T) {
	l := newLedger()
	l.issue(10)
	l.receive(1, order.id(), quote.body())
	l.receive(2, quote.id(), quote.body())
	assert.Equal(t, []string{order.id(), quote.id()}, l.snapshot().garbled)
}

func TestSoakIsNotPassedByDoingNothing(t *testing.T) {
	w := newWorld(t)
	assert.Empty(t, w.checkWork(5))
	clear(w.posted)
	clear(w.recovered)
	clear(w.alerted)
	assert.ElementsMatch(t, []Violation{Lost, NotResent, NotPosted, NotAlerted}, slices.Collect(maps.Keys(w.checkWork(4))))
}

func TestGrowthIsToldFromWarmingUpAndFromNoise(t *testing.T) {
	heap := gauges[1]
	for leak, grows := range map[float64]bool{0: false, 32 << 10: true} { // bytes for each sample
		samples, findings := make([]float64, 240), Findings{}
		for i := range samples {
			samples[i] = float64(min(i, 40)+i*7%23)*mebibyte/4 + leak*float64(i)
		}
		heap.judge(samples, findings)
		assert.Equal(t, grows, findings[Growing].Count == 1, findings)
	}
}
