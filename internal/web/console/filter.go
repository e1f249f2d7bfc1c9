package console

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"coroner/internal/web/desk"
	"coroner/triage"
)

// viewKeys are the names in a query that say how to show letters, not which.
var viewKeys = []string{"range", "cursor", "limit"}

// filter is the selector in a page's URL, as chips and a form to add one.
type filter struct {
	Path     string
	Chips    []chip
	Kept     url.Values // the query, without its place in the list
	Keys     []string
	Selector string // the chips as a query
}

type chip struct{ Key, Value, Without string }

func newFilter(v *visit) filter {
	f := filter{Path: v.URL.Path[1:], Kept: maps.Clone(v.query), Keys: []string{"origin"}}
	f.Kept.Del("cursor")
	terms := url.Values{}
	for _, key := range slices.Sorted(maps.Keys(f.Kept)) {
		for i := 0; i < len(f.Kept[key]) && i < 50 && !slices.Contains(viewKeys, key); i++ {
			rest := maps.Clone(f.Kept)
			rest[key], terms[key] = slices.Delete(slices.Clone(rest[key]), i, i+1), f.Kept[key]
			f.Chips = append(f.Chips, chip{key, f.Kept[key][i], link(f.Path, rest)})
		}
	}
	for _, key := range triage.SelectorKeys {
		if key != "origin" && (v.desk.IsAdmin() || !slices.Contains(triage.ContentKeys, key)) {
			f.Keys = append(f.Keys, key)
		}
	}
	f.Selector = terms.Encode()
	return f
}

// With returns the page's link with one value for a key.
func (f filter) With(key, value string) string {
	query := maps.Clone(f.Kept)
	if query.Del(key); value != "" {
		query.Set(key, value)
	}
	return link(f.Path, query)
}

// On returns the link to another page with the same selector.
func (f filter) On(path string) string { return strings.TrimSuffix("./"+path+"?"+f.Selector, "?") }

// choices returns a link for each value of a key. "" is called none.
func (f filter) choices(key, current, none string, values ...string) (choices []choice) {
	for _, value := range values {
		name := value
		if value == "" {
			name = none
		}
		choices = append(choices, choice{name, f.With(key, value), value == current})
	}
	return choices
}

func (f filter) ranges(current string) []choice {
	var names []string
	for _, r := range desk.Ranges {
		names = append(names, r.Name)
	}
	return f.choices("range", current, "", names...)
}

// selecting makes a handler for a page with a filter. A term that its form has added goes into the URL first.
func selecting(serve func(*visit, filter, *triage.Selector) error) func(*visit) error {
	return func(v *visit) error {
		if key, value := v.query.Get("key"), strings.TrimSpace(v.query.Get("value")); key != "" {
			v.query.Del("key")
			v.query.Del("value")
			if key == "since" || key == "until" {
				v.query.Del(key)
			}
			if value != "" && !slices.Contains(v.query[key], value) {
				v.query.Add(key, value)
			}
			return v.redirect(link(v.URL.Path[1:], v.query), "")
		}
		terms, err := desk.Terms(v.query, viewKeys...)
		if err != nil {
			return err
		}
		selector, err := v.desk.Selector(terms)
		if err != nil {
			return err
		}
		return serve(v, newFilter(v), selector)
	}
}

// postedTerms returns those in a form's field selector, which holds a query.
func (v *visit) postedTerms() ([]triage.Term, error) {
	query, err := desk.Query(v.field("selector"))
	if err != nil {
		return nil, err
	}
	return desk.Terms(query)
}

// paged is a page of a list, with the links to the pages beside it.
type paged[T any] struct {
	Items        []T
	First, Older string
}

func newPaged[T any](v *visit, listing desk.Listing[T]) paged[T] {
	p, f := paged[T]{Items: listing.Items}, newFilter(v)
	if v.query.Has("cursor") {
		p.First = f.With("cursor", "")
	}
	if listing.Next != "" {
		p.Older = f.With("cursor", listing.Next)
	}
	return p
}
