package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/internal/harness"
)

const (
	adminToken   = "admin-token-0123456789"
	viewerToken  = "viewer-token-0123456789"
	billingToken = "billing-token-0123456789"
	// The owner b* shows that a token's owners are not globs.
	teams = `
owners:
  - {name: billing, match: {origin: "invoices*"}}
  - {name: shop, match: {origin: "orders*"}}
  - {name: "b*", match: {origin: none}}
tokens:
  - {name: billing-oncall, role: admin, owners: [billing], token: ` + billingToken + `}
  - {name: starred, role: admin, owners: ["b*"], token: starred-token-0123456789}
`
)

// newWebSite returns a site that is serving the console, with the file teams and then more.
func newWebSite(t *testing.T, more string, settings ...string) (*site, *harness.Process) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.Settings.Extra = append([]string{"CORONER_ADMIN_TOKEN=" + adminToken, "CORONER_VIEWER_TOKEN=" + viewerToken}, settings...)
	s.configure(teams + more)
	t.Cleanup(func() {
		for _, p := range s.Processes() {
			assert.NotContains(t, p.Output(), "token-0123456789")
		}
	})
	return s, s.serveWeb()
}

func (s *site) serveWeb() *harness.Process {
	p := s.serve()
	s.await("readiness", func() bool { return p.Readiness().Ready })
	return p
}

// visitor fails its test on any error.
type visitor struct {
	*harness.Visitor
	s *site
}

// visit returns one who has a token for the API and a login to the console, or with "" neither.
func (s *site) visit(token string) visitor {
	v := visitor{s.Visit(token), s}
	if token != "" {
		s.must(v.LogIn(s.t.Context(), token))
	}
	return v
}

// ask sends a request such as "POST /plans action=replay".
func (v visitor) ask(format string, args ...any) harness.Answer {
	v.s.t.Helper()
	parts := append(strings.SplitN(fmt.Sprintf(format, args...), " ", 3), "")
	answer, err := v.Do(v.s.t.Context(), parts[0], parts[1], parts[2])
	v.s.must(err)
	return answer
}

// expect returns the body of an answer that must have a status.
func (v visitor) expect(status int, format string, args ...any) string {
	v.s.t.Helper()
	answer := v.ask(format, args...)
	require.Equal(v.s.t, status, answer.Status, "%s %s: %.2000s", answer.Request.Method, answer.Request.URL, answer.Body)
	return answer.Body
}

func (v visitor) get(format string, args ...any) string {
	v.s.t.Helper()
	return v.expect(http.StatusOK, "GET "+format, args...)
}

func parsed[T any](s *site, text string) (value T) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(text), &value), text)
	return value
}

// failedIn stores n letters that Spring has moved from a queue, which then exists. The secret is in their body, a header, a property and the error.
func (s *site) failedIn(queue string, n int, secret string) (group, letter int) {
	s.t.Helper()
	before := s.stored()
	s.must(s.Client.DeclareOrigin(queue, harness.Classic, dlq, nil))
	s.must(s.Client.Send(s.t.Context(), dlq, n, func(i int) amqp.Publishing {
		body, _ := json.Marshal(map[string]string{"card": secret})
		return amqp.Publishing{MessageId: fmt.Sprint(queue, "-", i), ReplyTo: secret, Body: body, Headers: amqp.Table{
			"x-original-exchange": "", "x-original-routingKey": queue, "card": secret, "x-exception-message": `declined "` + secret + `"`,
			"x-exception-stacktrace": "shop.Declined: " + secret + "\n\tat shop.Pay.charge(Pay.java:7)",
		}}
	}))
	s.awaitStored(before + n)
	return value[int](s, `SELECT max(id) FROM coroner.groups WHERE origin_queue = $1`, queue),
		value[int](s, `SELECT max(id) FROM coroner.dead_letters WHERE origin_queue = $1`, queue)
}
