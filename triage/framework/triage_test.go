package framework_test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/triage"
	"coroner/triage/wire"
	"coroner/triage/wire/wiretest"
)

func TestEnvelopeThatWasSentBackIsTracedAndSentAgainUnwrapped(t *testing.T) {
	outer := wire.Header{Type: "EasyNetQ.SystemMessages.Error, EasyNetQ"}
	m := triage.Message{Header: string(outer.Append(nil, 0)), Body: []byte(`{"Queue":"orders","RoutingKey":"placed","Message":"{}",
		"BasicProperties":{"UserId":"shop","Headers":{"x-coroner-send":{"Type":14,"Value":"MS1h"},"CC":{"Type":15,"Value":[]}}}}`)}
	letter := triage.Examine(triage.DLQ{Queue: "errors"}, m)
	assert.Equal(t, triage.SendID{LetterID: 1, Nonce: 10}, letter.Sent)
	assert.Equal(t, "orders", letter.Origin)

	out, err := triage.Resend("errors", m, triage.SendID{LetterID: 2, Nonce: 11}, "coroner", &triage.OwnHeaders{})
	require.NoError(t, err)
	header, err := wire.ParseHeader(string(out.Header))
	require.NoError(t, err)
	assert.Equal(t, amqp.Table{triage.SendHeader: "2-b", triage.UserIDHeader: "shop"}, wiretest.ToLibrary(header.Headers))
	assert.Equal(t, "placed {}", out.RoutingKey+" "+string(out.Body))
}

func TestReplayExchangeNamesTheOriginUnlessItWasShortened(t *testing.T) {
	for queue, want := range map[string]string{"orders": "orders", strings.Repeat("é", 100): "", strings.Repeat("e", 250): ""} {
		headers := wiretest.Encode(amqp.Table{"x-original-exchange": triage.ReplayExchange(queue), "x-original-routingKey": "placed"})
		assert.Equal(t, want, triage.Examine(triage.DLQ{Queue: "errors"}, triage.Message{Header: wiretest.Frame(headers, "", 0)}).Origin)
	}
}
