package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/archive"
	"coroner/internal/harness"
	"coroner/internal/rig"
	"coroner/internal/web/api"
	"coroner/internal/web/desk"
	"coroner/triage"
)

// contract checks requests and answers against the document that the API serves.
type contract struct {
	visitor
	document *openapi3.T
	met      map[string]bool
}

// closed makes a schema refuse the fields that it does not name.
func closed(ref *openapi3.SchemaRef) {
	if ref == nil {
		return
	}
	if len(ref.Value.Properties) > 0 {
		ref.Value.AdditionalProperties.Has = new(false)
	}
	for _, part := range slices.Concat(slices.Collect(maps.Values(ref.Value.Properties)), ref.Value.OneOf, openapi3.SchemaRefs{ref.Value.Items}) {
		closed(part)
	}
}

func (c *contract) expect(status int, format string, args ...any) string {
	t := c.s.t
	t.Helper()
	asked := append(strings.SplitN(fmt.Sprintf(format, args...), " ", 3), "")
	answer := c.ask("%s %s%s %s", asked[0], api.Prefix, asked[1], asked[2])
	require.Equal(t, status, answer.Status, "%s: %s", asked, answer.Body)

	request := answer.Request.Clone(t.Context())
	if asked[2] != "" {
		request.Body = io.NopCloser(strings.NewReader(asked[2]))
	} else {
		request.Header.Del("Content-Type")
	}
	id, path := regexp.MustCompile(`\b\d+\b`), strings.TrimPrefix(request.URL.Path, api.Prefix)
	route := &routers.Route{Spec: c.document, Method: request.Method, Path: strings.Replace(id.ReplaceAllString(path, "{id}"), "/chat/", "/{name}/", 1)}
	route.PathItem = c.document.Paths.Value(route.Path)
	route.Operation = route.PathItem.GetOperation(request.Method)
	input := &openapi3filter.RequestValidationInput{
		Request: request, Route: route, PathParams: map[string]string{"id": id.FindString(path), "name": "chat"},
		Options: &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, SkipSettingDefaults: true},
	}
	if status < 300 {
		c.met[route.Method+" "+route.Path] = true
		require.NotNil(t, route.Operation.Responses.Status(status), asked)
		if body := route.Operation.RequestBody; body != nil {
			closed(body.Value.Content.Get("application/json").Schema)
		}
		require.NoError(t, openapi3filter.ValidateRequest(t.Context(), input), asked)
		for _, content := range route.Operation.Responses.Status(status).Value.Content {
			closed(content.Schema)
		}
	}
	assert.NoError(t, openapi3filter.ValidateResponse(t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: input, Status: status, Header: answer.Header, Body: io.NopCloser(strings.NewReader(answer.Body)),
	}), asked)
	return answer.Body
}

func TestTheAPIIsAsItsDocumentSays(t *testing.T) {
	chat := harness.NewReceiver("json")
	defer chat.Close()
	s, _ := newWebSite(t, "webhooks:\n  chat: {format: json, url: '"+chat.URL+"'}\nnotify: chat\n")
	group, letter := s.failedIn("orders", 15, "x")
	s.rejected("invoices", harness.Classic, 2, harness.Orders("m", 100))
	s.awaitStored(17)
	c := &contract{visitor: s.visit(adminToken), met: map[string]bool{}}
	var err error
	c.document, err = openapi3.NewLoader().LoadFromData([]byte(c.get("/api/v1/openapi.json")))
	s.must(err)
	s.must(c.document.Validate(t.Context()))
	assert.ElementsMatch(t, triage.SelectorKeys, slices.Collect(maps.Keys(c.document.Components.Parameters["Selector"].Value.Schema.Value.Properties)))

	c.expect(204, `POST /groups/%d/note {"note": "known"}`, group)
	silence := parsed[desk.Silence](s, c.expect(201, `POST /silences {"selector": {"group": [%d]}, "for": "2h", "note": "x"}`, group))
	assert.Equal(t, 2*time.Hour, silence.ExpiresAt.Sub(silence.CreatedAt))
	assert.True(t, parsed[desk.Case](s, c.expect(200, "GET /groups/%d", group)).SilencedUntil.Equal(silence.ExpiresAt))

	assert.JSONEq(t, `{"headers": {"card": "x"}, "body": "{\"card\":\"x\"}"}`, c.expect(200, "GET /letters/%d/draft", letter))
	const edit = `POST /letters/%d/edit {"body": "{\"card\":\"y\"}", "headers": {"fixed": 1}, "dry_run": %t}`
	assert.Contains(t, parsed[desk.Revision](s, c.expect(200, edit, letter, true)).Difference, `+  "card": "y"`)
	assert.Contains(t, c.expect(400, `POST /letters/%d/edit {"body": "{"}`, letter), "must be JSON")
	c.expect(201, edit, letter, false)

	plan := parsed[desk.Proposal](s, c.expect(200, `POST /plans {"selector": {"origin": "orders"}, "rate": 0, "settle": "10ms", "limit": 12, "max_depth": 100}`))
	replay := parsed[desk.Run](s, c.expect(201, `POST /replays {"plan": %q, "note": "fixed"}`, plan.Key))
	assert.EqualValues(t, 12, replay.Letters)
	c.expect(200, `POST /replays/%d/pause {"note": "wait"}`, replay.ID)
	assert.Len(t, parsed[desk.Listing[archive.Replay]](s, c.expect(200, "GET /replays?unfinished=true")).Items, 2)
	c.expect(200, "POST /replays/%d/resume", replay.ID)
	edited := s.consume("orders", accept).await(13)
	assert.True(t, slices.ContainsFunc(edited, func(d amqp.Delivery) bool { return string(d.Body) == `{"card":"y"}` && d.Headers["fixed"] == int64(1) }))
	s.awaitReplay(triage.Finished)
	assert.Contains(t, c.expect(200, "GET /replays/%d", replay.ID), `[{"letters":10,"sent":10,"state":"passed"},{"letters":2,"sent":2,"state":"passed"}]`)
	c.expect(409, "POST /replays/%d/cancel", replay.ID)
	c.expect(200, "POST /replays/%d/cancel", parsed[desk.Run](s, c.expect(201, "POST /replays?origin=invoices")).ID)

	assert.JSONEq(t, `{"letters": 2}`, c.expect(200, "POST /archive?origin=invoices"))
	assert.JSONEq(t, `{"letters": 2}`, c.expect(200, `POST /reopen {"selector": {"state": "archived"}}`))
	c.expect(204, `POST /dlqs/pause {"dlq": %q}`, dlq)
	assert.Contains(t, c.expect(200, "GET /dlqs"), `"status":"paused"`)
	c.expect(204, `POST /dlqs/resume {"dlq": %q, "source": "default"}`, dlq)
	c.expect(200, "POST /webhooks/chat/retry")
	for _, path := range []string{"/openapi.json", "/token", "/deaths?range=7d", "/groups?limit=1", "/letters?limit=2&reason=rejected", "/letters/17",
		fmt.Sprint("/letters/", letter), "/letters/1/body", "/replays?limit=1", "/silences", "/webhooks", "/doctor", "/audit?limit=5"} {
		c.expect(200, "GET %s", path)
	}
	c.expect(204, "POST /silences/%d/lift", silence.ID)
	c.visitor = s.visit(viewerToken)
	c.expect(200, "GET /letters/%d", letter)

	var documented []string
	for path, item := range c.document.Paths.Map() {
		for method := range item.Operations() {
			documented = append(documented, method+" "+path)
		}
	}
	assert.ElementsMatch(t, api.Routes(), documented)
	assert.ElementsMatch(t, api.Routes(), slices.Collect(maps.Keys(c.met)))
	assert.Equal(t, []string{
		"groups note", "silence", "edit", "replay", "replays pause", "replays resume", "replay", "replays cancel", "archive", "reopen",
		"pause", "resume", "webhooks retry", "silence lift",
	}, column[string](s, `SELECT action FROM coroner.audit_log WHERE who = 'admin' ORDER BY id`))
}

func TestBadRequestsSayWhyAndChangeNothing(t *testing.T) {
	s, _ := newWebSite(t, "")
	s.failedIn("orders", 2, "x")
	v := s.visit(adminToken)
	for _, c := range []struct {
		status        int
		request, want string
	}{
		{400, "GET /letters?orign=orders", `\"orign\" is not known here`},
		{400, "GET /letters?origin=a;b", "malformed"},
		{400, "GET /letters?origin=%00", "NUL"},
		{400, "GET /letters?header=%ff=x", "NUL or invalid"},
		{400, "GET /letters?reason=sad", "is not a reason"},
		{400, "GET /letters?since=soon", "is not a time"},
		{400, "GET /letters?limit=1001", "from 1 to 1000"},
		{400, "GET /letters?cursor=AAAA", "cursor"},
		{400, "GET /deaths?range=1y", "is not a range"},
		{400, "GET /audit?who=me", "is not known here"},
		{404, "GET /letters/99999999999999999999", "is not an id"},
		{404, "GET /letters/99", "there is no letter 99"},
		{404, "GET /nothing", "no such path"},
		{405, "DELETE /letters/1", "use GET"},
		{400, "POST /archive", "say which letters"},
		{400, `POST /archive {"selector": {}}`, "say which letters"},
		{400, `POST /archive {"selector": {"origin": "orders", "id": []}}`, "at least one"},
		{400, `POST /archive {"selector": {"origin": "orders", "id": null}}`, "at least one"},
		{400, `POST /archive {"all": true, "dry_run": true}`, `unknown field \"dry_run\"`},
		{400, `POST /archive {"all": true, "limit": 1}`, "only a replay takes"},
		{400, `POST /archive {"all": true} {}`, "goes on after"},
		{400, `POST /archive?id=1 {"selector": {"id": 2}}`, "give one"},
		{400, `POST /archive [1]`, "not a JSON object"},
		{400, `POST /archive all=true`, "not the JSON"},
		{409, `POST /archive {"plan": "\u0000"}`, "no such plan"},
		{400, `POST /replays {"all": true, "rate": "fast"}`, "rate cannot be that string"},
		{400, `POST /replays {"all": true, "rate": -1}`, "is not a rate"},
		{400, `POST /replays {"all": true, "settle": "5"}`, "has no unit"},
		{400, `POST /replays {"all": true, "note": "` + strings.Repeat("n", 2001) + `"}`, "shorten it"},
		{413, `POST /replays {"note": "` + strings.Repeat("n", desk.MaxRequest) + `"}`, "over 1 MiB"},
		{409, `POST /replays {"selector": {"origin": "none"}}`, "nothing to send"},
		{400, `POST /plans {"all": true, "action": "purge"}`, "is not an action"},
		{400, `POST /silences {"selector": {"state": "open"}}`, "whole groups"},
		{400, `POST /silences {"all": true, "for": "0s"}`, "no time at all"},
		{400, `POST /letters/1/edit {}`, "nothing was changed"},
		{400, `POST /letters/1/edit {"dry_run": true, "headers": {"x-original-exchange": "", "x-original-routingKey": "b", "x-exception-message": "c"}}`, "not be sent as shown"},
		{400, `POST /letters/1/edit {"headers": {"big": "` + strings.Repeat("a", 300_000) + `"}}`, "the broker's frame_max is 131072"},
		{400, `POST /replays {"all": true, "limit": 0}`, "from 1"},
		{400, `POST /plans {"all": true, "max_depth": 0}`, "from 1"},
		{400, `POST /archive {"selector": {"origin": "none", "origin": "orders"}}`, "given twice"},
		{400, `POST /archive {"all": false, "ALL": true}`, "given twice"},
		{400, `POST /silences/1/lift {"note": "x"}`, "unknown field"},
		{400, `POST /webhooks/chat/retry {"note": "x"}`, "unknown field"},
		{400, `POST /groups/1/note {}`, "give a note"},
		{404, `POST /dlqs/pause {"dlq": "none"}`, "known are"},
	} {
		answer := v.ask("%s", strings.Replace(c.request, " ", " "+api.Prefix, 1))
		assert.Equal(t, c.status, answer.Status, "%.80s", c.request)
		assert.Contains(t, answer.Body, c.want)
		assert.Equal(t, "application/problem+json", answer.Header.Get("Content-Type"))
	}
	assert.Contains(t, v.expect(400, "GET /?reason=sad&origin=orders"), `href="./?origin=orders"`, "the bad term can be taken off")
	v.expect(400, "POST /archive selector=&note=")
	assert.Zero(t, value[int](s, `SELECT count(*) FROM coroner.audit_log`))
	assert.JSONEq(t, `{"letters": 2}`, v.expect(200, "POST /api/v1/archive \ufeff{\"all\": true}\r\n"))
}

func TestPagesOutliveArrivalsAndDeletions(t *testing.T) {
	s, _ := newWebSite(t, "")
	for i := range 5 {
		s.failedIn(fmt.Sprint("orders", i), 9, "x")
	}
	v := s.visit(adminToken)
	walk := func(path string, between func(last int)) (ids []int) {
		for cursor := ""; ; between(ids[len(ids)-1]) {
			page := parsed[desk.Listing[struct{ ID int }]](s, v.get("/api/v1/%s&cursor=%s", path, cursor))
			for _, item := range page.Items {
				ids = append(ids, item.ID)
			}
			if cursor = page.Next; cursor == "" {
				return ids
			}
		}
	}
	assert.Equal(t, []int{5, 4, 3, 2, 1}, walk("groups?limit=2", func(int) { s.failedIn("orders0", 1, "x") }))
	v.expect(200, "POST /api/v1/archive?id=1,2,10")
	assert.JSONEq(t, v.get("/api/v1/groups?state=open&routing_key=*&group=1,2"), v.get("/api/v1/groups?state=open&group=1,2"), "totals and letters agree")
	for _, selector := range []string{"origin=orders1", "origin=orders1&dlq=orders.*", "origin=orders1&routing_key=*", "origin=orders1&range=30d"} {
		assert.EqualValues(t, 9, parsed[desk.Series](s, v.get("/api/v1/deaths?%s", selector)).Total, selector)
	}
	want := column[int](s, `SELECT id FROM coroner.dead_letters ORDER BY received_at DESC, id DESC`)
	assert.Equal(t, want, walk("letters?limit=7", func(last int) {
		s.failedIn("orders0", 1, "x")
		s.exec(fmt.Sprint(`DELETE FROM coroner.letter WHERE id = `, last))
	}))
}

func TestOnlyThePlannedLettersGoAndOnlyOnce(t *testing.T) {
	s, _ := newWebSite(t, "")
	s.failedIn("orders", 5, "x")
	s.failedIn("invoices", 5, "x")
	first := s.visit(adminToken)
	key := func(page string) string {
		return regexp.MustCompile(`name="plan" value="(\w+)"`).FindStringSubmatch(page)[1]
	}
	replay := key(first.expect(200, "POST /plans action=replay&selector=%s", url.QueryEscape("origin=orders")))
	closing := key(first.expect(200, "POST /plans action=archive&selector=%s", url.QueryEscape("origin=invoices")))

	// An id is no sign of when a letter was committed, so one that is older than the plan appears too.
	s.failedIn("orders", 3, "x")
	s.failedIn("invoices", 3, "x")
	s.exec(`UPDATE coroner.letter SET received_at = now() - interval '1 hour' WHERE id > 10`)
	first.expect(200, "POST /api/v1/archive?id=1")
	s.must(s.NextReplica())
	s.serveWeb()
	second := s.visit(adminToken)
	second.expect(409, "POST /reopen plan=%s", closing)
	second.expect(303, "POST /archive plan=%s", closing)
	assert.Equal(t, []int{1, 6, 7, 8, 9, 10}, column[int](s, `SELECT id FROM coroner.dead_letters WHERE state = 'archived' ORDER BY id`))
	for _, v := range []visitor{second, first} {
		assert.Equal(t, "/replays/1", v.ask("POST /replays plan=%s", replay).Header.Get("Location"))
	}
	assert.Equal(t, []int{2, 3, 4, 5}, column[int](s, `SELECT letter_id FROM coroner.republishes ORDER BY 1`))

	var twins sync.WaitGroup
	var answers [8]harness.Answer
	first.Header.Set("Idempotency-Key", `"deploy-41"`)
	second.Header.Set("Idempotency-Key", "deploy-41")
	for i := range answers {
		twins.Go(func() {
			answers[i], _ = []visitor{first, second}[i%2].Do(t.Context(), "POST", "/api/v1/replays", `{"selector": {"origin": "invoices"}, "limit": 1}`)
		})
	}
	twins.Wait()
	statuses := map[int]int{}
	for _, answer := range answers {
		statuses[answer.Status]++
		assert.Equal(t, answers[0].Header.Get("Location"), answer.Header.Get("Location"))
	}
	assert.Equal(t, map[int]int{201: 1, 200: 7}, statuses)
	first.expect(422, `POST /api/v1/replays {"selector": {"origin": "invoices"}}`)
	assert.Equal(t, 2, value[int](s, `SELECT count(*) FROM coroner.replays`))
}

func TestABodyIsACappedPreviewAndOtherwiseADownload(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.Settings.Extra = []string{"CORONER_ADMIN_TOKEN=" + adminToken}
	noise := make([]byte, 11<<20)
	_, _ = rand.Read(noise)
	bodies := [][]byte{base64.StdEncoding.AppendEncode([]byte("<html>"), noise), {0, 1, 0xff}, []byte("a\r\nb\r\n"), []byte("a\r\nb\n")}
	s.rejected("orders", harness.Classic, len(bodies), func(i int) amqp.Publishing { return amqp.Publishing{ContentType: "text/html", Body: bodies[i]} })
	s.serveWeb()
	s.awaitStored(len(bodies))
	v := s.visit(adminToken)

	page := v.get("/letters/1")
	assert.Less(t, len(page), 100<<10)
	assert.Contains(t, page, "15 MiB, text; only the start is shown")
	assert.Contains(t, v.get("/letters/2"), "00 01 ff")
	for _, path := range []string{"/letters/1/body", "/api/v1/letters/1/body"} {
		download := v.ask("GET %s", path)
		assert.True(t, bytes.Equal(bodies[0], []byte(download.Body)))
		assert.Equal(t, []string{"application/octet-stream", `attachment; filename="letter-1.bin"`, "nosniff"},
			[]string{download.Header.Get("Content-Type"), download.Header.Get("Content-Disposition"), download.Header.Get("X-Content-Type-Options")})
	}
	// Clients that do not read keep their bodies counted, and hold up only other large downloads.
	for _, status := range []int{200, 200, 200, 200, 429} {
		request, err := http.NewRequestWithContext(t.Context(), "GET", v.URL+"/letters/1/body", nil)
		s.must(err)
		request.Header = v.Header
		stalled, err := new(http.Transport).RoundTrip(request) // a used connection may have a buffer that takes it all
		s.must(err)
		defer stalled.Body.Close()
		assert.Equal(t, status, stalled.StatusCode)
	}
	v.get("/letters/2/body")
	assert.Contains(t, v.expect(413, "GET /letters/1/edit"), "coroner edit 1")

	// A browser ends every line with CRLF. A body that it would spoil is not offered to it.
	orders := s.consume("orders", accept)
	for i, id := range []int{2, 3, 4} {
		assert.Equal(t, id == 3, strings.Contains(v.get("/letters/%d/edit", id), `name="body"`))
		for range 2 {
			v.expect(303, "POST /letters/%d/edit %s", id, url.Values{"step": {"send"}, "key": {fmt.Sprint(id)}, "headers": {`{"a": 1}`}, "body": {"a\r\nb\r\n"}}.Encode())
		}
		assert.Equal(t, bodies[id-1], orders.await(i + 1)[i].Body)
	}
	assert.Equal(t, 3, value[int](s, `SELECT count(*) FROM coroner.replays`))

	s.run(0, "erase", "--id", "1", "--yes")
	assert.Contains(t, v.get("/letters/1"), "were erased")
	v.expect(409, "GET /letters/1/body")
	assert.Contains(t, v.expect(409, "GET /letters/1/edit"), "erased")
}

func TestSlowRequestsTimeOutAndHoldUpNeitherPagesNorDraining(t *testing.T) {
	s, _ := newWebSite(t, "")
	s.failedIn("orders", 1, "x")
	v := s.visit(adminToken)
	v.expect(200, "POST /api/v1/archive?id=1")
	for _, name := range []string{"dead_letters", "audit"} {
		s.exec(fmt.Sprintf(`ALTER TABLE coroner.%s RENAME TO quick_%[1]s; CREATE VIEW coroner.%[1]s AS SELECT * FROM coroner.quick_%[1]s WHERE pg_sleep(60) IS NOT NULL`, name))
	}
	const waiting = `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'coroner console' AND wait_event = 'PgSleep'`
	var slow sync.WaitGroup
	send := func(path string, n int) {
		for range n {
			slow.Go(func() {
				answer, err := v.Do(t.Context(), "GET", path, "")
				assert.Equal(t, http.StatusGatewayTimeout, answer.Status, err)
				assert.Regexp(t, "took too long.*narrow it", answer.Body)
			})
		}
	}
	send("/api/v1/letters?contains=x", 3)
	s.awaitCount(2, waiting)
	v.get("/")
	v.get("/api/v1/groups?origin=%s", strings.Repeat("*", 1000))

	send("/audit", desk.Connections-2)
	s.awaitCount(desk.Connections, waiting)
	s.kill(dlq, 100, harness.Orders("m", 100))
	s.awaitStored(101)
	slow.Wait()
}

func TestTheConsoleNeedsNoSessionStateInTheDatabase(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	pooler, err := rig.StartPgBouncer(t.Context(), s.Settings.DatabaseURL, rig.PgBouncerOptions{
		NoPreparedStatements: true, Settings: []string{"default_pool_size = 3", "server_round_robin = 1", "server_reset_query_always = 1"},
	})
	s.must(err)
	t.Cleanup(func() { assert.NoError(t, pooler.Close()) })
	s.Settings.DatabaseURL, s.Settings.Extra = pooler.URL, []string{"CORONER_ADMIN_TOKEN=" + adminToken}
	s.configure(teams)
	s.serveWeb()
	s.failedIn("invoices", 3, "x")
	v := s.visit(billingToken)
	v.expect(303, "POST /silences key=origin&value=invoices&for=4h")
	v.expect(303, "POST /groups/1/note note=known")
	v.expect(201, `POST /api/v1/replays {"plan": %q}`, parsed[desk.Proposal](s, v.expect(200, "POST /api/v1/plans?id=1")).Key)
	for path, want := range map[string]string{
		"/?state=open": "open of 3", "/groups/1": "Silenced", "/letters?contains=card": "invoices-2", "/letters/2": "Pay.java", "/letters/2/edit": "card",
		"/replays/1": "To invoices", "/silences": "(within billing)", "/audit": "known",
	} {
		assert.Contains(t, v.get("%s", path), want)
	}
	v.expect(303, "POST /silences/1/lift")
	v.expect(303, "POST /replays/1/cancel")
	assert.Equal(t, []string{"silence", "groups note", "replay", "silence lift", "replays cancel"}, column[string](s, `SELECT action FROM coroner.audit_log ORDER BY id`))
}
