// Package export reads and writes letters as JSON Lines, one archive.Record to a line.
package export

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"coroner/archive"
	"coroner/triage"
)

// Compression is a file's, named by its suffix.
type Compression string

// The compressions.
const (
	Plain Compression = ""
	Gzip  Compression = ".gz"
	Zstd  Compression = ".zst"
)

// CompressionOf goes by a file's name.
func CompressionOf(path string) Compression {
	for _, c := range []Compression{Gzip, Zstd} {
		if strings.HasSuffix(strings.ToLower(path), string(c)) {
			return c
		}
	}
	return Plain
}

const bufferBytes = 256 << 10

// Write exports the selected letters, and returns how many. After an error, compressed output lacks its end.
func Write(ctx context.Context, store *archive.Store, selector *triage.Selector, out io.Writer, compression Compression) (letters int, err error) {
	finish := func() error { return nil }
	switch compression {
	case Gzip:
		w, _ := gzip.NewWriterLevel(out, gzip.BestSpeed) // the level is valid
		out, finish = w, w.Close
	case Zstd:
		w, _ := zstd.NewWriter(out, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithZeroFrames(true))
		out, finish = w, w.Close
	}
	buffered := bufio.NewWriterSize(out, bufferBytes)
	// A message may have one header twice.
	encoder := jsontext.NewEncoder(buffered, jsontext.AllowDuplicateNames(true))
	err = store.Export(ctx, selector, func(r *archive.Record) error {
		letters++
		return json.MarshalEncode(encoder, r)
	})
	if err != nil {
		return letters, err
	}
	return letters, errors.Join(buffered.Flush(), finish())
}
