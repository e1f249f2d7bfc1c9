package framework

import (
	"cmp"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/triage/wire"
	"coroner/triage/wire/wiretest"
)

func (e *example) message() Message {
	m := Message{Queue: cmp.Or(e.queue, "errors"), Exchange: e.exchange, RoutingKey: e.key, Header: e.properties, Body: []byte(e.body)}
	m.Header.Headers = wiretest.Encode(merge(e.kept, e.marks))
	return m
}

func TestReadAndUndo(t *testing.T) {
	for framework, list := range examples {
		for _, e := range list {
			t.Run(framework+"/"+e.name, func(t *testing.T) {
				m := e.message()
				assert.Equal(t, e.want, Read(&m))
				assert.Equal(t, e.want, Undo(&m))

				headers, err := wiretest.Decode(m.Header.Headers)
				require.NoError(t, err)
				assert.Equal(t, merge(e.kept, e.changed), headers)
				m.Header.Headers = ""
				want, got := cmp.Or(e.unwrapped, &unwrapped{e.properties, e.body}), &unwrapped{m.Header, string(m.Body)}
				assert.Equal(t, want, got)
			})
		}
	}
}

// ordinary is a message of no framework, as the broker dead-letters it.
func ordinary() Message {
	e := example{body: `{"id":7}`, properties: wire.Header{Type: "order.placed"}, kept: merge(died("rejected", "orders", 0), amqp.Table{
		"x-first-death-reason": "rejected", "x-first-death-queue": "orders", "x-first-death-exchange": "shop",
		"x-last-death-reason": "rejected", "x-last-death-queue": "orders", "x-last-death-exchange": "shop", "id": "7", "type": "order",
	})}
	return e.message()
}

func TestMessageOfNoFrameworkCostsNoAllocation(t *testing.T) {
	m := ordinary()
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		local := m // which must not escape
		Read(&local)
		Undo(&local)
	}))
}

func BenchmarkReadOfNoFramework(b *testing.B) {
	m := ordinary()
	b.ReportAllocs()
	for b.Loop() {
		Read(&m)
	}
}

// isWhole reports whether every byte of a table, at every depth, is part of a field.
func isWhole(table wire.Table) bool {
	var rebuilt []byte
	for name, value := range table.Fields() {
		if rebuilt = wire.AppendField(rebuilt, name, value); !isWholeValue(value) {
			return false
		}
	}
	return string(rebuilt) == string(table)
}

func isWholeValue(value wire.Value) bool {
	if table, ok := value.Table(); ok {
		return isWhole(table)
	}
	var rebuilt []byte
	for element := range value.Elements() {
		if rebuilt = element.Append(rebuilt); !isWholeValue(element) {
			return false
		}
	}
	return value.Kind() != wire.KindArray || wire.Array(rebuilt) == value
}

// FuzzUndo takes one header apart from the rest, so that its text can change length.
func FuzzUndo(f *testing.F) {
	for _, list := range examples {
		for _, e := range list {
			m := e.message()
			frame := m.Header.Append(nil, len(m.Body))
			for _, name := range []string{"", retryInfoHeader, "rbs2-error-details", stampHeader + errorStamp} {
				if name == "" || m.has(name) {
					f.Add(m.Queue, m.RoutingKey, frame, name, m.text(name), m.Body)
				}
			}
		}
	}
	f.Fuzz(func(t *testing.T, queue, key string, frame []byte, name, text string, body []byte) {
		header, err := wire.ParseHeader(string(frame))
		m := Message{Queue: queue, Exchange: "DLX", RoutingKey: key, Header: header, Body: body}
		if name != "" && len(name) <= wire.MaxShort {
			m.set(name, wire.String(text))
		}
		wasWhole, original := err == nil && isWhole(m.Header.Headers), string(body)
		report := Read(&m)
		require.Equal(t, report, Undo(&m))
		require.Equal(t, original, string(body))
		if report.Framework != "easynetq" {
			require.Equal(t, original, string(m.Body))
		}
		if !wasWhole {
			return
		}
		encoded := m.Header.Append(nil, len(m.Body))
		parsed, err := wire.ParseHeader(string(encoded))
		require.NoError(t, err)
		require.EqualExportedValues(t, m.Header, parsed)
		require.True(t, isWhole(parsed.Headers))
	})
}
