package archive_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"coroner/archive"
	"coroner/triage"
)

func TestWhatIsReadFromTotalsAgreesWithTheLetters(t *testing.T) {
	f := newFixture(t)
	random, feed := rand.New(rand.NewPCG(1, 2)), f.subscribe(0)
	feed.rules.Routes = []*triage.Route{{Rule: triage.Rule{Name: "retry"}, Republish: &triage.DefaultRepublish}}
	from := time.Now().Truncate(time.Hour).Add(-5 * time.Hour)
	for batch := range 60 {
		var messages []triage.Message
		for range 1 + random.IntN(6) {
			messages = append(messages, expired(fmt.Sprint("q", batch/3+random.IntN(4)), time.Now().Add(-time.Duration(random.IntN(400))*time.Minute)))
		}
		f.save(feed.batch(append(messages, message("", fmt.Sprint(batch)))[:len(messages)+batch%2]...))
		some := func() []int64 { return []int64{random.Int64N(200), random.Int64N(200), random.Int64N(200)} }
		_, err := f.MoveLetters(t.Context(), some(), archive.Move{From: triage.States[:2], To: triage.States[2+batch%2]})
		require.NoError(t, err)
		_, err = f.Remove(t.Context(), some()[:1], archive.Removal{States: []triage.State{triage.Open, triage.Archived}})
		require.NoError(t, err)
		if batch%25 == 24 {
			require.NoError(t, f.fold())
		}
	}
	rapid.Check(t, func(rt *rapid.T) {
		var selector triage.Selector
		terms := []triage.Term{{Key: "state", Value: "open"}, {Key: "state", Value: "archived"}, {Key: "origin", Value: "q1*"}, {Key: "reason", Value: "expired"}}
		for _, term := range rapid.SliceOfN(rapid.SampledFrom(terms), 0, 2).Draw(rt, "terms") {
			require.NoError(rt, selector.Add(term, noon))
		}
		var paged []int64
		for page := (archive.Page{Limit: rapid.IntRange(3, 40).Draw(rt, "limit")}); ; page.Before = paged[len(paged)-1] {
			ids := f.list(rt, &selector, page)
			if paged = append(paged, ids...); len(ids) < page.Limit {
				break
			}
		}
		require.Equal(rt, f.list(rt, &selector, archive.Page{}), paged)
	})

	for _, step := range []time.Duration{5 * time.Minute, 2 * time.Hour} {
		for _, term := range []triage.Term{{Key: "source", Value: "*"}, {Key: "origin", Value: "*"}} {
			var selector triage.Selector
			require.NoError(t, selector.Add(term, noon))
			ticks, err := f.Deaths(t.Context(), &selector, from, step)
			require.NoError(t, err)
			var got []string
			for _, tick := range ticks {
				got = append(got, fmt.Sprintf("(%d,%s,%d)", tick.At.Unix(), tick.Reason, tick.Letters))
			}
			require.ElementsMatch(t, f.rows(fmt.Sprintf(`
				SELECT extract(epoch FROM date_bin('%f seconds', minute, to_timestamp(%d)))::bigint, reason, sum(letters)
				FROM coroner.deaths_per_minute WHERE minute >= to_timestamp(%[2]d) GROUP BY 1, 2`, step.Seconds(), from.Unix())), got)
		}
	}
}
