package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"coroner/internal/ops"
	"coroner/internal/web/desk"
	"coroner/triage"
)

// values is those of one key of a selector: a string or a number, or a list of them.
type values []string

// UnmarshalJSON refuses null and an empty list, which would select every letter.
func (v *values) UnmarshalJSON(text []byte) error {
	items := []json.RawMessage{text}
	if bytes.HasPrefix(text, []byte("[")) {
		_ = json.Unmarshal(text, &items) // it is valid
	}
	for _, item := range items {
		value := string(item)
		if item[0] == '"' {
			_ = json.Unmarshal(item, &value)
		} else if json.Unmarshal(item, new(json.Number)) != nil || value == "null" {
			items = nil
		}
		*v = append(*v, value)
	}
	if len(items) == 0 {
		return ops.Refuse(ops.Invalid, "each key of the selector needs a string or a number, or a list of at least one")
	}
	return nil
}

// keyed is a selector.
type keyed map[string]values

// UnmarshalJSON refuses a key that is given twice.
func (k *keyed) UnmarshalJSON(text []byte) error {
	return cmp.Or(refuseRepeats(text), json.Unmarshal(text, (*map[string]values)(k)))
}

// selection is the part of a request that says which letters.
type selection struct {
	Selector keyed `json:"selector"`
	All      bool  `json:"all"`
}

// terms returns those of the body or of the query.
func (s selection) terms(c call) ([]triage.Term, error) {
	query := c.URL.Query()
	if len(query) > 0 && len(s.Selector) > 0 {
		return nil, ops.Refuse(ops.Invalid, "there is a selector in the query and another in the body; give one")
	}
	for key, values := range s.Selector {
		query[key] = values
	}
	return desk.Terms(query)
}

type noted struct {
	Note string `json:"note"`
}

func noteGroup(c call) error {
	body, err := decode[struct {
		Note *string `json:"note"`
	}](c, desk.MaxRequest)
	if err != nil || body.Note == nil {
		return cmp.Or(err, ops.Refuse(ops.Invalid, `give a note, or "" to remove it`))
	}
	return done(c, c.desk.NoteGroup(c.Context(), c.id, *body.Note))
}

func propose(c call) error {
	body, err := decode[struct {
		Action desk.Verb `json:"action"`
		selection
		desk.Sending
	}](c, desk.MaxRequest)
	terms, termsErr := body.terms(c)
	if err := cmp.Or(err, termsErr); err != nil {
		return err
	}
	proposal, err := c.desk.Propose(c.Context(), desk.Order{Verb: cmp.Or(body.Action, desk.Replay), Terms: terms, All: body.All, Sending: body.Sending})
	return reply(c, http.StatusOK, proposal, err)
}

func confirmation(c call, verb desk.Verb) (desk.Confirmation, error) {
	body, err := decode[struct {
		Plan string `json:"plan"`
		selection
		desk.Sending
		noted
	}](c, desk.MaxRequest)
	terms, termsErr := body.terms(c)
	order := desk.Order{Verb: verb, Terms: terms, All: body.All, Sending: body.Sending}
	return desk.Confirmation{Order: order, Plan: body.Plan, Note: body.Note}, cmp.Or(err, termsErr)
}

type counted struct {
	Letters int64 `json:"letters"`
}

func shift(verb desk.Verb) func(call) error {
	return func(c call) error {
		confirmed, err := confirmation(c, verb)
		if err != nil {
			return err
		}
		n, err := c.desk.Shift(c.Context(), confirmed)
		return reply(c, http.StatusOK, counted{int64(n)}, err)
	}
}

// key returns the request's idempotency key, which may be quoted.
func (c call) key() string { return strings.Trim(c.Header.Get("Idempotency-Key"), `"`) }

func startReplay(c call) error {
	confirmed, err := confirmation(c, desk.Replay)
	if err != nil {
		return err
	}
	started, err := c.desk.StartReplay(c.Context(), confirmed, c.key())
	if err != nil {
		return err
	}
	return replyStarted(c, started)
}

func replyStarted(c call, started desk.Started) error {
	status := http.StatusCreated
	if started.IsRepeat {
		status = http.StatusOK
	}
	c.w.Header().Set("Location", fmt.Sprintf("%s%s/replays/%d", c.base, Prefix, started.ID))
	run, err := c.desk.Run(c.Context(), started.ID)
	return reply(c, status, run, err)
}

func steerReplay(state triage.ReplayState) func(call) error {
	return read(func(c call) (*desk.Run, error) {
		body, err := decode[noted](c, desk.MaxRequest)
		if err == nil {
			err = c.desk.SteerReplay(c.Context(), c.id, state, body.Note)
		}
		if err != nil {
			return nil, err
		}
		return c.desk.Run(c.Context(), c.id)
	})
}

// message is the parts of a letter that can be edited. A body is given in one of the two ways.
type message struct {
	Headers    json.RawMessage `json:"headers"`
	Body       *string         `json:"body,omitzero"`
	BodyBase64 []byte          `json:"body_base64,omitzero"`
}

func draft(c call) (message, error) {
	d, err := c.desk.Draft(c.Context(), c.id, c.URL.Query().Get("to"))
	if d.HasText() {
		return message{Headers: d.Headers(), Body: new(string(d.Body))}, err
	}
	return message{Headers: d.Headers(), BodyBase64: d.Body}, err
}

func edit(c call) error {
	body, err := decode[struct {
		message
		To     string `json:"to"`
		DryRun bool   `json:"dry_run"`
		noted
	}](c, desk.MaxEditRequest)
	e := desk.Edit{Letter: c.id, Headers: body.Headers, Body: body.BodyBase64, To: body.To, Note: body.Note}
	switch {
	case err != nil:
		return err
	case body.Body != nil && e.Body != nil:
		return ops.Refuse(ops.Invalid, "give body or body_base64, not both")
	case body.Body != nil:
		e.Body = []byte(*body.Body)
	}
	if body.DryRun {
		revision, err := c.desk.Revise(c.Context(), e)
		return reply(c, http.StatusOK, revision, err)
	}
	started, err := c.desk.SendEdit(c.Context(), e, c.key())
	if err != nil {
		return err
	}
	return replyStarted(c, started)
}

func addSilence(c call) error {
	body, err := decode[struct {
		selection
		For string `json:"for"`
		noted
	}](c, desk.MaxRequest)
	terms, termsErr := body.terms(c)
	if err := cmp.Or(err, termsErr); err != nil {
		return err
	}
	silence, err := c.desk.AddSilence(c.Context(), terms, body.All, body.For, body.Note)
	return reply(c, http.StatusCreated, silence, err)
}

func steerDLQ(pause bool) func(call) error {
	return func(c call) error {
		body, err := decode[struct {
			Source string `json:"source"`
			DLQ    string `json:"dlq"`
			noted
		}](c, desk.MaxRequest)
		if err != nil {
			return err
		}
		return done(c, c.desk.SteerDLQ(c.Context(), body.Source, body.DLQ, pause, body.Note))
	}
}

func liftSilence(c call) error {
	if _, err := decode[struct{}](c, desk.MaxRequest); err != nil {
		return err
	}
	return done(c, c.desk.LiftSilence(c.Context(), c.id))
}

func retryWebhook(c call) error {
	if _, err := decode[struct{}](c, desk.MaxRequest); err != nil {
		return err
	}
	n, err := c.desk.RetryWebhook(c.Context(), c.PathValue("name"))
	return reply(c, http.StatusOK, counted{n}, err)
}
