package export

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"coroner/archive"
)

const line = `{"format":1,"id":7,"first_id":7,"received_at":"2027-01-02T03:04:05.000006Z","source":"default","vhost":"/","dlq":"orders.dlq",` +
	`"reason":"unknown","state":"open","message_type":"Zoë","body_size":2,"body_base64":"e30=","header_frame_base64":"ADwAAAAAAAAAAAACAAA="}`

func readAll(file string) (records []*archive.Record, err error) {
	err = read(strings.NewReader(file), func(part []*archive.Record) bool {
		records = append(records, part...)
		return true
	})
	return records, err
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	w.Close()
	return out.String()
}

func TestFilesAsPeopleSaveThemMeanTheSame(t *testing.T) {
	want, err := readAll(line + "\n" + line + "\n")
	require.NoError(t, err)
	require.Len(t, want, 2)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(line + "\r\n" + line + "\r\n")
	require.NoError(t, err)
	for _, file := range []string{
		line + "\n" + line, "\n" + line + " \r\n\r\n" + line + "\r\n", "\ufeff" + line + "\n\ufeff" + line, utf16, gzipped(line+"\n") + gzipped(line),
	} {
		got, err := readAll(file)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestABadLineIsNamedByNumberAndNotQuoted(t *testing.T) {
	with := func(old, changed string) string { return strings.Replace(line, old, changed, 1) }
	for bad, want := range map[string]string{
		line[:100]:                          "ends in the middle of a letter",
		"secret":                            "is not JSON",
		line + line:                         "is not JSON",
		`["secret"]`:                        "is not a JSON object",
		`{"id":7}`:                          `has no "format"`,
		with(`"format":1`, `"format":2`):    "use a later release",
		`{"format":2,"id":"secret"}`:        "use a later release",
		with(`"e30="`, `"secret!"`):         `has a bad value for "body_base64"`,
		with(`"e30="`, `"e30g"`):            "has a body of 3 bytes",
		with(`"body_base64":"e30=",`, ""):   "lacks body_base64",
		with(`"open"`, `"secret"`):          "a state or a reason",
		with(`"first_id":7,`, ""):           "lacks first_id",
		with("Zoë", `secret\u0000`):         "NUL",
		with("/", strings.Repeat("a", 2e3)): "a name of over",
	} {
		_, err := readAll(line + "\n\n" + bad + "\n" + line)
		require.ErrorContains(t, err, "line 3 ")
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "secret")
	}
	whole := gzipped(strings.Repeat(line+"\n", 3))
	_, err := readAll(whole[:len(whole)-4])
	require.ErrorContains(t, err, "cannot be read: unexpected EOF")
}

func FuzzRead(f *testing.F) {
	f.Add(line)
	f.Add(gzipped(line))
	f.Fuzz(func(t *testing.T, file string) {
		records, err := readAll(file)
		if err != nil {
			require.Regexp(t, `^line \d+ `, err.Error())
		}
		for _, r := range records {
			require.True(t, r.ErasedAt != nil || len(r.Body) == r.BodySize)
		}
	})
}
