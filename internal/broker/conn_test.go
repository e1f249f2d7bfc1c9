package broker

import (
	"os"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"coroner/internal/rig/rigtest"
	"coroner/triage/wire"
	"coroner/triage/wire/wiretest"
)

func TestMain(m *testing.M) { os.Exit(rigtest.Main(m)) }

func TestAnyMessageReadsTheSameThroughTheTapAsThroughTheLibrary(t *testing.T) {
	vhost := rigtest.Vhost(t)
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	library, err := amqp.Dial(vhost.URL)
	require.NoError(t, err)
	defer library.Close()
	channel, err := library.Channel()
	require.NoError(t, err)
	for _, queue := range []string{"tap", "library"} {
		_, err := channel.QueueDeclare(queue, true, false, false, false, nil)
		require.NoError(t, err)
		require.NoError(t, channel.QueueBind(queue, "", "amq.fanout", false, nil))
	}
	deliveries, err := channel.Consume("library", "", true, false, false, false, nil)
	require.NoError(t, err)

	endpoint, err := ParseURL(vhost.URL)
	require.NoError(t, err)
	messages := make(collector, 1)
	conn, err := Dial(t.Context(), endpoint, "test", messages)
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.Consume("tap", 10_000))

	rapid.Check(t, func(t *rapid.T) {
		text := func(label string) string { return wiretest.Text().Draw(t, label) }
		sent := amqp.Publishing{
			Headers: wiretest.Tables().Draw(t, "headers"), ContentType: text("content type"), ContentEncoding: text("encoding"),
			DeliveryMode: rapid.Uint8Range(0, 2).Draw(t, "mode"), Priority: rapid.Uint8().Draw(t, "priority"),
			CorrelationId: text("correlation"), ReplyTo: text("reply to"), MessageId: text("id"), Type: text("type"), AppId: text("app"),
			Expiration: rapid.SampledFrom([]string{"", "600000"}).Draw(t, "expiration"),
			UserId:     rapid.SampledFrom([]string{"", endpoint.User()}).Draw(t, "user"),
			Timestamp:  time.Unix(rapid.Int64Min(0).Draw(t, "timestamp"), 0),
			Body:       append(make([]byte, rapid.SampledFrom([]int{0, 131_064, 300_000}).Draw(t, "padding")), text("body")...),
		}
		require.NoError(t, channel.PublishWithContext(t.Context(), "amq.fanout", text("key"), false, false, sent))
		want, open := <-deliveries
		require.True(t, open)
		m := <-messages
		h, err := wire.ParseHeader(m.Header)
		require.NoError(t, err)

		require.Equal(t, sent.Body, m.Body)
		require.Equal(t, []string{want.Exchange, want.RoutingKey}, []string{m.Exchange, m.RoutingKey})
		if want.Headers == nil {
			want.Headers = amqp.Table{}
		}
		require.Equal(t, want.Headers, wiretest.ToLibrary(h.Headers))
		require.Equal(t,
			[]string{want.ContentType, want.ContentEncoding, want.CorrelationId, want.ReplyTo, want.Expiration, want.MessageId, want.Type, want.UserId, want.AppId},
			[]string{h.ContentType, h.ContentEncoding, h.CorrelationID, h.ReplyTo, h.Expiration, h.MessageID, h.Type, h.UserID, h.AppID})
		require.Equal(t,
			[]int64{int64(want.DeliveryMode), int64(want.Priority), want.Timestamp.Unix()},
			[]int64{int64(h.DeliveryMode), int64(h.Priority), h.Timestamp})
	})
}
