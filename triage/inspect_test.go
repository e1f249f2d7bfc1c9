package triage

import (
	"bytes"
	"compress/gzip"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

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
