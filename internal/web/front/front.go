// Package front is what every request for the console or the API passes first.
package front

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"coroner/internal/web/api"
	"coroner/internal/web/console"
	"coroner/internal/web/desk"
	"coroner/internal/web/gate"
)

const (
	// These bound a request even if the database stops answering.
	readTimeout    = 4 * desk.ReadTimeout
	requestTimeout = 2 * desk.ActTimeout
	// sendTimeout is then allowed for the answer, which may be a large body.
	sendTimeout = 2 * time.Minute

	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'self'; frame-ancestors 'none'"
)

type front struct {
	office       *desk.Office
	api, console http.Handler
	crossOrigin  http.CrossOriginProtection
}

// New returns the handler of an office's console and API.
func New(office *desk.Office) http.Handler {
	g := gate.New(office)
	return &front{office: office, api: api.New(office, g), console: console.New(office, g)}
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if len(f.office.Settings().Tokens) == 0 {
		http.Error(w, "404 page not found. The console and the API are served only if a token is set, such as CORONER_ADMIN_TOKEN.", http.StatusNotFound)
		return
	}
	h := w.Header()
	h.Set("Content-Security-Policy", policy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")

	timeout := requestTimeout
	if r.Method == http.MethodGet {
		timeout = readTimeout
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(timeout + sendTimeout)) // or the server's holds
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	defer cancel()
	r = f.withoutBase(r.WithContext(ctx))
	const crossSite = "a request that comes from another site is refused"
	switch isAPI, isForeign := strings.HasPrefix(r.URL.Path+"/", "/api/"), f.isForeign(r); {
	case isForeign && isAPI:
		api.Fail(w, http.StatusForbidden, crossSite)
	case isForeign:
		http.Error(w, crossSite+"; if this is the console's own address, set CORONER_PUBLIC_URL to it", http.StatusForbidden)
	case isAPI:
		f.api.ServeHTTP(w, r)
	default:
		f.console.ServeHTTP(w, r)
	}
}

// isForeign reports a post from another site. A proxy may have changed Host, so the public address is ours too.
func (f *front) isForeign(r *http.Request) bool {
	if u := f.office.Settings().PublicURL; u != nil && strings.EqualFold(r.Header.Get("Origin"), u.Scheme+"://"+u.Host) {
		return false
	}
	return f.crossOrigin.Check(r) != nil
}

// withoutBase removes the path of the public address, unless a proxy has done so.
func (f *front) withoutBase(r *http.Request) *http.Request {
	public := f.office.Settings().PublicURL
	if public == nil || public.Path == "" || !strings.HasPrefix(r.URL.Path+"/", public.Path+"/") {
		return r
	}
	u := *r.URL
	u.Path, u.RawPath = cmp.Or(strings.TrimPrefix(u.Path, public.Path), "/"), strings.TrimPrefix(u.RawPath, public.EscapedPath())
	r.URL = &u
	return r
}
