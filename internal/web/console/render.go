package console

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"coroner/internal/doctor"
	"coroner/internal/web/desk"
	"coroner/triage"
)

//go:embed pages assets
var files embed.FS

// assetVersion changes with the files, so that a browser may keep them for good.
var assetVersion = sync.OnceValue(func() string {
	sum := sha256.New()
	entries, _ := files.ReadDir("assets") // it is embedded
	for _, entry := range entries {
		data, _ := files.ReadFile("assets/" + entry.Name())
		sum.Write(data)
	}
	return fmt.Sprintf("%.6x", sum.Sum(nil))
})

func serveAsset(w http.ResponseWriter, r *http.Request) {
	// In a rolling upgrade, a page may come from another release.
	if r.URL.RawQuery == "v="+assetVersion() {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	http.ServeFileFS(w, r, files, "assets/"+r.PathValue("name"))
}

// page is a template, and the type of what it shows.
type page[T any] struct {
	template func() *template.Template // parsed at first use, so that other commands do not wait for it
	tab      string
	title    func(T) string
}

func newPage[T any](name, tab string, title func(T) string) page[T] {
	return page[T]{sync.OnceValue(func() *template.Template {
		return template.Must(template.New("layout.html").Funcs(functions).ParseFS(files, "pages/layout.html", "pages/parts.html", "pages/"+name+".html"))
	}), tab, title}
}

// tabPage returns a page that is named after its tab.
func tabPage[T any](name, tab string) page[T] {
	return newPage(name, tab, func(T) string { return tab })
}

// frame is what the layout is given.
type frame[T any] struct {
	Base, Here, Version string
	Title, Tab, Flash   string
	Tabs                []choice
	Desk                *desk.Desk
	Page                T
}

// choice is one of several links.
type choice struct {
	Name, Link string
	IsCurrent  bool
}

func tabs(d *desk.Desk, current string) []choice {
	all := []choice{{Name: "Overview", Link: "./"}, {Name: "Letters", Link: "./letters"}, {Name: "Replays", Link: "./replays"}, {Name: "Silences", Link: "./silences"}}
	if d != nil && d.IsUnlimited() {
		all = append(all, choice{Name: "Doctor", Link: "./doctor"}, choice{Name: "Webhooks", Link: "./webhooks"})
	}
	all = append(all, choice{Name: "Audit log", Link: "./audit"})
	for i := range all {
		all[i].IsCurrent = all[i].Name == current
	}
	return all
}

func render[T any](v *visit, status int, p page[T], shown T) error {
	var html bytes.Buffer
	err := p.template().Execute(&html, frame[T]{v.base, v.here(), assetVersion(), p.title(shown), p.tab, v.takeFlash(), tabs(v.desk, p.tab), v.desk, shown})
	if err != nil {
		return fmt.Errorf("render a page: %w", err)
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = html.WriteTo(v.w) // fails only if the client has gone
	return nil
}

// show renders a page, unless there was an error in reading it.
func show[T any](v *visit, p page[T], shown T, err error) error {
	if err != nil {
		return err
	}
	return render(v, http.StatusOK, p, shown)
}

var functions = template.FuncMap{
	"count":     triage.FormatCount,
	"int64":     func(n int) int64 { return int64(n) },
	"plural":    triage.Plural[int64],
	"rate":      triage.FormatRate,
	"bytes":     func(n int) string { return humanize.IBytes(uint64(n)) },
	"ago":       func(t time.Time) string { return triage.Ago(t, time.Now()) },
	"iso":       func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
	"utc":       func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
	"inert":     triage.Inert,
	"lines":     triage.InertLines,
	"origin":    func(queue string) string { return triage.Inert(cmp.Or(queue, "an unknown queue")) },
	"exchange":  func(name string) string { return triage.Inert(cmp.Or(name, "(default)")) },
	"join":      func(names []string) string { return triage.Inert(strings.Join(names, ", ")) },
	"login":     func() string { return doctor.LoginVariable },
	"sentence":  sentence,
	"literal":   literal,
	"sparkline": sparkline,
	"stretches": stretches,
	"term":      func(key string, id int64) string { return url.Values{key: {fmt.Sprint(id)}}.Encode() },
}

// sentence makes one of an error's text.
func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if word, _, _ := strings.Cut(text, " "); size == 0 || strings.ContainsAny(word, ":_.") { // it starts with a name
		return triage.Inert(text)
	}
	return triage.Inert(string(unicode.ToUpper(first)) + strings.TrimSuffix(text[size:], ".") + ".")
}

var globMark = regexp.MustCompile(`[*?\[\]{}\\]`)

// literal returns the glob that matches only a name.
func literal(name string) string { return globMark.ReplaceAllString(name, `\$0`) }
