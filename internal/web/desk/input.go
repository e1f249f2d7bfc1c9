package desk

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"coroner/archive"
	"coroner/internal/ops"
	"coroner/triage"
)

const (
	maxTerms   = 1000
	usualLimit = 50
	// MaxLimit is the largest page.
	MaxLimit = 1000
)

// Terms returns those in a query, by key. It refuses a name that is neither a key nor one of others,
// since a misspelt key would select more than was meant.
func Terms(query url.Values, others ...string) (terms []triage.Term, err error) {
	for _, name := range slices.Sorted(maps.Keys(query)) {
		key := strings.ReplaceAll(name, "-", "_")
		if slices.Contains(others, name) {
			continue
		} else if !slices.Contains(triage.SelectorKeys, key) {
			return nil, ops.Refuse(ops.Invalid, "%.40q is not known here; use %s", name, strings.Join(slices.Concat(triage.SelectorKeys, others), ", "))
		}
		for _, value := range query[name] {
			terms = append(terms, triage.Term{Key: key, Value: value})
		}
	}
	return terms, nil
}

// Selector returns the letters that the terms describe, as far as the desk reaches. A time without a zone is in UTC.
func (d *Desk) Selector(terms []triage.Term) (*triage.Selector, error) {
	if len(terms) > maxTerms {
		return nil, ops.Refuse(ops.Invalid, "the selector has over %d values; use a glob, or commas between ids", maxTerms)
	}
	selector, now := &triage.Selector{Scope: d.Scope}, time.Now().UTC()
	for _, term := range terms {
		if !d.IsAdmin() && slices.Contains(triage.ContentKeys, term.Key) {
			return nil, ops.Refuse(ops.Forbidden, "a viewer's token cannot search by %s; use group or type, or an admin's token", term.Key)
		}
		if triage.CleanText(term.Value) != term.Value {
			return nil, ops.Refuse(ops.Invalid, "the value of %s has NUL or invalid UTF-8; put ? in its place", term.Key)
		}
		if err := selector.Add(term, now); err != nil {
			return nil, ops.Refuse(ops.Invalid, "%s: %.60q %v", term.Key, term.Value, err)
		}
	}
	return selector, nil
}

// ID reads the id of a group, a letter and so on.
func ID(text string) (int64, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil || id <= 0 {
		return 0, ops.Refuse(ops.Missing, "%.40q is not an id", text)
	}
	return id, nil
}

// Listing is a page of a list. Next is the cursor of the one after it, if there is one.
type Listing[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next_cursor,omitzero"`
}

// ReadPage reads cursor and limit from a query.
func ReadPage(query url.Values) (page archive.Page, err error) {
	if page.Limit = usualLimit; query.Has("limit") {
		if page.Limit, err = strconv.Atoi(query.Get("limit")); err != nil || page.Limit < 1 || page.Limit > MaxLimit {
			return page, ops.Refuse(ops.Invalid, "limit must be a number from 1 to %d", MaxLimit)
		}
	}
	if query.Get("cursor") == "" {
		return page, nil
	}
	// A cursor is a position and names no row, so it outlives its letter and tells nothing of another's.
	var position [2]int64
	raw, err := base64.RawURLEncoding.DecodeString(query.Get("cursor"))
	if n, _ := binary.Decode(raw, binary.BigEndian, &position); err != nil || n != len(raw) || position[0] <= 0 || position[1] < 0 || position[1] > 1<<57 {
		return page, ops.Refuse(ops.Invalid, "the cursor is not one that was given out; start again without it")
	}
	page.Before, page.BeforeAt = position[0], time.UnixMicro(position[1])
	return page, nil
}

// list reads one row more than a page, to know whether another follows. position gives a row's id and, for a letter, its time.
func list[T any](page archive.Page, read func(archive.Page) ([]T, error), position func(T) (id, micros int64)) (Listing[T], error) {
	more := page
	more.Limit++
	items, err := read(more)
	listing := Listing[T]{Items: append([]T{}, items[:min(len(items), page.Limit)]...)}
	if len(items) > page.Limit {
		id, micros := position(items[page.Limit-1])
		raw, _ := binary.Append(nil, binary.BigEndian, [2]int64{id, micros}) // the size is fixed
		listing.Next = base64.RawURLEncoding.EncodeToString(raw)
	}
	return listing, err
}

// MaxRequest bounds the body of any request but an edit's.
const MaxRequest = 1 << 20

// Query reads a query string. It refuses a malformed one, since a term that was dropped would select more than was meant.
func Query(text string) (url.Values, error) {
	query, err := url.ParseQuery(text)
	if err != nil {
		return nil, ops.Refuse(ops.Invalid, "the query is malformed; write ; as %%3B and %% as %%25")
	}
	return query, nil
}

// BodyError words an error met in reading a request's body, if there was one.
func BodyError(err error) error {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return ops.Refuse(ops.TooLarge, "the request is over %d MiB; the terminal commands take more", tooLarge.Limit>>20)
	} else if err != nil {
		return ops.Refuse(ops.Invalid, "the request is malformed, or did not all arrive in time; send it again")
	}
	return nil
}
