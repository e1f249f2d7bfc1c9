package triage_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/triage"
	"coroner/triage/wire/wiretest"
)

type trueDeath struct {
	Reason      triage.Reason
	Queue       string
	Exchange    *string
	RoutingKeys []string `json:"routing_keys"`
}

type delivery struct {
	Case, Broker, DLQ, Exchange string
	RoutingKey                  string `json:"routing_key"`
	Headers                     map[string]typedValue
	Truth                       struct {
		trueDeath
		Deaths  int64
		History []trueDeath
	}
}

// typedValue is a header value in the form that testdata/README.md describes.
type typedValue struct{ value any }

func decodeAs[T any](raw json.RawMessage) (any, error) {
	var value T
	err := json.Unmarshal(raw, &value)
	return value, err
}

func (v *typedValue) UnmarshalJSON(text []byte) error {
	var tagged struct {
		Type, Encoding string
		Value          json.RawMessage
	}
	err := json.Unmarshal(text, &tagged)
	if err != nil {
		return err
	}
	decode := map[string]func(json.RawMessage) (any, error){
		"nil": decodeAs[any], "bool": decodeAs[bool], "string": decodeAs[string], "[]uint8": decodeAs[[]byte],
		"int8": decodeAs[int8], "uint8": decodeAs[uint8], "int16": decodeAs[int16], "uint16": decodeAs[uint16],
		"int32": decodeAs[int32], "uint32": decodeAs[uint32], "int64": decodeAs[int64],
		"float32": decodeAs[float32], "float64": decodeAs[float64], "time.Time": decodeAs[time.Time],
		"amqp091.Decimal": decodeAs[amqp.Decimal], "amqp091.Table": decodeAs[map[string]typedValue],
		"[]interface {}": decodeAs[[]typedValue],
	}[tagged.Type]
	if tagged.Encoding == "base64" {
		decode = decodeAs[[]byte]
	}
	v.value, err = decode(tagged.Value)
	switch decoded := v.value.(type) {
	case []byte:
		if tagged.Type == "string" {
			v.value = string(decoded)
		}
	case map[string]typedValue:
		v.value = untag(decoded)
	case []typedValue:
		elements := make([]any, len(decoded))
		for i, element := range decoded {
			elements[i] = element.value
		}
		v.value = elements
	}
	return err
}

func untag(fields map[string]typedValue) amqp.Table {
	table := amqp.Table{}
	for name, field := range fields {
		table[name] = field.value
	}
	return table
}

func TestCapturedDeliveriesClassifyAsTheyDied(t *testing.T) {
	corpus, err := os.ReadFile("testdata/deaths.jsonl")
	require.NoError(t, err)
	lines := strings.Split(strings.TrimSpace(string(corpus)), "\n")
	require.Len(t, lines, 243)
	for _, line := range lines {
		var d delivery
		require.NoError(t, json.Unmarshal([]byte(line), &d))
		t.Run(d.Broker+"/"+d.Case, func(t *testing.T) {
			header := wiretest.Frame(wiretest.Encode(untag(d.Headers)), "", 0)
			letter := triage.Examine(triage.DLQ{Queue: d.DLQ}, triage.Message{Exchange: d.Exchange, RoutingKey: d.RoutingKey, Header: header})
			assert.True(t, json.Valid([]byte(letter.Headers)))
			assert.False(t, letter.Looping)
			assert.Equal(t, d.recordedDeaths(), letter.DeathCount)
			if d.Truth.Deaths == 0 {
				assert.Equal(t, triage.Verdict{Reason: triage.Unknown, RoutingKey: d.RoutingKey}, letter.Verdict)
				return
			}
			cause := d.recordedCause()
			assert.Equal(t, cause.Reason, letter.Reason)
			assert.Equal(t, cause.Queue, letter.Origin)
			assert.Equal(t, *cause.Exchange, letter.Exchange)
			assert.Equal(t, cause.RoutingKeys[0], letter.RoutingKey)
			assert.Equal(t, triage.Mark{Reason: string(d.Truth.Reason), Queue: d.Truth.Queue}, letter.Last)
			assert.Equal(t, 2027, letter.DiedAt.Year())
		})
	}
}

func (d delivery) is(prefixes ...string) bool {
	for _, prefix := range prefixes {
		if strings.HasPrefix(d.Case, prefix) {
			return true
		}
	}
	return false
}

// recordedCause is the true last death, but for the cases where the verdict is
// the first one: a rejection followed by an expiry elsewhere, which is what a
// retry delay queue looks like, and a repeat, of which the broker keeps only
// the first exchange and key.
func (d delivery) recordedCause() trueDeath {
	keepsRepublishedHistory := strings.HasPrefix(d.Broker, "3.")
	if d.is("hop-chain", "hop-broker") || keepsRepublishedHistory && d.is("hop-republish") {
		return d.Truth.History[0]
	}
	return d.Truth.trueDeath
}

// recordedDeaths is the true number, but for a history that a client published:
// RabbitMQ 3 believes it and RabbitMQ 4 discards it.
func (d delivery) recordedDeaths() int64 {
	const supplied = 7
	switch {
	case strings.HasPrefix(d.Broker, "3.") && d.is("supplied-wellformed"):
		return d.Truth.Deaths + supplied
	case strings.HasPrefix(d.Broker, "4.") && d.is("hop-republish", "cycle-same-queue"):
		return 1
	}
	return d.Truth.Deaths
}
