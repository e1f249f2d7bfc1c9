// Package desk is what the holder of one token may read and do. The console and the
// API reach the store only through it, so every rule of access is here.
//
// What is out of a token's scope is reported as missing, never as forbidden.
package desk

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"
	"unicode/utf8"

	"coroner/archive"
	"coroner/internal/config"
	"coroner/internal/ops"
	"coroner/triage"
)

const (
	// Connections is the size of the pool. Slow work leaves some of them for the rest.
	Connections = 6

	// ReadTimeout bounds each statement that reads.
	ReadTimeout = 5 * time.Second
	// ActTimeout bounds each that plans or acts.
	ActTimeout = 60 * time.Second
)

// Office is what all desks share.
type Office struct {
	Settings func() *config.Config // those in force
	checkups func() []Checkup
	Log      *slog.Logger

	reads, acts *archive.Store
	searching   budget
	planning    budget // of letters whose ids are in memory
	downloading budget // of bytes
}

// NewOffice takes a store that draining does not use.
func NewOffice(store *archive.Store, settings func() *config.Config, checkups func() []Checkup, log *slog.Logger) *Office {
	return &Office{
		Settings: settings, checkups: checkups, Log: log, reads: store.Within(ReadTimeout), acts: store.Within(ActTimeout),
		searching: newBudget(0, searches), planning: newBudget(smallPlan, MaxPlanned), downloading: newBudget(smallDownload, downloadBytes),
	}
}

// Desk acts for one token.
type Desk struct {
	Name  string
	Role  config.Role
	Scope triage.Scope

	office *Office
}

// Desk returns that of a token.
func (o *Office) Desk(token config.Token) *Desk {
	return &Desk{token.Name, token.Role, token.Owners, o}
}

// IsAdmin reports whether the desk reads content, and acts.
func (d *Desk) IsAdmin() bool { return d.Role == config.Admin }

// IsUnlimited reports whether the desk reaches all letters, and what belongs to no owner.
func (d *Desk) IsUnlimited() bool { return len(d.Scope) == 0 }

// MustBeAdmin fails for a viewer.
func (d *Desk) MustBeAdmin() error {
	if !d.IsAdmin() {
		return ops.Refuse(ops.Forbidden, "the token %s is a viewer's; this needs an admin's", d.Name)
	}
	return nil
}

func (d *Desk) mustBeUnlimited() error {
	if !d.IsUnlimited() {
		return ops.Refuse(ops.Forbidden, "the token %s is limited to some owners, and this concerns all of them", d.Name)
	}
	return nil
}

const maxNoteLength = 2000

// act fails unless the desk may act.
func (d *Desk) act(note string) (triage.Act, error) {
	err := d.MustBeAdmin()
	if err == nil && utf8.RuneCountInString(note) > maxNoteLength {
		err = ops.Refuse(ops.Invalid, "the note is over %d characters; shorten it", maxNoteLength)
	}
	return triage.Act{Who: d.Name, Note: note}, err
}

// selectorText returns text that holds a selector, as the desk may read it.
func (d *Desk) selectorText(text string) string {
	if d.IsAdmin() {
		return text
	}
	return triage.HideContent(text)
}

func missing(what string, id int64) error {
	return ops.Refuse(ops.Missing, "there is no %s %d", what, id)
}

// halfway is an error that has stopped an archive or a reopen.
type halfway struct {
	changed int
	cause   error
}

func (h *halfway) Error() string { return h.after() + h.cause.Error() }

func (h *halfway) after() string {
	return "stopped after " + triage.Plural(h.changed, "letter") + ", and the rest may be unchanged: "
}

var errOverdue = errors.New("the time for an action is up")

var statuses = map[ops.Fault]int{
	ops.Invalid: http.StatusBadRequest, ops.Unidentified: http.StatusUnauthorized, ops.Forbidden: http.StatusForbidden,
	ops.Missing: http.StatusNotFound, ops.Conflict: http.StatusConflict, ops.Reused: http.StatusUnprocessableEntity,
	ops.TooLarge: http.StatusRequestEntityTooLarge, ops.TooOften: http.StatusTooManyRequests,
}

// Explain returns the HTTP status of an error, and text for whoever made the request.
// An error that was not meant for them is logged instead.
func (o *Office) Explain(r *http.Request, err error) (status int, text string) {
	if stopped, ok := errors.AsType[*halfway](err); ok {
		status, text = o.Explain(r, stopped.cause)
		return status, stopped.after() + text
	}
	if refusal, ok := errors.AsType[*ops.Refusal](err); ok {
		return statuses[refusal.Fault], err.Error()
	}
	if archive.IsTimeout(err) || errors.Is(err, errOverdue) {
		return http.StatusGatewayTimeout, "that took too long, and was stopped; narrow it with group, origin or since, or use the terminal commands, which wait"
	}
	if errors.Is(r.Context().Err(), context.DeadlineExceeded) {
		return http.StatusGatewayTimeout, "the database did not answer in time; try again"
	}
	if !errors.Is(r.Context().Err(), context.Canceled) {
		o.Log.Warn("a request failed", "route", r.Pattern, "problem", err)
	}
	return http.StatusServiceUnavailable, "the database cannot be used just now; try again, or see Coroner's log"
}

// SessionLasts is how long a login holds.
const SessionLasts = 7 * 24 * time.Hour

// StartSession records a login under a key, for every replica.
func (o *Office) StartSession(ctx context.Context, key []byte) error {
	return o.reads.StartSession(ctx, key, SessionLasts)
}

// HasSession reports whether the login with that key holds.
func (o *Office) HasSession(ctx context.Context, key []byte) (bool, error) {
	return o.reads.HasSession(ctx, key)
}

// EndSession ends the login with that key.
func (o *Office) EndSession(ctx context.Context, key []byte) error {
	return o.reads.EndSession(ctx, key)
}

// Base returns the path of CORONER_PUBLIC_URL, which starts every link, or "".
func (o *Office) Base() string {
	if u := o.Settings().PublicURL; u != nil {
		return u.EscapedPath()
	}
	return ""
}
