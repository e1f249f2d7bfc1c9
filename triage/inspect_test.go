package triage

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestHideContentHidesAllOfWhatWasSearchedForAndNothingElse(t *testing.T) {
	awkward := rapid.SliceOfN(rapid.SampledFrom([]string{"'", `\`, `\'`, " ", "\n", "a", "--contains ", "--origin ", "--all"}), 0, 6)
	rapid.Check(t, func(t *rapid.T) {
		var given Selector
		want := "replay 7:"
		for range rapid.IntRange(1, 4).Draw(t, "terms") {
			term := Term{rapid.SampledFrom([]string{"origin", "error", "header", "contains"}).Draw(t, "key"), strings.Join(awkward.Draw(t, "value"), "")}
			shown := Hidden
			if given.Terms = append(given.Terms, term); term.Key == "origin" {
				shown = ShellWord(term.Value)
			}
			want += " --" + term.Key + " " + shown
		}
		assert.Equal(t, want+" --for 1h", HideContent("replay 7: "+given.String()+" --for 1h"))
	})
}

func TestTheStartOfABodyIsShownAsTheWholeWouldBe(t *testing.T) {
	text := []byte(strings.Repeat("€", 100))
	for cut := 30; cut < 33; cut++ {
		assert.Equal(t, Preview{Text: strings.Repeat("€", 10), Form: "text", Cut: true}, PreviewStart(text[:cut], len(text), 1000))
	}
	assert.Equal(t, "binary", PreviewStart([]byte("\xff\xd8\xff\xe0JFIF"), 1000, 1000).Form)

	var zipped bytes.Buffer
	w, random := gzip.NewWriter(&zipped), rand.New(rand.NewPCG(1, 1))
	for range 100_000 {
		_, _ = w.Write(strconv.AppendInt([]byte("n"), random.Int64(), 10))
	}
	require.NoError(t, w.Close())
	start := PreviewStart(zipped.Bytes()[:100_000], zipped.Len(), 1000)
	assert.True(t, start.Unzipped && start.Cut)
	assert.Equal(t, NewPreview(zipped.Bytes(), 1000).Text[:990], start.Text[:990])
}

func TestAPreviewOfJSONIsTheStartOfAllOfItIndented(t *testing.T) {
	var value func(t *rapid.T, depth int) string
	value = func(t *rapid.T, depth int) string {
		if depth == 0 || rapid.IntRange(0, 4).Draw(t, "kind") == 0 {
			return rapid.SampledFrom([]string{"0", "[ ]", "{}", `"],\"["`, `"\\"`}).Draw(t, "leaf")
		}
		return "[" + value(t, depth-1) + `, {"a,":` + value(t, depth-1) + "}]"
	}
	rapid.Check(t, func(t *rapid.T) {
		body, limit := []byte(value(t, 5)), rapid.IntRange(10, 500).Draw(t, "limit")
		var whole bytes.Buffer
		require.NoError(t, json.Indent(&whole, body, "", "  "))
		require.Equal(t, Preview{Text: Clip(whole.String(), limit), Form: "JSON", Cut: whole.Len() > limit}, NewPreview(body, limit))
	})
}

func TestIndentingStopsNearTheLimit(t *testing.T) {
	const limit = 64 << 10
	deep := func(inner string) string { return strings.Repeat("[", 63) + inner + strings.Repeat("]", 63) }
	for _, document := range []string{deep(strings.Repeat("0,", 1<<20) + "0"), "[" + strings.Repeat(deep("0")+",", 10_000) + "0]"} {
		text, ok := indentStart([]byte(document), limit)
		assert.True(t, ok)
		assert.InDelta(t, 2*limit, len(text), limit)
	}
}

func TestARunOfStarsIsOneWildcard(t *testing.T) {
	var s Selector
	require.NoError(t, s.Add(Term{"origin", "a" + strings.Repeat("*", 1000) + `\**`}, time.Time{}))
	assert.Equal(t, `^(?:a.*\*.*)$`, s.Origin[0].Expression())
	require.NoError(t, s.Add(Term{"header", "a=?*?"}, time.Time{}))
	assert.Equal(t, 5, s.Wildcards())
}
