package e2e

import (
	"html"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"coroner/internal/web/desk"
	"coroner/triage"
)

// plan returns the key of a new one.
func (v visitor) plan(action, query string) string {
	v.s.t.Helper()
	return parsed[desk.Proposal](v.s, v.expect(200, `POST /api/v1/plans?%s {"action": %q}`, query, action)).Key
}

func TestOptionsThatWereNotPlannedStartNothing(t *testing.T) {
	s, _ := newWebSite(t, "")
	s.failedIn("orders", 5, "x")
	s.failedIn("invoices", 1, "x")
	v := s.visit(adminToken)
	formOf := func(page string) url.Values {
		form := url.Values{}
		for _, input := range regexp.MustCompile(`<input [^>]*name="(\w+)"[^>]* value="([^"]*)"`).FindAllStringSubmatch(page, -1) {
			form.Set(input[1], html.UnescapeString(input[2]))
		}
		return form
	}
	form := formOf(v.expect(200, "POST /plans action=replay&selector=origin%%3Dorders"))
	form.Set("note", "kept")
	for name, typed := range map[string]string{"rate": "1", "limit": "1", "to": "invoices", "max_depth": "7", "settle": "2s"} {
		form.Set(name, typed)
		form = formOf(v.expect(200, "POST /replays %s", form.Encode()))
	}
	v.expect(200, "POST /replays %s&canary=off", form.Encode())
	v.expect(303, "POST /replays %s", form.Encode())
	assert.Equal(t, []string{"1 1 7 00:00:02 kept"}, column[string](s, `SELECT concat_ws(' ', rate, letters, max_depth, settle, note) FROM coroner.replay`))
	assert.Equal(t, []string{"invoices"}, column[string](s, `SELECT target FROM coroner.republishes`))
}

func TestAPlanMovesLettersOnlyFromTheirPlannedStatesAndOnlyOnce(t *testing.T) {
	s, _ := newWebSite(t, "")
	s.failedIn("orders", 5, "x")
	v := s.visit(adminToken)
	s.consume("orders", accept)
	v.expect(201, `POST /api/v1/replays?id=1 {"canary": false}`)
	s.awaitState(triage.Republished, 1)
	v.expect(200, "POST /api/v1/archive?id=2,3,4,5")
	plan := v.plan("reopen", "origin=orders")

	v.expect(200, "POST /api/v1/reopen?id=2")
	v.expect(201, `POST /api/v1/replays?id=2 {"canary": false}`)
	s.awaitState(triage.Republished, 2)
	s.exec(`UPDATE coroner.letter SET erased_at = now() WHERE id = 3`)
	var clicks sync.WaitGroup
	for range 4 {
		clicks.Go(func() {
			answer, err := v.Do(t.Context(), "POST", "/reopen", "plan="+plan)
			assert.Contains(t, answer.Header.Get("Set-Cookie"), "Reopened+3+letters", err)
		})
	}
	clicks.Wait()
	v.expect(200, "POST /api/v1/archive?id=5")
	assert.JSONEq(t, `{"letters": 3}`, v.expect(200, `POST /api/v1/reopen {"plan": %q}`, plan))
	assert.Equal(t, []string{"open", "republished", "archived", "open", "archived"}, column[string](s, `SELECT state FROM coroner.letter ORDER BY id`))
	assert.Equal(t, []int{1, 3}, column[int](s, `SELECT letters FROM coroner.audit_log WHERE action = 'reopen' ORDER BY id`))

	// Sent once more, it is back in the state that it was planned in.
	plan = v.plan("reopen", "id=2")
	v.expect(200, "POST /api/v1/reopen?id=2")
	v.expect(201, `POST /api/v1/replays?id=2 {"canary": false}`)
	s.awaitState(triage.Republished, 1)
	assert.JSONEq(t, `{"letters": 0}`, v.expect(200, `POST /api/v1/reopen {"plan": %q}`, plan))
}

func TestAShiftThatStopsSaysHowFarItGot(t *testing.T) {
	s, _ := newWebSite(t, "")
	s.failedIn("orders", 2, "x")
	v := s.visit(adminToken)
	plan := v.plan("archive", "origin=orders")
	s.exec(`ALTER TABLE coroner.letter ADD CONSTRAINT broken CHECK (state <> 'archived')`)
	assert.Contains(t, v.expect(503, `POST /api/v1/archive {"plan": %q}`, plan), "stopped after 0 letters")
	s.exec(`ALTER TABLE coroner.letter DROP CONSTRAINT broken`)
	assert.JSONEq(t, `{"letters": 2}`, v.expect(200, `POST /api/v1/archive {"plan": %q}`, plan))
}

func TestASlowPlanHoldsUpNoConfirmationOrDownload(t *testing.T) {
	s, _ := newWebSite(t, "")
	s.failedIn("orders", 2, "x")
	v := s.visit(adminToken)
	plan := v.plan("archive", "id=1")
	s.exec(`ALTER TABLE coroner.dead_letters RENAME TO quick; CREATE VIEW coroner.dead_letters AS
		SELECT * FROM coroner.quick WHERE CASE WHEN current_query() LIKE '%strpos(%' THEN pg_sleep(60) IS NOT NULL ELSE true END`)
	const sleeping = ` FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'`
	var slow sync.WaitGroup
	for range 2 {
		slow.Go(func() { _, _ = v.Do(t.Context(), "POST", "/api/v1/plans?contains=x", "") })
	}
	s.awaitCount(2, `SELECT count(*)`+sleeping)
	v.expect(303, "POST /archive plan=%s", plan)
	v.expect(303, "POST /replays plan=%s", v.plan("replay", "group=1"))
	v.get("/letters/1/body")
	s.exec(`SELECT pg_cancel_backend(pid)` + sleeping)
	slow.Wait()
}

func TestNotesSilencesAndEditsAreAlikeInEveryInterface(t *testing.T) {
	s, _ := newWebSite(t, "")
	s.failedIn("invoices", 1, "x")
	v := s.visit(billingToken)
	v.expect(303, "POST /groups/1/note note=%s", url.QueryEscape("one\r\n"+strings.Repeat("é", 1996)))
	assert.Contains(t, v.get("/"), "one\néé")
	v.expect(201, `POST /api/v1/silences {"all": true}`)
	assert.Equal(t, []string{"billing"}, parsed[[]struct{ Owners []string }](s, s.run(0, "silence", "list", "--json"))[0].Owners)

	marks := url.Values{"headers": {`{"x-original-exchange": "", "x-original-routingKey": "other", "x-exception-message": "a"}`}}
	assert.Contains(t, v.expect(400, "POST /letters/1/edit %s", marks.Encode()), "not be sent as shown")
	assert.Contains(t, s.run(2, "edit", "1", "--yes", "--header", "x-original-exchange=", "--header", "x-original-routingKey=other", "--header", "x-exception-message=a"), "not be sent as shown")
	long := strings.Repeat("a", 70_000)
	assert.Contains(t, s.run(2, "edit", "1", "--yes", "--header", "a="+long, "--header", "b="+long), "frame_max")
	assert.Zero(t, value[int](s, `SELECT count(*) FROM coroner.replay`))
}
