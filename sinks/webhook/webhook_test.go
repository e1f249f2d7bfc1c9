package webhook

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"coroner/internal/harness"
	"coroner/triage"
	"coroner/triage/alert"
)

func connect(t require.TestingT, format *Format) (*harness.Receiver, *Client) {
	r := harness.NewReceiver(format.Name)
	address, err := url.Parse(r.URL)
	require.NoError(t, err)
	hook := &Hook{Format: format, Policy: alert.DefaultPolicy, Timeout: 10 * time.Second, Secrets: &Secrets{URL: address, RoutingKey: r.Secret}}
	if format == JSON {
		old, _ := standardwebhooks.NewWebhookRaw([]byte("one that is being replaced"))
		signer, err := standardwebhooks.NewWebhook(r.Secret)
		require.NoError(t, err)
		hook.Signers = []*standardwebhooks.Webhook{old, signer}
	}
	return r, NewClient(hook)
}

var hostile = rapid.Custom(func(t *rapid.T) string {
	parts := rapid.SliceOfN(rapid.SampledFrom([]string{
		"<!channel>", "@everyone", "<users/all>", "<@U123>", "[bank](https://example.com)", "<https://example.com|bank>", "```", "`", "&", "@", "]", "(",
		":", "//", "\x1b[2J", "\u202e", "\n# big", "\xff", "\x00", "😀", `"`, "orders",
	}), 1, 6).Draw(t, "parts")
	return strings.Repeat(strings.Join(parts, ""), rapid.SampledFrom([]int{1, 1, 40, 5000}).Draw(t, "times"))
})

var somePost = rapid.Custom(func(t *rapid.T) *alert.Post {
	post := alert.SamplePost(time.Now(), false, &alert.DefaultPolicy)
	sample := *post.Alerts[0]
	a := &alert.Alert{Events: alert.Events[4:10], Source: hostile.Draw(t, "source"), Advice: triage.Advice(triage.DeliveryLimit, false), Command: sample.Command}
	if text := hostile.Draw(t, "text"); rapid.Bool().Draw(t, "group") {
		a.Deaths = sample.Deaths
		a.Origin, a.MessageType, a.Owner, a.Error, a.Looping, a.GaveUp = hostile.Draw(t, "origin"), text, text, text, 1, 1
		large := new(int64(1e12))
		a.OriginFacts = &triage.QueueFacts{TTLMillis: large, MaxLength: large, MaxLengthBytes: large, DeliveryLimit: large, Ready: *large}
	} else {
		a.Events, a.DLQ, a.Problem = []alert.Event{alert.DLQ}, text, text
	}
	post.Alerts, post.URL = nil, rapid.SampledFrom([]string{"", "https://coroner.example/" + strings.Repeat("a", 176) + "/groups/123456789"}).Draw(t, "url")
	for i := range rapid.SampledFrom([]int{1, 1, 2, 40}).Draw(t, "alerts") {
		another := *a
		another.Source = fmt.Sprint(i) + a.Source
		post.Alerts = append(post.Alerts, &another)
	}
	return post
})

func TestEveryFormatKeepsItsContract(t *testing.T) {
	for _, format := range Formats {
		t.Run(format.Name, func(t *testing.T) {
			t.Parallel()
			rapid.Check(t, func(rt *rapid.T) {
				r, client := connect(rt, format)
				defer client.Close()
				failure := client.Alert(t.Context(), somePost.Draw(rt, "post"))
				require.Empty(rt, r.Close())
				require.Nil(rt, failure)
				require.Contains(rt, r.Posts()[0].Text, "Run: coroner ", "the end must not be cut off")
			})

			r, client := connect(t, format)
			client.hook.ConsoleURL = "https://coroner.example"
			require.Nil(t, SendSample(t.Context(), client.hook))
			require.Empty(t, r.Close())
			for _, want := range []string{
				"Test alert: 42 rejected in sample.orders", "Live failure: 14 a minute, since", "Check first: The consumer refused",
				"PaymentDeclined: card of {email} was declined for order {n}", "Link: https://coroner.example",
			} {
				assert.Contains(t, r.Posts()[0].Text, want)
			}
		})
	}
}

func TestWhichFailuresAreRetriedAndNoneShowsASecret(t *testing.T) {
	status := func(code int, header ...string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if len(header) > 0 {
				w.Header().Set(header[0], header[1])
			}
			http.Error(w, "no "+r.URL.String(), code)
		}
	}
	for name, c := range map[string]struct {
		answer     http.HandlerFunc
		tries      int
		isRefusal  bool
		retryAfter time.Duration
		want       string
	}{
		"500":          {status(500), 3, false, 0, "500 Internal Server Error"},
		"408":          {status(408), 3, false, 0, "408"},
		"429, shortly": {status(429, "Retry-After", "1.5"), 3, false, 1500 * time.Millisecond, "429"},
		"429, later":   {status(429, "Retry-After", "9999999999"), 1, false, time.Hour, "429"},
		"redirect":     {status(302, "Location", "/elsewhere"), 1, false, 0, "redirects are not followed"},
		"410":          {func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "channel_is_archived", http.StatusGone) }, 1, true, 0, "410 Gone (channel_is_archived)"},
		"hang":         {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, 1, false, 0, "no answer within"},
		"hang up":      {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, 3, false, 0, "the connection failed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, client := connect(t, JSON)
			defer r.Close()
			r.Answer(c.answer)
			client.http.HTTPClient.Timeout = 2 * time.Second
			failure := client.send(t.Context(), "id", []byte("{}"))
			require.NotNil(t, failure)
			assert.Equal(t, []any{c.tries, c.isRefusal, c.retryAfter}, []any{len(r.Tries()), failure.IsRefusal(), failure.RetryAfter})
			assert.Contains(t, failure.Error(), c.want)
			assert.NotRegexp(t, r.Token+`|127\.0`, fmt.Sprintf("%+v %+v", failure, client.hook))
		})
	}
}

func TestRetryKeepsItsIDAndIsSignedAgain(t *testing.T) {
	t.Parallel()
	r, client := connect(t, JSON)
	first := make(chan http.Header, 1)
	r.Answer(func(w http.ResponseWriter, request *http.Request) {
		first <- request.Header
		r.Answer(nil)
		w.WriteHeader(http.StatusBadGateway)
	})
	require.Nil(t, client.Alert(t.Context(), alert.SamplePost(time.Now(), false, &alert.DefaultPolicy)))
	require.Empty(t, r.Close())
	before, after := <-first, r.Posts()[0].Header
	assert.Equal(t, before.Get("webhook-id"), after.Get("webhook-id"))
	assert.NotEqual(t, before.Get("webhook-timestamp"), after.Get("webhook-timestamp"))
}

func TestUntrustedCertificateIsNamed(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	address, err := url.Parse(server.URL)
	require.NoError(t, err)
	assert.ErrorContains(t, SendSample(t.Context(), &Hook{Format: JSON, Secrets: &Secrets{URL: address}}), "certificate is not trusted")
}
