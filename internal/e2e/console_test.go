package e2e

import (
	_ "embed"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/internal/harness"
	"coroner/internal/harness/browser"
	"coroner/internal/rig/rigtest"
	"coroner/triage"
)

//go:embed testdata/inspect.js
var inspection string

// person uses the console in a browser, and fails the test on any error.
type person struct {
	*browser.Browser
	s *site
}

func (s *site) openBrowser() person {
	b, err := browser.Start(s.t.Context())
	s.must(err)
	s.t.Cleanup(func() { assert.NoError(s.t, b.Close()) })
	return person{b, s}
}

func perform[T any](p person, action chromedp.Action[T]) T {
	p.s.t.Helper()
	result, err := browser.Run(p.Browser, action)
	p.s.must(err)
	return result
}

func (p person) reach(status int, steps ...chromedp.Action[chromedp.Void]) {
	p.s.t.Helper()
	got, err := p.Go(steps...)
	p.s.must(err)
	require.Equal(p.s.t, status, got, p.text())
}

func (p person) open(status int, path string) {
	p.s.t.Helper()
	p.reach(status, chromedp.Navigate("http://"+p.s.Settings.HTTPAddr+path))
}

func (p person) click(target chromedp.CSS) {
	p.s.t.Helper()
	p.reach(200, chromedp.Click(target))
}

func (p person) logIn(token string) {
	p.s.t.Helper()
	p.reach(200, chromedp.SendKeys(chromedp.CSS("#token"), token+"\r"))
}

func (p person) text() string {
	return perform(p, chromedp.Evaluate[string]("document.body.innerText"))
}

// awaitText waits for the page to renew itself.
func (p person) awaitText(text string) {
	p.s.t.Helper()
	p.s.await(text, func() bool { return strings.Contains(p.text(), text) })
}

// tabTo presses Tab until the focus, which must show, is on the target.
func (p person) tabTo(target string) {
	p.s.t.Helper()
	for range 40 {
		perform(p, chromedp.KeyEvent("\t"))
		if perform(p, chromedp.Evaluate[bool](fmt.Sprintf("document.activeElement.matches(%q)", target))) {
			assert.Equal(p.s.t, "solid", perform(p, chromedp.Evaluate[string]("getComputedStyle(document.activeElement).outlineStyle")))
			return
		}
	}
	p.s.t.Fatalf("the keyboard does not reach %s", target)
}

// inspect checks the page on a desktop and a phone, light and dark. If CORONER_TEST_SCREENSHOTS names a directory, it leaves pictures there.
func (p person) inspect(name string) {
	p.s.t.Helper()
	for _, width := range []int64{360, 1280} {
		for _, theme := range []string{"dark", "light"} {
			p.s.must(p.Pose(width, theme))
			pose := fmt.Sprintf("%s-%d-%s", regexp.MustCompile(`\W+`).ReplaceAllString(name, "-"), width, theme)
			assert.Empty(p.s.t, perform(p, chromedp.Evaluate[[]string](inspection)), pose)
			if dir := os.Getenv("CORONER_TEST_SCREENSHOTS"); dir != "" {
				p.s.must(p.Photograph(filepath.Join(dir, pose+".png")))
			}
		}
	}
}

var tabs = []string{"/", "/letters", "/replays", "/silences", "/doctor", "/webhooks", "/audit"}

func TestFromAnAlertToAFinishedReplayInABrowser(t *testing.T) {
	s, _ := newWebSite(t, "")
	p := s.openBrowser()
	p.open(401, "/")
	p.inspect("login")
	p.reach(401, chromedp.SendKeys(chromedp.CSS("#token"), "a wrong one\r"))
	assert.Contains(t, p.text(), "That token is not known.")
	p.logIn(viewerToken)
	for _, path := range tabs {
		p.open(200, path)
		p.inspect("empty" + path)
	}
	p.open(200, "/")
	group, letter := s.failedIn("orders", 25, "4111")
	p.awaitText("open of 25")
	p.click(".who button")

	// To a browser, localhost is another site than 127.0.0.1.
	chat := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		fmt.Fprintf(w, `<a href="http://%s/groups/%d">Open</a><form method="post" action="http://%[1]s/groups/%[2]d/note"><button name="note" value="x">Post</button></form>`,
			s.Settings.HTTPAddr, group)
	}))
	defer chat.Close()
	inChat := func(status int, target chromedp.CSS) {
		p.reach(200, chromedp.Navigate(strings.Replace(chat.URL, "127.0.0.1", "localhost", 1)))
		p.reach(status, chromedp.Click(target))
	}
	inChat(401, "a")
	p.logIn(adminToken)
	assert.Contains(t, p.text(), "shop.Declined: declined {value}")
	inChat(403, "button")
	inChat(200, "a")

	p.click("td .row")
	for _, text := range []string{fmt.Sprint("Letter ", letter), `"card": "4111"`, "at shop.Pay.charge(Pay.java:7)", "rejected in orders"} {
		assert.Contains(t, p.text(), text)
	}
	p.click("#edit")
	perform(p, chromedp.SetValue(chromedp.CSS("#body"), "{\n  \"card\": \"4242\"\n}"))
	p.click("#review")
	p.click("#confirm")
	orders := s.consume("orders", accept)
	assert.Equal(t, "{\n  \"card\": \"4242\"\n}", string(orders.await(1)[0].Body)) //nolint:testifylint // the line ends matter
	p.awaitText("1 letter sent, and not seen again.")
	orders.Stop()

	inChat(200, "a")
	p.tabTo("#replay")
	p.reach(200, chromedp.KeyEvent("\r"))
	assert.Regexp(t, `(?s)Replay 24 letters\?.*Nothing is sent until it has a consumer.*settles for 30s`, p.text())
	perform(p, chromedp.Steps(chromedp.Click(chromedp.CSS(".options summary")), chromedp.SetValue(chromedp.CSS("#settle"), "100ms")))
	p.click("#confirm")
	assert.Regexp(t, `(?s)Nothing has been sent.*settles for 100ms`, p.text())
	perform(p, chromedp.Steps(chromedp.Click(chromedp.CSS(".options summary")), chromedp.SetValue(chromedp.CSS("[name=rate]"), "150")))
	p.click("#replan")
	assert.Contains(t, p.text(), "150")
	p.tabTo("#confirm")
	p.reach(200, chromedp.KeyEvent("\r"))
	p.click("#pause")
	assert.Contains(t, p.text(), "An operator paused it.")
	p.click("#resume")
	orders = s.consume("orders", accept)
	p.awaitText("24 letters sent, and not seen again.")
	assert.Regexp(t, `10 letters\s+passed\s+14 letters\s+passed`, p.text())
	assert.Len(t, orders.await(24), 24)
	s.awaitState(triage.Republished, 25)
}

func TestATypedTimeIsInTheReadersZone(t *testing.T) {
	s, _ := newWebSite(t, "")
	s.failedIn("orders", 2, "x")
	p := s.openBrowser()
	s.must(p.Travel("America/St_Johns"))
	p.open(401, "/letters")
	p.logIn(adminToken)
	for _, c := range [][3]string{
		{"since", "2020-01-04", "2020-01-04T00:00:00-03:30"}, {"since", "2020-01-04 14:00Z", "2020-01-04 14:00Z"},
		{"until", "2090-07-04 14:00", "2090-07-04T14:00:00-02:30"},
	} {
		perform(p, chromedp.SetValue(chromedp.CSS("[name=key]"), c[0]))
		p.reach(200, chromedp.SendKeys(chromedp.CSS("#search"), c[1]+"\r"))
		assert.Contains(t, p.text(), c[2])
	}
	p.click("[value=replay]")
	assert.Regexp(t, `received from Jan 4, 2020\D+10:30:00 \S+ and before Jul 4, 2090\D+14:00:00`, p.text())
	p.reach(200, chromedp.SendKeys(chromedp.CSS("[name=note]"), "fixed\r"))
	assert.Equal(t, "fixed", value[string](s, `SELECT note FROM coroner.replay`))
}

func TestMarkupInALetterStaysTextOnEveryPage(t *testing.T) {
	const markup = `"'></textarea></title><script>ran=1</script><img src=x onerror=ran=1>`
	const queue = "orders" + markup
	chat := harness.NewReceiver("json")
	defer chat.Close()
	chat.Answer(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, markup, http.StatusBadRequest) })
	s, _ := newWebSite(t, fmt.Sprintf("webhooks:\n  %q: {format: json, url: %q, group_wait: 10ms}\nnotify: [%[1]q]\n", "<script>ran=1</script>", chat.URL))
	s.must(s.Client.Declare("carts"+markup, harness.Classic, amqp.Table{"x-message-ttl": 1000}))
	s.must(s.AddDLQ("dlq"+markup, harness.Classic))
	s.rejected(queue, harness.Classic, 12, func(int) amqp.Publishing {
		return amqp.Publishing{MessageId: markup, CorrelationId: markup, Type: markup, ContentType: markup, AppId: markup, Body: []byte(markup + "\u202e"), Headers: amqp.Table{
			markup: markup, "long": strings.Repeat("w", 3000), "x-original-exchange": "", "x-original-routingKey": queue,
			"x-exception-message": markup, "x-exception-stacktrace": "Bad<script>: " + markup + "\n\tat " + markup,
		}}
	})
	s.awaitStored(12)
	s.failedIn("invoices", 60, "x")
	s.Settings.Extra = append(s.Settings.Extra, "CORONER_MANAGEMENT_URL="+rigtest.Broker(t).ManagementURL)
	s.must(s.NextReplica())
	s.serveWeb()
	v := s.visit(adminToken)
	s.await("the doctor", func() bool { return strings.Contains(v.get("/api/v1/doctor"), "carts") })
	s.awaitCount(1, `SELECT count(*) FROM coroner.webhooks WHERE status = 'refused'`)

	s.consume(queue, reject)
	selector := fmt.Sprintf(`"selector": {"type": %q}, "note": %[1]q`, markup)
	v.expect(201, `POST /api/v1/replays {%s, "limit": 11, "settle": "10ms"}`, selector)
	s.awaitReplay(triage.Paused)
	v.expect(201, `POST /api/v1/silences {%s}`, selector)
	v.expect(204, `POST /api/v1/groups/1/note {"note": %q}`, markup)

	p := s.openBrowser()
	p.open(401, "/")
	p.logIn(adminToken)
	look := func(name string) {
		t.Helper()
		assert.Contains(t, p.text(), "<script>ran=1</script>", name)
		p.inspect(name)
	}
	for _, path := range append(tabs, "/groups/1", "/letters/1", "/replays/1", "/letters/12") {
		p.open(200, path)
		look("full" + path)
	}
	assert.Contains(t, p.text(), `\u202e`)
	p.click("#edit")
	assert.Equal(t, markup+"\u202e", perform(p, chromedp.Value(chromedp.CSS("#body"))))
	p.inspect("edit")
	perform(p, chromedp.SetValue(chromedp.CSS("#body"), markup))
	p.click("#review")
	look("review")
	p.open(200, "/letters")
	p.reach(200, chromedp.SendKeys(chromedp.CSS("#search"), queue+"\r"))
	look("filtered")
	p.click("[value=replay]")
	look("plan")
	p.open(400, "/?since="+strings.ReplaceAll(markup, " ", "+"))
	look("problem")
}
