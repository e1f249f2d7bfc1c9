// Package console serves the pages. They are whole without JavaScript, which
// only keeps them fresh and shows times in the reader's zone.
package console

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"coroner/internal/ops"
	"coroner/internal/web/desk"
	"coroner/internal/web/gate"
	"coroner/triage"
)

var routes = map[string]func(*visit) error{
	"GET /{$}":                  overview,
	"GET /groups/{id}":          group,
	"POST /groups/{id}/note":    noteGroup,
	"GET /letters":              letters,
	"GET /letters/{id}":         letter,
	"GET /letters/{id}/body":    func(v *visit) error { return v.desk.Download(v.w, v.Request, v.id) },
	"GET /letters/{id}/edit":    openEdit,
	"POST /letters/{id}/edit":   submitEdit,
	"POST /plans":               propose,
	"POST /archive":             shift(desk.Archive, "Archived"),
	"POST /reopen":              shift(desk.Reopen, "Reopened"),
	"GET /replays":              replays,
	"POST /replays":             startReplay,
	"GET /replays/{id}":         replay,
	"POST /replays/{id}/pause":  steerReplay(triage.Paused),
	"POST /replays/{id}/resume": steerReplay(triage.Running),
	"POST /replays/{id}/cancel": steerReplay(triage.Cancelled),
	"GET /silences":             silences,
	"POST /silences":            addSilence,
	"POST /silences/{id}/lift":  liftSilence,
	"POST /dlqs/pause":          steerDLQ(true, "is paused"),
	"POST /dlqs/resume":         steerDLQ(false, "is resumed"),
	"GET /webhooks":             webhooks,
	"POST /webhooks/retry":      retryWebhook,
	"GET /doctor":               checkups,
	"GET /audit":                audit,
}

// Routes returns the method and path of all that needs a login.
func Routes() []string { return slices.Sorted(maps.Keys(routes)) }

type server struct {
	office *desk.Office
	gate   *gate.Gate
}

// visit is one request.
type visit struct {
	*http.Request
	w     http.ResponseWriter
	base  string     // the path that the console is under, without a final slash
	desk  *desk.Desk // nil before a login
	query url.Values
	id    int64 // in the path, if it has one
}

// New returns the handler of every page.
func New(office *desk.Office, gate *gate.Gate) http.Handler {
	s, mux := server{office, gate}, http.NewServeMux()
	for pattern, serve := range routes {
		mux.Handle(pattern, s.open(s.private(serve)))
	}
	mux.Handle("GET /assets/{name}", http.HandlerFunc(serveAsset))
	mux.Handle("GET /login", s.open(func(v *visit) error { return render(v, http.StatusOK, loginPage, login{Next: "/"}) }))
	mux.Handle("POST /login", s.open(s.logIn))
	mux.Handle("POST /logout", s.open(s.logOut))
	mux.Handle("/", s.open(s.private(func(*visit) error { return ops.Refuse(ops.Missing, "there is no such page") })))
	return mux
}

// open makes a handler that anyone may call.
func (s server) open(serve func(*visit) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := &visit{Request: r, w: w, base: s.office.Base()}
		if err := serve(v); err != nil {
			s.fail(v, err)
		}
	}
}

// private reads a request only once its login is known to be good.
func (s server) private(serve func(*visit) error) func(*visit) error {
	return func(v *visit) (err error) {
		if v.desk, err = s.gate.Session(v.Request); err != nil {
			return err
		}
		if v.query, err = desk.Query(v.URL.RawQuery); err != nil {
			return err
		}
		if text := v.PathValue("id"); text != "" {
			if v.id, err = desk.ID(text); err != nil {
				return err
			}
		}
		if v.Method == http.MethodPost {
			if err := v.desk.MustBeAdmin(); err != nil {
				return err
			}
			if err := v.readForm(desk.MaxEditRequest); err != nil {
				return err
			}
		}
		return serve(v)
	}
}

func (v *visit) readForm(limit int64) error {
	v.Body = http.MaxBytesReader(v.w, v.Body, limit)
	return desk.BodyError(v.ParseForm())
}

// field returns one of a form's, without the spaces that come with pasting, or the CR that a browser adds to each line.
func (v *visit) field(name string) string {
	return strings.TrimSpace(strings.ReplaceAll(v.PostForm.Get(name), "\r\n", "\n"))
}

// here returns the page's own link.
func (v *visit) here() string { return link(v.URL.EscapedPath()[1:], v.URL.Query()) }

// link returns a reference relative to the console's base, as every link in a page is.
func link(path string, query url.Values) string {
	return strings.TrimSuffix("./"+path+"?"+query.Encode(), "?")
}

var ownLink = regexp.MustCompile(`^\./(?:[a-z?][[:graph:]]*)?$`)

// redirect goes to a link, or to the overview if that could lead to another site. It leaves a message for the page, unless that is empty.
func (v *visit) redirect(to, message string) error {
	if !ownLink.MatchString(to) {
		to = "./"
	}
	if message != "" {
		v.setFlash(url.QueryEscape(triage.Clip(message, 500)), 60)
	}
	v.w.Header().Set("Location", v.base+to[1:])
	v.w.WriteHeader(http.StatusSeeOther)
	return nil
}

const flashCookie = "coroner_flash"

func (v *visit) setFlash(value string, seconds int) {
	http.SetCookie(v.w, &http.Cookie{Name: flashCookie, Value: value, Path: v.cookiePath(), MaxAge: seconds, HttpOnly: true, SameSite: http.SameSiteLaxMode})
}

func (v *visit) takeFlash() string {
	cookie, err := v.Cookie(flashCookie)
	if err != nil || v.desk == nil || v.Header.Get("X-Refresh") != "" {
		return ""
	}
	v.setFlash("", -1)
	message, _ := url.QueryUnescape(cookie.Value)
	return message
}

func (v *visit) cookiePath() string { return cmp.Or(v.base, "/") }

var (
	loginPage   = newPage[login]("login", "", func(login) string { return "Log in" })
	problemPage = newPage[problem]("problem", "", func(p problem) string { return p.Title })
)

type login struct{ Next, Problem string }

func (s server) logIn(v *visit) error {
	const maxLogin = 1 << 20
	if err := v.readForm(maxLogin); err != nil {
		return err
	}
	if err := s.gate.LogIn(v.w, v.Request, v.field("token"), v.cookiePath()); err != nil {
		status, text := s.office.Explain(v.Request, err)
		return render(v, status, loginPage, login{v.field("next"), text})
	}
	return v.redirect(v.field("next"), "")
}

func (s server) logOut(v *visit) error {
	if err := s.gate.LogOut(v.w, v.Request, v.cookiePath()); err != nil {
		return err
	}
	return v.redirect("./login", "")
}

type problem struct {
	Title, Text string
	Filter      *filter // so that a term which was refused, or is too slow, can be taken off
}

var problemTitles = map[int]string{
	http.StatusBadRequest: "That cannot be used", http.StatusForbidden: "This token does not allow that", http.StatusNotFound: "Not found",
	http.StatusConflict: "That cannot be done now", http.StatusRequestEntityTooLarge: "That is too large", http.StatusTooManyRequests: "Busy",
	http.StatusGatewayTimeout: "That took too long", http.StatusServiceUnavailable: "The database is not answering",
}

// fail shows an error. Without a login that is the login form, which leads back to the page that was asked for.
func (s server) fail(v *visit, err error) {
	status, text := s.office.Explain(v.Request, err)
	p := problem{Title: cmp.Or(problemTitles[status], "That cannot be done"), Text: text}
	switch {
	case status == http.StatusUnauthorized && v.Method == http.MethodGet:
		err = render(v, status, loginPage, login{Next: v.here()})
	case status == http.StatusUnauthorized:
		err = render(v, status, loginPage, login{Problem: "your login has ended, so nothing was done"})
	case v.desk != nil && len(v.query) > 0 && (v.URL.Path == "/" || v.URL.Path == "/letters"):
		p.Filter = new(newFilter(v))
		fallthrough
	default:
		err = render(v, status, problemPage, p)
	}
	if err != nil {
		http.Error(v.w, text, status)
	}
}
