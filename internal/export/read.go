package export

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"coroner/archive"
)

const (
	// maxLineBytes has room for the largest message that RabbitMQ can be set to accept.
	maxLineBytes = 768 << 20
	partLetters  = 1000
	partBytes    = 4 << 20
)

// Read returns the records of an export, a few at a time, and ends with the first error. It
// reads the next part while the last is in use. The export may be compressed.
func Read(ctx context.Context, in io.Reader) iter.Seq2[[]*archive.Record, error] {
	return func(yield func([]*archive.Record, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		parts, ended := make(chan []*archive.Record), make(chan error, 1)
		go func() {
			ended <- read(in, func(part []*archive.Record) bool {
				select {
				case parts <- part:
					return true
				case <-ctx.Done():
					return false
				}
			})
		}()
		for {
			select {
			case part := <-parts:
				if !yield(part, nil) {
					return
				}
			case err := <-ended:
				if err = errors.Join(err, ctx.Err()); err != nil {
					yield(nil, err)
				}
				return
			case <-ctx.Done():
				yield(nil, ctx.Err())
				return
			}
		}
	}
}

func read(in io.Reader, use func([]*archive.Record) bool) error {
	text, err := decompress(in)
	if err != nil {
		return fmt.Errorf("line 1 cannot be read: %w", err)
	}
	defer text.Close()
	lines := bufio.NewScanner(transform.NewReader(text, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, bufferBytes), maxLineBytes)
	var part []*archive.Record
	number, size := 1, 0
	for ; lines.Scan() && lines.Err() == nil; number++ {
		line := bytes.Trim(lines.Bytes(), " \t\r\ufeff") // files that were joined have a byte order mark each
		if len(line) == 0 {
			continue
		}
		record, err := parse(line)
		if err != nil {
			return fmt.Errorf("line %d %w", number, err)
		}
		if part, size = append(part, record), size+len(line); len(part) == partLetters || size > partBytes {
			if !use(part) {
				return nil
			}
			part, size = nil, 0
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("line %d is over %d MiB, which no letter is", number, maxLineBytes>>20)
	case err != nil:
		return fmt.Errorf("line %d and those after it cannot be read: %w", number, err)
	case len(part) > 0:
		use(part)
	}
	return nil
}

func decompress(in io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(in, bufferBytes)
	switch magic, _ := buffered.Peek(4); { // reading meets any error again
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(buffered)
	case bytes.Equal(magic, []byte("\x28\xb5\x2f\xfd")):
		r, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		return r.IOReadCloser(), nil
	}
	return io.NopCloser(buffered), nil
}

// parse's errors complete a sentence about the line, and quote nothing of the message.
func parse(line []byte) (*archive.Record, error) {
	record := new(archive.Record)
	err := json.Unmarshal(line, record, jsontext.AllowDuplicateNames(true))
	if err == nil {
		return record, record.Prepare()
	}
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	semantic, isSemantic := errors.AsType[*json.SemanticError](err)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("ends in the middle of a letter; the file is cut off, or was reformatted and needs `jq -c`")
	case isSyntax:
		return nil, fmt.Errorf("is not JSON in UTF-8, from byte %d; it should hold one letter from `coroner export`", syntax.ByteOffset+1)
	case record.Format > archive.RecordFormat:
		return nil, record.Prepare()
	case isSemantic && semantic.JSONPointer != "":
		return nil, fmt.Errorf("has a bad value for %.40q", semantic.JSONPointer[1:])
	}
	return nil, errors.New("is not a JSON object; it should hold one letter from `coroner export`")
}
