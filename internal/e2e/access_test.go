package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/internal/harness"
	"coroner/internal/web/api"
	"coroner/internal/web/console"
	"coroner/internal/web/desk"
)

func everyRoute() []string {
	routes := console.Routes()
	for _, route := range api.Routes() {
		routes = append(routes, strings.Replace(route, " ", " "+api.Prefix, 1))
	}
	return routes
}

func TestEveryRouteWithEveryToken(t *testing.T) {
	const secret = "open_sesame"
	receiver := harness.NewReceiver("json")
	defer receiver.Close()
	receiver.Answer(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, secret, http.StatusBadRequest) })
	s, _ := newWebSite(t, "webhooks:\n  ledger: {format: json, url: '"+receiver.URL+"', each_letter: true}\nroutes:\n  - {name: feed, webhook: ledger}\n")
	group, letter := s.failedIn("orders", 3, secret)
	s.failedIn("invoices", 2, "other")
	s.awaitCount(5, `SELECT sum(set_aside) FROM coroner.webhooks`)
	s.exec(`UPDATE coroner.letter SET last_error = 'refused ` + secret + `' WHERE message_id LIKE 'orders%'`)

	admin := s.visit(adminToken)
	replay := parsed[desk.Run](s, admin.expect(201, `POST /api/v1/replays {"selector": {"contains": %q}, "limit": 1, "note": "orders"}`, secret)).ID
	silence := parsed[desk.Silence](s, admin.expect(201, `POST /api/v1/silences {"selector": {"origin": "orders", "error": "*%s*"}}`, secret)).ID
	admin.expect(200, `POST /api/v1/archive {"selector": {"header": "card=%s", "id": %d}}`, secret, letter-1)
	admin.expect(204, `POST /api/v1/groups/%d/note {"note": "orders"}`, group)
	plan := parsed[desk.Proposal](s, admin.expect(200, `POST /api/v1/plans?id=%d {"action": "archive"}`, letter)).Key
	const everything = `SELECT (SELECT count(*) FROM coroner.audit_log) || ' ' || (SELECT string_agg(state, '' ORDER BY id) FROM coroner.dead_letters)`
	before := value[string](s, everything)

	// Each request is about the letters of shop, and is well formed.
	ids := strings.NewReplacer("{$}", "", "{name}", "ledger", "groups/{id}", fmt.Sprint("groups/", group), "letters/{id}", fmt.Sprint("letters/", letter),
		"replays/{id}", fmt.Sprint("replays/", replay), "silences/{id}", fmt.Sprint("silences/", silence))
	form := url.Values{"selector": {fmt.Sprint("group=", group)}, "action": {"replay"}, "plan": {plan}, "dlq": {dlq}, "name": {"ledger"}, "headers": {"{}"}}.Encode()
	request := func(route string) string {
		switch last := route[strings.LastIndex(route, "/")+1:]; {
		case strings.HasPrefix(route, "GET"):
			return ids.Replace(route)
		case !strings.Contains(route, api.Prefix):
			return ids.Replace(route) + " " + form
		case strings.Contains(route, "/dlqs/"):
			return route + ` {"dlq": "` + dlq + `"}`
		case !strings.Contains(route, "{"):
			return fmt.Sprintf(`%s {"selector": {"group": %d}}`, route, group)
		case last == "lift" || last == "retry":
			return ids.Replace(route)
		case last == "edit":
			return ids.Replace(route) + ` {"body": "{}"}`
		}
		return ids.Replace(route) + ` {"note": "x"}`
	}

	nobody, viewer, billing := s.visit(""), s.visit(viewerToken), s.visit(billingToken)
	forAdmins, forAllOwners := regexp.MustCompile(`^POST|/(body|edit|draft)$`), regexp.MustCompile(`/doctor|/webhooks|/dlqs/`)
	shownToAdmin := 0
	for _, route := range everyRoute() {
		asked := request(route)
		assert.NotContains(t, nobody.expect(401, "%s", asked), "orders", route)

		want := 200
		if forAdmins.MatchString(route) {
			want = 403
		}
		assert.NotContains(t, viewer.expect(want, "%s", asked), secret, route)

		answer := billing.ask("%s", asked)
		switch {
		case forAllOwners.MatchString(route):
			assert.Equal(t, 403, answer.Status, route)
		case strings.Contains(route, "{id}") || strings.HasPrefix(route, "POST") && strings.HasSuffix(route, "/silences"):
			assert.Equal(t, 404, answer.Status, route)
		default:
			assert.Contains(t, []int{200, 409}, answer.Status, route) // 409 is a plan that is not theirs, or nothing to send
		}
		if !strings.HasSuffix(route, "openapi.json") {
			shown := strings.NewReplacer(dlq, "", `placeholder="orders.*"`, "").Replace(answer.Body)
			assert.NotRegexp(t, secret+"|orders|shop[^.]", shown, route)
		}

		if strings.HasPrefix(route, "GET") && strings.Contains(admin.expect(200, "%s", asked), secret) {
			shownToAdmin++
		}
	}
	assert.Equal(t, before, value[string](s, everything), "something was changed")
	assert.Equal(t, 19, shownToAdmin, "the secret is not in the places that were searched for it")

	for _, path := range []string{"/", "/letters", "/api/v1/groups", "/api/v1/letters", "/api/v1/deaths"} {
		for _, term := range []string{"contains=sesame", "error=*sesame*", "header=card"} {
			viewer.expect(403, "GET %s?%s", path, term)
			admin.get("%s?%s", path, term)
		}
		assert.NotContains(t, billing.get("%s?owner=*&owner=shop&contains=sesame", path), "orders-", path)
	}
	assert.Contains(t, billing.get("/api/v1/deaths"), `"total":2,`)
	assert.Contains(t, billing.get("/api/v1/dlqs"), `"open":2,`)
	assert.JSONEq(t, `{"items": []}`, s.visit("starred-token-0123456789").get("/api/v1/letters"))
	assert.Contains(t, viewer.get("/api/v1/letters/%d", letter), `{"name":"card","type":"string"}`)
}

func TestALimitedTokenActsOnlyOnItsOwn(t *testing.T) {
	chat := harness.NewReceiver("slack")
	defer chat.Close()
	s, _ := newWebSite(t, "webhooks:\n  chat: {format: slack, url: '"+chat.URL+"', group_wait: 10ms, group_interval: 10ms}\nnotify: chat\n")
	admin, billing := s.visit(adminToken), s.visit(billingToken)

	billing.expect(201, `POST /api/v1/silences {"all": true}`)
	_, letter := s.failedIn("invoices", 3, "x")
	s.failedIn("orders", 3, "x")
	s.await("the alert about orders", func() bool { return len(chat.Posts()) > 0 })
	for _, post := range chat.Posts() {
		assert.NotContains(t, post.Body, "invoices")
	}

	assert.Contains(t, billing.expect(403, `POST /api/v1/replays {"all": true, "to": "orders"}`), "only to a queue where their letters have failed")
	billing.expect(403, `POST /api/v1/letters/%d/edit {"body": "{}", "to": "orders"}`, letter)

	// Sent to orders by another, it dies there, and its next attempt is shop's.
	s.consume("orders", reject)
	admin.expect(201, `POST /api/v1/replays?id=%d {"to": "orders", "canary": false}`, letter)
	s.awaitCount(1, `SELECT count(*) FROM coroner.dead_letters WHERE attempt = 1 AND owner = 'shop'`)
	assert.Len(t, parsed[desk.File](s, admin.get("/api/v1/letters/%d", letter)).Attempts, 2)
	assert.Len(t, parsed[desk.File](s, billing.get("/api/v1/letters/%d", letter)).Attempts, 1)

	own := parsed[desk.Run](s, billing.expect(201, `POST /api/v1/replays {"all": true}`))
	assert.Equal(t, []string{"invoices"}, own.Targets)
	billing.expect(200, "POST /api/v1/replays/%d/cancel", own.ID)
	mixed := parsed[desk.Run](s, admin.expect(201, `POST /api/v1/replays {"all": true, "settle": "1h"}`))
	billing.expect(404, "POST /api/v1/replays/%d/cancel", mixed.ID)
	assert.JSONEq(t, `{"letters": 2}`, billing.expect(200, `POST /api/v1/archive {"all": true}`))

	var seen []string
	for _, action := range parsed[desk.Listing[struct{ Who, Action string }]](s, billing.get("/api/v1/audit")).Items {
		seen = append(seen, action.Who+" "+action.Action)
	}
	assert.Equal(t, []string{"billing-oncall archive", "billing-oncall replays cancel", "billing-oncall replay", "admin replay", "billing-oncall silence"}, seen)
}

func TestLoginsHoldOnEveryReplicaUntilEndedOrRevoked(t *testing.T) {
	s, first := newWebSite(t, "")
	login := s.visit("").ask("POST /login token=+%s%%0A&next=./groups/12", billingToken)
	assert.Equal(t, "/groups/12", login.Header.Get("Location"))
	assert.Regexp(t, `^coroner_session=[^;]+; Path=/; Max-Age=\d+; HttpOnly; SameSite=Lax$`, login.Header.Get("Set-Cookie"))
	assert.NotContains(t, login.Header.Get("Set-Cookie"), billingToken)
	for _, next := range []string{"//example.com", "https://example.com", `./\example.com`, ".//example.com", "./\t/example.com"} {
		assert.Equal(t, "/", s.visit("").ask("POST /login token=%s&next=%s", adminToken, url.QueryEscape(next)).Header.Get("Location"), next)
	}

	billing, admin, promoted := s.visit(billingToken), s.visit(adminToken), s.visit(viewerToken)
	_, nonce, _ := strings.Cut(promoted.Header.Get("Cookie"), ".")
	name, _, _ := strings.Cut(admin.Header.Get("Cookie"), ".")
	promoted.Header.Set("Cookie", name+"."+nonce)
	promoted.expect(401, "GET /")

	s.must(s.NextReplica())
	s.serveWeb()
	elsewhere := s.visit("")
	elsewhere.Header.Set("Cookie", admin.Header.Get("Cookie"))
	elsewhere.get("/")
	elsewhere.expect(401, "GET /api/v1/groups")
	elsewhere.expect(303, "POST /logout")
	admin.expect(401, "GET /")

	billing.get("/")
	s.reload(first, strings.Replace(teams, billingToken, "changed-token-0123456789", 1))
	billing.expect(401, "GET /")
	billing.expect(401, "GET /api/v1/groups")

	aged := s.visit(viewerToken)
	s.exec(`UPDATE coroner.session SET expires_at = now()`)
	aged.expect(401, "GET /")

	var guesses sync.WaitGroup
	var statuses [30]int
	for i := range statuses {
		guesses.Go(func() {
			answer, _ := s.Visit(fmt.Sprint("a guess ", i)).Do(t.Context(), "GET", "/api/v1/token", "")
			statuses[i] = answer.Status
		})
	}
	guesses.Wait()
	assert.Subset(t, statuses, []int{401, 429})
	assert.Subset(t, []int{401, 429}, statuses)

	// While the address is over its limit, a right token is still admitted.
	for i := range 100 {
		guesses.Go(func() { _, _ = s.Visit(fmt.Sprint("another guess ", i)).Do(t.Context(), "GET", "/api/v1/token", "") })
		s.visit(adminToken).get("/api/v1/token")
	}
	guesses.Wait()
}

func TestWithoutATokenNothingIsServed(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.configure("routes: []")
	p, v := s.serveWeb(), s.visit("")
	for _, route := range append(everyRoute(), "GET /login", "POST /login", "GET /assets/console.css") {
		v.expect(404, "%s", strings.NewReplacer("{$}", "", "{id}", "1", "{name}", "x").Replace(route))
	}
	s.reload(p, teams)
	s.visit(billingToken).get("/")
}

func TestUnderAPathBehindAProxy(t *testing.T) {
	s, _ := newWebSite(t, "", "CORONER_PUBLIC_URL=https://ops.example.com/dead/")
	group, _ := s.failedIn("orders", 1, "x")
	v := visitor{s.Visit(adminToken), s}
	v.Header.Set("Origin", "https://ops.example.com")
	assert.Contains(t, v.expect(401, "GET /dead/groups/%d?range=6h", group), fmt.Sprintf(`name="next" value="./groups/%d?range=6h"`, group))
	login := v.ask("POST /dead/login token=%s&next=./groups/%d", adminToken, group)
	assert.Equal(t, fmt.Sprint("/dead/groups/", group), login.Header.Get("Location"))
	assert.Regexp(t, `Path=/dead;.* Secure`, login.Header.Get("Set-Cookie"))

	s.must(v.LogIn(t.Context(), adminToken))
	for _, path := range []string{"/dead", "/dead/", "/", "/dead/letters/1", "/letters/1"} { // a proxy may remove the path, or not
		page := v.ask("GET %s", path)
		require.Equal(t, 200, page.Status, path)
		assert.Contains(t, page.Body, `<base href="/dead/">`)
		assert.Len(t, regexp.MustCompile(`(href|src|action)="(/|http)`).FindAllString(page.Body, -1), 1, "only the base is not relative")
		assert.Contains(t, page.Header.Get("Content-Security-Policy"), "default-src 'none'")
	}
	v.get("/dead/assets/console.css")

	for header, foreign := range map[string]string{"Origin": "https://other.example.com", "Sec-Fetch-Site": "same-site"} {
		v.Header.Del("Origin")
		v.Header.Set(header, foreign)
		v.expect(403, "POST /dead/groups/%d/note note=x", group)
		v.expect(403, "POST /dead/login token=%s", adminToken)
		v.expect(403, `POST /api/v1/archive {"all": true}`)
	}
	assert.Zero(t, value[int](s, `SELECT count(*) FROM coroner.audit_log`))
	v.Header.Del("Origin")
	v.Header.Del("Sec-Fetch-Site")
	assert.Regexp(t, `^/dead/api/v1/replays/\d+$`, v.ask(`POST /api/v1/replays {"all": true}`).Header.Get("Location"))
}
