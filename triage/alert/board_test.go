package alert

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"coroner/triage"
)

var start = time.Date(2027, time.January, 2, 12, 0, 0, 0, time.UTC)

// world plays the store and the clock for one webhook, which is notify.
type world struct {
	t        require.TestingT
	board    *Board
	now      time.Time
	streams  map[int64]*triage.Stream
	trouble  *Trouble
	watches  map[int64][]byte
	trend    triage.Trend
	silences []Silence
	taken    map[string]int64
	down     bool
	posts    []*Post
	log      []string // when each post went, and its events
}

func newWorld(t require.TestingT, style Style, routes ...*triage.Route) *world {
	policy := DefaultPolicy
	policy.Style = style
	return &world{
		t: t, now: start, streams: map[int64]*triage.Stream{}, watches: map[int64][]byte{},
		board: &Board{Webhook: "hook", Policy: policy, Rules: &triage.Rules{Routes: routes, Notify: []string{"hook"}}},
	}
}

func (w *world) stream(group int64) *triage.Stream {
	if w.streams[group] == nil {
		w.streams[group] = &triage.Stream{DLQ: "dlq"}
		if routes := w.board.Rules.Routes; len(routes) > 0 {
			w.streams[group].Route = routes[0].Name
		}
	}
	return w.streams[group]
}

func (w *world) open(group, n int64) {
	s := w.stream(group)
	s.Letters, s.Opened, s.Open, s.LastSeen = s.Letters+n, s.Opened+n, s.Open+n, w.now
}

// run takes a step each ten seconds, each with a new board, as after a restart.
func (w *world) run(d time.Duration, each ...func()) {
	for end := w.now.Add(d); w.now.Before(end); w.now = w.now.Add(10 * time.Second) {
		for _, do := range each {
			do()
		}
		w.step()
	}
}

func (w *world) step() {
	w.board = &Board{Webhook: "hook", Policy: w.board.Policy, Rules: w.board.Rules}
	changes, trends := Changes{Now: w.now, Silences: w.silences, Taken: w.taken}, map[int64]*triage.Trend{}
	for id, stream := range w.streams {
		group := triage.Group{ID: id, GroupKey: triage.GroupKey{Source: "default", Origin: fmt.Sprint("q", id), Reason: triage.Rejected}}
		changes.Subjects = append(changes.Subjects, &Subject{Key: id, Group: group, Streams: []triage.Stream{*stream}, Changed: true})
		w.trend.Now, trends[id] = w.now, &w.trend
	}
	if w.trouble != nil {
		changes.Subjects = append(changes.Subjects, &Subject{Key: -1, Trouble: w.trouble, Changed: true})
	}
	for _, s := range changes.Subjects {
		if stored := w.watches[s.Key]; stored != nil {
			require.NoError(w.t, json.Unmarshal(stored, &s.Watch))
		}
	}
	w.board.Observe(changes)
	for _, post := range w.board.Plan(w.board.Due(), trends) {
		if w.down {
			break
		}
		w.board.Delivered(post)
		line := fmt.Sprint(triage.FormatDuration(w.now.Sub(start)), " ", post.Alerts[0].Events)
		if len(post.Alerts) > 1 {
			line += fmt.Sprint(" x", len(post.Alerts))
		}
		w.posts, w.log = append(w.posts, post), append(w.log, line)
	}
	for _, s := range w.board.TakeChanged() {
		state, err := json.Marshal(s.Watch)
		require.NoError(w.t, err)
		w.watches[s.Key] = state
	}
}

func TestLifeOfAGroup(t *testing.T) {
	w := newWorld(t, Messages)
	w.run(8*time.Minute, func() { w.open(1, 10) })
	w.run(5 * time.Hour)
	w.open(1, 1)
	w.run(10 * time.Minute)
	w.stream(1).Open = 0
	w.run(10 * time.Hour)
	assert.Equal(t, []string{
		"30s [new]", "5m30s [summary]", "10m30s [summary]", "22m50s [quiet]", "4h22m50s [reminder]", "5h8m30s [returned]", "5h18m30s [cleared]",
	}, w.log)
	assert.Equal(t, []int64{480, 140, 1, 481}, []int64{
		w.posts[2].Alerts[0].Letters, w.posts[2].Alerts[0].NewLetters, w.posts[5].Alerts[0].Letters, w.posts[5].Alerts[0].Open,
	})
}

func TestAfterAnOutageOnlyThePresentIsTold(t *testing.T) {
	w := newWorld(t, Messages)
	w.down = true
	w.open(2, 5)
	w.run(time.Hour, func() { w.open(1, 1) })
	w.stream(2).Open, w.down = 0, false
	w.run(time.Minute)
	require.Equal(t, []string{"1h [new]"}, w.log)
	assert.EqualValues(t, 360, w.posts[0].Alerts[0].Letters)
}

func TestSpikeShiftLoopingAndGivingUp(t *testing.T) {
	w := newWorld(t, Messages)
	w.board.Policy.Events = []Event{Spike, Shift, Looping, GaveUp}
	for i := range 30 {
		w.trend.Minutes[i] = 10
	}
	w.trend.Mix = triage.Mix{{Reason: triage.Expired, Before: 250, Recent: 50}}
	die := func() { w.open(1, 1) }
	w.run(10*time.Minute, die)
	w.trend.Minutes[5] = 200 // just after the last summary
	w.run(10*time.Minute, die)
	w.trend.Mix = append(w.trend.Mix, triage.Share{Reason: triage.Rejected, Recent: 200})
	w.run(10*time.Minute, die)
	w.stream(1).Looping, w.stream(1).GaveUp = 2, 3
	w.run(10*time.Minute, die)
	require.Equal(t, []string{"10m30s [spike]", "20m30s [shift]", "30m30s [looping gave_up]"}, w.log)
	assert.Contains(t, w.posts[0].Notice().Text(2000), "up from 10.")
	assert.Contains(t, w.posts[1].Notice().Text(2000), "were expired before, and are now rejected")
	assert.Contains(t, w.posts[2].Notice().Text(2000), "a DLX that leads back")
}

func TestRouteThatArchivesDoesNotFlap(t *testing.T) {
	w := newWorld(t, Messages, &triage.Route{Rule: triage.Rule{Name: "r"}, Webhooks: []string{"hook"}})
	for range 3 {
		w.stream(1).Letters++
		w.run(10 * time.Minute)
	}
	w.run(time.Hour)
	assert.Equal(t, []string{"30s [new]", "10m30s [summary]", "20m30s [summary]", "35m [cleared]"}, w.log)
}

func TestWhoHearsOfWhat(t *testing.T) {
	rules := &triage.Rules{
		Notify: []string{"notify"},
		Owners: []*triage.Owner{{Rule: triage.Rule{Name: "team"}, Webhooks: []string{"owner"}}},
		Routes: []*triage.Route{{Rule: triage.Rule{Name: "loud"}, Webhooks: []string{"route"}}, {Rule: triage.Rule{Name: "plain"}}},
	}
	for c, want := range map[[2]string]string{
		{"", ""}: "notify 3", {"", "plain"}: "notify 3", {"", "gone"}: "notify 3", {"other", ""}: "notify 3",
		{"", "loud"}: "route 10", {"team", ""}: "owner 3", {"team", "loud"}: "owner 3 route 10",
	} {
		s := Subject{Streams: []triage.Stream{{Route: c[1], Letters: 10, Opened: 3}}}
		s.Owner = c[0]
		var got []string
		for _, hook := range []string{"notify", "owner", "route"} {
			if n := s.count(hook, rules).Letters; n > 0 {
				got = append(got, fmt.Sprint(hook, " ", n))
			}
		}
		assert.Equal(t, want, strings.Join(got, " "), c)
	}
}

func TestThresholdAndSilenceHoldAlertsBack(t *testing.T) {
	w := newWorld(t, Messages, &triage.Route{Rule: triage.Rule{Name: "r"}, Threshold: &triage.Threshold{Letters: 100, Within: time.Minute}})
	w.taken = map[string]int64{"r": 99}
	w.run(time.Hour, func() { w.open(1, 1) })
	w.taken["r"] = 100
	w.run(10*time.Second, func() { w.open(1, 1) })
	w.taken["r"] = 0
	w.run(time.Minute)
	assert.Equal(t, []string{"1h30s [new]"}, w.log)

	w = newWorld(t, Messages)
	w.silences = []Silence{{ExpiresAt: start.Add(time.Hour)}}
	require.NoError(t, w.silences[0].Selector.Add(triage.Term{Key: "origin", Value: "q1"}, start))
	w.open(1, 1)
	w.open(2, 1)
	w.run(61 * time.Minute)
	assert.Equal(t, []string{"30s [new]", "15m [quiet]", "1h [new]"}, w.log)
}

func TestNothingHidesLettersThatAreOpen(t *testing.T) {
	route := &triage.Route{Rule: triage.Rule{Name: "r"}, Webhooks: []string{"hook"}, Threshold: &triage.Threshold{Letters: 1, Within: time.Minute}}
	w := newWorld(t, Incidents, route)
	w.board.Policy.Events, w.board.Rules.Notify, w.taken = []Event{New, GaveUp, Reminder}, nil, map[string]int64{"r": 1}
	*w.stream(1) = triage.Stream{Route: "r", Letters: 5, Scheduled: 5}
	w.run(30 * time.Minute)
	*w.stream(1) = triage.Stream{Route: "r", Letters: 5, Open: 5, Opened: 5, GaveUp: 5}
	w.taken = nil
	w.run(time.Hour)
	route.Name = "renamed"
	w.run(4 * time.Hour)
	assert.Equal(t, []string{"30s [new]", "30m30s [gave_up]", "4h30m30s [reminder]"}, w.log)

	w = newWorld(t, Messages)
	w.board.Policy.Events = []Event{New, Reminder}
	w.run(5*time.Hour, func() { w.open(1, 1) })
	assert.Equal(t, []string{"30s [new]", "4h30s [reminder]"}, w.log)
}

func TestSilenceDoesNotKeepAnIncidentOpen(t *testing.T) {
	for style, want := range map[Style]string{Incidents: "2m30s [cleared]", Messages: "1h5m [cleared]"} {
		w := newWorld(t, style)
		w.board.Policy.Events, w.board.Policy.QuietAfter = []Event{New, Cleared}, time.Minute
		w.open(1, 1)
		w.run(time.Minute)
		w.silences = []Silence{{ExpiresAt: start.Add(time.Hour)}}
		w.open(1, 1)
		w.run(time.Minute)
		w.stream(1).Open = 0
		w.run(2 * time.Hour)
		assert.Equal(t, []string{"30s [new]", want}, w.log)
	}
}

func TestDLQInTrouble(t *testing.T) {
	w := newWorld(t, Messages)
	for _, phase := range []struct {
		Trouble
		lasts time.Duration
	}{
		{Trouble{Problem: "brief"}, 20 * time.Second}, {Trouble{}, 100 * time.Second},
		{Trouble{Problem: "refused"}, 10 * time.Minute}, {Trouble{}, 10 * time.Second}, {Trouble{Problem: "refused"}, 110 * time.Second},
		{Trouble{Problem: "held", Held: true}, 5 * time.Hour}, {Trouble{}, 5 * time.Hour},
	} {
		w.trouble = &phase.Trouble
		w.run(phase.lasts)
	}
	assert.Equal(t, []string{"2m30s [dlq]", "14m30s [dlq]", "4h14m30s [dlq]", "5h14m30s [cleared]"}, w.log)
}

func TestManyGroupsShareAnIncidentUntilTheLastIsCleared(t *testing.T) {
	w := newWorld(t, Incidents)
	w.board.Policy.Events = []Event{New}
	for id := range int64(10) {
		w.open(id+1, 1)
	}
	w.run(time.Hour)
	for id := range int64(10) {
		w.stream(id + 1).Open = 0
		w.run(time.Hour)
	}
	require.Equal(t, []string{"30s [new] x10", "10h30s [cleared]"}, w.log)
	assert.Equal(t, w.posts[0].Incident, w.posts[1].Incident)
}

// Whatever happens, posts are few, open letters are heard of, and in the end every incident is resolved.
func TestAnyHistoryEndsToldAndResolved(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, rapid.SampledFrom([]Style{Messages, Incidents, States}).Draw(t, "style"))
		for range rapid.IntRange(1, 30).Draw(t, "steps") {
			group := rapid.Int64Range(1, 8).Draw(t, "group")
			switch rapid.IntRange(0, 4).Draw(t, "action") {
			case 0:
				w.stream(group).Open = 0
			case 1:
				w.down = !w.down
			default:
				w.open(group, 1)
			}
			w.run(rapid.SampledFrom([]time.Duration{0, 10 * time.Second, time.Minute, 16 * time.Minute}).Draw(t, "time"))
		}
		w.down = false
		w.run(6 * time.Minute)
		firing := func() (groups []int64, incidents map[string]bool) {
			heard, incidents := map[int64]bool{}, map[string]bool{}
			for _, post := range w.posts {
				if incidents[post.Incident] = true; post.IsResolved() {
					delete(incidents, post.Incident)
				}
				for _, a := range post.Alerts {
					if heard[a.GroupID] = true; a.IsResolved() {
						delete(heard, a.GroupID)
					}
				}
			}
			return slices.Collect(maps.Keys(heard)), incidents
		}
		groups, _ := firing()
		for id, stream := range w.streams {
			if stream.Open > 0 {
				require.Contains(t, groups, id)
			}
			stream.Open = 0
		}
		w.run(30 * time.Minute)
		if groups, incidents := firing(); w.board.Policy.Style == Incidents {
			require.Empty(t, incidents)
		} else {
			require.Empty(t, groups)
		}
		before := len(w.posts)
		w.now = w.now.Add(24 * time.Hour)
		w.step()
		require.Len(t, w.posts, before)
	})
}
