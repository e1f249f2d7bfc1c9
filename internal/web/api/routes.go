package api

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strconv"

	"coroner/archive"
	"coroner/internal/config"
	"coroner/internal/ops"
	"coroner/internal/web/desk"
	"coroner/triage"
)

var (
	selecting = []string{"selector"}
	paging    = []string{"cursor", "limit"}
)

var routes = []route{
	{"GET", "/openapi.json", read(func(call) (json.RawMessage, error) { return Document() }), nil},
	{"GET", "/token", read(token), nil},
	{"GET", "/deaths", read(deaths), selecting},
	{"GET", "/groups", search((*desk.Desk).Groups), selecting},
	{"GET", "/groups/{id}", read(func(c call) (*desk.Case, error) { return c.desk.Case(c.Context(), c.id) }), nil},
	{"POST", "/groups/{id}/note", noteGroup, nil},
	{"GET", "/letters", search((*desk.Desk).Letters), selecting},
	{"GET", "/letters/{id}", read(func(c call) (*desk.File, error) { return c.desk.File(c.Context(), c.id) }), nil},
	{"GET", "/letters/{id}/body", func(c call) error { return c.desk.Download(c.w, c.Request, c.id) }, nil},
	{"GET", "/letters/{id}/draft", read(draft), []string{"to"}},
	{"POST", "/letters/{id}/edit", edit, nil},
	{"POST", "/plans", propose, selecting},
	{"POST", "/archive", shift(desk.Archive), selecting},
	{"POST", "/reopen", shift(desk.Reopen), selecting},
	{"GET", "/replays", read(replays), append([]string{"unfinished"}, paging...)},
	{"POST", "/replays", startReplay, selecting},
	{"GET", "/replays/{id}", read(func(c call) (*desk.Run, error) { return c.desk.Run(c.Context(), c.id) }), nil},
	{"POST", "/replays/{id}/pause", steerReplay(triage.Paused), nil},
	{"POST", "/replays/{id}/resume", steerReplay(triage.Running), nil},
	{"POST", "/replays/{id}/cancel", steerReplay(triage.Cancelled), nil},
	{"GET", "/silences", read(func(c call) (desk.Listing[desk.Silence], error) { return c.desk.Silences(c.Context()) }), nil},
	{"POST", "/silences", addSilence, selecting},
	{"POST", "/silences/{id}/lift", liftSilence, nil},
	{"GET", "/dlqs", read(func(c call) (desk.Listing[archive.DLQHealth], error) { return c.desk.DLQs(c.Context()) }), nil},
	{"POST", "/dlqs/pause", steerDLQ(true), nil},
	{"POST", "/dlqs/resume", steerDLQ(false), nil},
	{"GET", "/webhooks", read(func(c call) (desk.Listing[archive.Webhook], error) { return c.desk.Webhooks(c.Context()) }), nil},
	{"POST", "/webhooks/{name}/retry", retryWebhook, nil},
	{"GET", "/doctor", read(func(c call) (desk.Listing[desk.Checkup], error) { return c.desk.Checkups() }), nil},
	{"GET", "/audit", read(audit), paging},
}

// read makes a handler that answers with what get returns.
func read[T any](get func(call) (T, error)) func(call) error {
	return func(c call) error {
		value, err := get(c)
		return reply(c, http.StatusOK, value, err)
	}
}

func done(c call, err error) error {
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// selector reads that in the query, which may also have others.
func (c call) selector(others ...string) (*triage.Selector, error) {
	terms, err := desk.Terms(c.URL.Query(), others...)
	if err != nil {
		return nil, err
	}
	return c.desk.Selector(terms)
}

func search[T any](find func(*desk.Desk, context.Context, *triage.Selector, archive.Page) (desk.Listing[T], error)) func(call) error {
	return read(func(c call) (desk.Listing[T], error) {
		selector, selectorErr := c.selector(paging...)
		page, err := desk.ReadPage(c.URL.Query())
		if err := cmp.Or(selectorErr, err); err != nil {
			return desk.Listing[T]{}, err
		}
		return find(c.desk, c.Context(), selector, page)
	})
}

type tokenReply struct {
	Name   string      `json:"name"`
	Role   config.Role `json:"role"`
	Owners []string    `json:"owners,omitempty"`
}

func token(c call) (tokenReply, error) {
	return tokenReply{c.desk.Name, c.desk.Role, c.desk.Scope}, nil
}

func deaths(c call) (desk.Series, error) {
	selector, err := c.selector("range")
	if err != nil {
		return desk.Series{}, err
	}
	return c.desk.Deaths(c.Context(), selector, c.URL.Query().Get("range"))
}

func replays(c call) (listing desk.Listing[archive.Replay], err error) {
	unfinished, err := strconv.ParseBool(cmp.Or(c.URL.Query().Get("unfinished"), "false"))
	if err != nil {
		return listing, ops.Refuse(ops.Invalid, "unfinished must be true or false")
	}
	page, err := desk.ReadPage(c.URL.Query())
	if err != nil {
		return listing, err
	}
	return c.desk.Replays(c.Context(), unfinished, page)
}

func audit(c call) (listing desk.Listing[archive.Action], err error) {
	page, err := desk.ReadPage(c.URL.Query())
	if err != nil {
		return listing, err
	}
	return c.desk.Audit(c.Context(), page)
}
