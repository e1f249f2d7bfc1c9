package triage

import (
	"path"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func mustGlob(t require.TestingT, pattern string) Glob {
	g, err := ParseGlob(pattern)
	require.NoError(t, err, pattern)
	return g
}

func TestGlobs(t *testing.T) {
	for pattern, texts := range map[string][2]string{ // one that matches, and one that does not
		"orders": {"orders", "Orders"}, "": {"", "a"}, "orders.*": {"orders.eu/1.x", "ordersX"}, "a*a": {"aa", "a"},
		"*timeout*": {"line\ntimeout\nline", "time out"}, "q?": {"qé", "q"}, "q[0-9]": {"q7", "qa"}, "q[!0-9]": {"qa", "q7"},
		"[]-]": {"-", "a"}, "{a,b*}.dlq": {"bc.dlq", "c.dlq"}, `List\[int\]`: {"List[int]", "Listi"}, `\*`: {"*", "a"},
		"a,b}": {"a,b}", "a"}, "(a|b)+?": {"(a|b)+x", "ax"},
	} {
		assert.True(t, mustGlob(t, pattern).Matches(texts[0]), pattern)
		assert.False(t, mustGlob(t, pattern).Matches(texts[1]), pattern)
	}
	for pattern, want := range map[string]string{
		"[a": "no ]", "{a": "no }", `a\`: "ends with", "[z-a]": "backwards", "\x00": "NUL", strings.Repeat("a", 1025): "longer",
	} {
		_, err := ParseGlob(pattern)
		assert.ErrorContains(t, err, want)
	}
}

var (
	somePattern = rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", ".", "*", "*", "?", "[ab]", "[^a]", `\*`}), 0, 5),
		func(parts []string) string { return strings.Join(parts, "") })
	someText = rapid.StringOfN(rapid.SampledFrom([]rune("ab.*")), 0, 5, -1)
)

func TestGlobsAgreeWithTheStandardLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := somePattern.Draw(t, "pattern")
		for _, text := range rapid.SliceOfN(someText, 20, 20).Draw(t, "texts") {
			want, err := path.Match(pattern, text)
			require.NoError(t, err)
			require.Equal(t, want, mustGlob(t, pattern).Matches(text), text)
		}
	})
}

func TestARuleCalledUnreachableTakesNoLetter(t *testing.T) {
	shadowed := 0
	rapid.Check(t, func(t *rapid.T) {
		var rules Rules
		for range 6 {
			route := &Route{}
			for _, pattern := range rapid.SliceOfN(somePattern, 0, 2).Draw(t, "origins") {
				require.NoError(t, route.Match.Add("origin", pattern))
			}
			route.Match.Reasons = rapid.SliceOfN(rapid.SampledFrom(Reasons), 0, 4).Draw(t, "reasons")
			rules.Routes = append(rules.Routes, route)
		}
		last := rules.Routes[5]
		if last.Shadows(rules.All()[:5]) == nil {
			return
		}
		shadowed++
		for _, origin := range rapid.SliceOfN(someText, 50, 50).Draw(t, "letters") {
			for _, reason := range Reasons {
				require.NotSame(t, last, rules.Apply(DLQ{}, &Letter{Verdict: Verdict{Origin: origin, Reason: reason}}).Route)
			}
		}
	})
	assert.Positive(t, shadowed)
}

func FuzzGlob(f *testing.F) {
	f.Add(`a*[!b-d]{e,\f?}`, "axaffg")
	f.Fuzz(func(t *testing.T, pattern, text string) {
		g, err := ParseGlob(pattern)
		if err != nil || !isText(text) {
			return
		}
		// Braces send any pattern through the regular expression.
		if slow, err := ParseGlob("{}" + pattern); err == nil {
			require.Equal(t, slow.Matches(text), g.Matches(text))
		}
	})
}

func TestDurationsAndMoments(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "500ms": 500 * time.Millisecond, "7d": 7 * day, "1d12h": 36 * time.Hour, "1.5H": 90 * time.Minute,
		" 1h 30 min ": 90 * time.Minute, "2 weeks": 14 * day,
	} {
		got, err := ParseDuration(text)
		require.NoError(t, err)
		assert.Equal(t, want, got, text)
	}
	for text, want := range map[string]string{
		"30": "no unit", "": "not a duration", "-5s": "not a duration", "1M": "months", "3 moons": "unknown unit", "1h30": "not a duration",
		"1,5h": "not a duration", "99999d": "100 years",
	} {
		_, err := ParseDuration(text)
		require.ErrorContains(t, err, want, text)
	}

	now := time.Date(2027, time.January, 2, 12, 0, 0, 0, time.FixedZone("", 3600))
	for _, text := range []string{"1d12h", "36 hours ago", "2027-01-01", "2027-01-01 00:00", "2026-12-31T23:00:00Z", "2026-12-31 23:00:00.0+00"} {
		got, err := ParseMoment(text, now)
		require.NoError(t, err, text)
		assert.Equal(t, 36*time.Hour, now.Sub(got), text)
	}
}

func FuzzDuration(f *testing.F) {
	f.Add("1d 2.5h3ms")
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := ParseDuration(text); err == nil {
			again, err := ParseDuration(FormatDuration(d))
			require.NoError(t, err)
			require.InDelta(t, d, again, float64(time.Millisecond))
		}
	})
}
