package wire_test

import (
	"fmt"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"coroner/triage/wire"
	"coroner/triage/wire/wiretest"
)

func TestTablesReadAsTheLibraryReadsThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		encoded := wiretest.Encode(wiretest.Tables().Draw(t, "table"))
		want, err := wiretest.Decode(encoded)
		require.NoError(t, err)
		require.Equal(t, want, wiretest.ToLibrary(encoded))
	})
}

func FuzzTable(f *testing.F) {
	for seed := range 20 {
		f.Add(string(wiretest.Encode(wiretest.Tables().Example(seed))))
	}
	f.Fuzz(func(t *testing.T, encoded string) {
		got := wiretest.ToLibrary(wire.Table(encoded))
		want, err := wiretest.Decode(wire.Table(encoded))
		// The library also takes some malformed tables, which it would not write back as they came.
		if err == nil && sortedBytes(string(wiretest.Encode(want))) == sortedBytes(encoded) {
			require.Equal(t, fmt.Sprintf("%#v", want), fmt.Sprintf("%#v", got)) // so that NaN equals NaN
		}
		require.LessOrEqual(t, len(wiretest.Encode(got)), len(encoded), "decoding invented data")
	})
}

func sortedBytes(s string) string { return string(slices.Sorted(slices.Values([]byte(s)))) }

func TestLongIsReadAsTheBrokerReadsIt(t *testing.T) {
	assert.Equal(t, amqp.Table{"n": int64(-2)}, wiretest.ToLibrary("\x01nL\xff\xff\xff\xff\xff\xff\xff\xfe"))
}

func TestTruncatedFrameIsMalformedAndKeepsWhatCameFirst(t *testing.T) {
	table := wiretest.Encode(amqp.Table{"a": "b"})
	frame := wiretest.Frame(table, "order-1", 7)
	for end := range len(frame) {
		_, err := wire.ParseHeader(frame[:end])
		require.ErrorIs(t, err, wire.ErrMalformed, end)
	}
	header, _ := wire.ParseHeader(frame[:len(frame)-1])
	assert.Equal(t, table, header.Headers)
	assert.Empty(t, header.MessageID)
}
