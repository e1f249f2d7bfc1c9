package triage

import (
	"bytes"
	"encoding/json"
	"io"
	"regexp"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// Needles is texts to find in messages.
type Needles []string

const (
	maxSearchedBytes = 64 << 20
	// maxWrappings is how often content may be compressed, or be JSON in a JSON string.
	maxWrappings = 4
)

// Find looks in data as it is, inside gzip, zlib and zstd, and behind JSON's escapes. If it
// finds none, isSure says whether all of the content was text, and so could be searched.
func (n Needles) Find(data []byte) (found, isSure bool) {
	isSure = true
	for range maxWrappings + 1 {
		if slices.ContainsFunc(n, func(text string) bool { return bytes.Contains(data, []byte(text)) }) {
			return true, true
		}
		if inside, isWhole := decompress(data); len(inside) > 0 || isWhole {
			data, isSure = inside, isSure && isWhole
			continue
		}
		isSure = isSure && isText(string(data))
		plain := jsonEscapes.ReplaceAllFunc(data, unescape)
		if len(plain) == len(data) {
			return false, isSure
		}
		data = bytes.ReplaceAll(plain, []byte{0}, []byte{' '})
	}
	return false, false
}

var jsonEscapes = regexp.MustCompile(`(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+`)

func unescape(escapes []byte) []byte {
	var text string
	_ = json.Unmarshal(slices.Concat([]byte{'"'}, escapes, []byte{'"'}), &text) // each escape is valid
	return []byte(text)
}

// decompress returns as much as it can read, which is nothing unless data is compressed.
func decompress(data []byte) (inside []byte, isWhole bool) {
	var r io.Reader
	var err error
	switch source := bytes.NewReader(data); {
	case bytes.HasPrefix(data, []byte("\x1f\x8b")):
		r, err = gzip.NewReader(source)
	case bytes.HasPrefix(data, []byte("\x28\xb5\x2f\xfd")):
		var decoder *zstd.Decoder
		if decoder, err = zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxSearchedBytes)); err == nil {
			defer decoder.Close()
			r = decoder
		}
	case bytes.HasPrefix(data, []byte("x")) && !isText(string(data)):
		r, err = zlib.NewReader(source)
	default:
		return nil, false
	}
	if err == nil {
		inside, err = io.ReadAll(io.LimitReader(r, maxSearchedBytes+1))
	}
	return inside, err == nil && len(inside) <= maxSearchedBytes
}
