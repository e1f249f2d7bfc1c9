package triage

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"regexp"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func compressed[W io.WriteCloser](open func(io.Writer) W, text string) string {
	var out bytes.Buffer
	w := open(&out)
	_, _ = io.WriteString(w, text)
	w.Close()
	return out.String()
}

func TestNeedlesAreFoundInsideWrappingsAndDoubtIsReported(t *testing.T) {
	gzipped := func(text string) string { return compressed(gzip.NewWriter, text) }
	zstdWriter := func(w io.Writer) *zstd.Encoder {
		encoder, _ := zstd.NewWriter(w)
		return encoder
	}
	padding := string(bytes.Repeat([]byte("zoë+a "), 200))
	has, lacks := padding+`{"to":"zoë+a/b@example.com"}`, padding+`{"to":"bob"}`
	for name, c := range map[string]struct {
		data          string
		found, isSure bool
	}{
		"plain":              {has, true, true},
		"absent":             {lacks, false, true},
		"empty":              {"", false, true},
		"text from x":        {"x marks it", false, true},
		"gzip":               {gzipped(has), true, true},
		"gzip, absent":       {gzipped(lacks), false, true},
		"gzip of nothing":    {gzipped(""), false, true},
		"second gzip member": {gzipped(lacks) + gzipped(has), true, true},
		"gzip in gzip":       {gzipped(gzipped(has)), true, true},
		"gzip, cut off":      {gzipped(lacks)[:40], false, false},
		"gzip, no checksum":  {gzipped(has)[:len(gzipped(has))-8], true, true},
		"gzip of binary":     {gzipped("\xff\x00"), false, false},
		"gzip bomb":          {gzipped(string(bytes.Repeat([]byte(" "), maxSearchedBytes+1)) + has), false, false},
		"zlib":               {compressed(zlib.NewWriter, has), true, true},
		"zstd":               {compressed(zstdWriter, has), true, true},
		"escaped":            {`{"to":"zo\u00EB\u002ba\/b@example.com"}`, true, true},
		"escaped twice":      {gzipped(`{"inner":"{\"to\":\"zo\\u00eb+a/b@example.com\"}"}`), true, true},
		"escaped NUL":        {`"\u0000"`, false, true},
		"protobuf":           {"\x0a\x00" + has, true, true},
		"binary":             {"\x0a\x00\xff", false, false},
	} {
		found, isSure := Needles{"absent", "zoë+a/b@example.com"}.Find([]byte(c.data))
		assert.Equal(t, []bool{c.found, c.isSure}, []bool{found, isSure}, name)
	}
}

func FuzzNeedles(f *testing.F) {
	f.Add([]byte(`"\ud83d\ude00\\"`), "a")
	f.Add([]byte("\x1f\x8b\x08"), "é")
	f.Fuzz(func(t *testing.T, data []byte, text string) {
		found, isSure := Needles{text}.Find(data)
		require.True(t, found || !bytes.Contains(data, []byte(text)))
		require.True(t, isSure || !found)
		found, _ = Needles{text}.Find([]byte(compressed(gzip.NewWriter, string(data)+text)))
		require.True(t, found)
	})
}

func TestAnErasureLeavesNoTraceOfWhatItLookedFor(t *testing.T) {
	var s Selector
	for _, term := range []Term{{"origin", "orders"}, {"contains", "o'neil (x)"}, {"header", "customer=c-40771"}, {"error", "*Smithers*"}, {"routing_key", "eu"}} {
		require.NoError(t, s.Add(term, time.Now()))
	}
	const want = "--origin orders --contains '(erased)' --header '(erased)' --error '(erased)' --routing-key '(erased)'"
	assert.Equal(t, want, s.Redacted())
	assert.Equal(t, want, regexp.MustCompile(ContentTerms).ReplaceAllString(s.String(), "${1}'(erased)'"))
	traces := regexp.MustCompile(s.Traces())
	assert.Equal(t, "--origin orders --contains '_' _ _ _", traces.ReplaceAllString(s.String(), "_"))
	assert.Equal(t, "_ is in the eu", traces.ReplaceAllString("o'neil (x) is in the eu", "_"))
}

func TestWhichRetentionApplies(t *testing.T) {
	r := Retention{States: map[State]Keep{Archived: {30, 7}}}
	assert.Equal(t, Keep{}, r.Keep(Open, Keep{Letters: 1}, false), "only when named outright")
	assert.Equal(t, Keep{30, 7}, r.Keep(Archived, Keep{}, false))
	assert.Equal(t, Keep{365, 0}, r.Keep(Archived, Keep{Letters: 365}, false), "a route keeps its letters whole")
	assert.Equal(t, Keep{30, 1}, r.Keep(Archived, Keep{Payloads: 1}, false))
	assert.Equal(t, Keep{90, 90}, r.Keep(Archived, Keep{Payloads: 90}, false), "a payload cannot outlast its letter")
	assert.Equal(t, Keep{90, 90}, r.Keep(Archived, Keep{Payloads: 90}, true))
	assert.Equal(t, Keep{365, 365}, r.Keep(Archived, Keep{Letters: 365}, true), "renaming a route deletes nothing early")
	assert.Equal(t, Keep{30, 7}, r.Keep(Archived, Keep{Letters: 1}, true))
	assert.Equal(t, Keep{}, new(Retention).Keep(Archived, Keep{Letters: 1}, true), "nothing is deleted unless the settings say so")
}
