package console

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"coroner/internal/ops"
	"coroner/internal/web/desk"
	"coroner/triage"
)

var editPage = newPage("edit", "Letters", func(e editView) string { return fmt.Sprint("Edit letter ", e.ID) })

type editView struct {
	ID                      int64
	Headers, Body, To, Note string
	HasText                 bool
	Problem                 string
	// These are set once the edit has been checked.
	Revision   *desk.Revision
	Difference []piece
	Key        string
}

func newEditView(v *visit, to string) (editView, triage.Draft, error) {
	draft, err := v.desk.Draft(v.Context(), v.id, to)
	e := editView{ID: v.id, To: to, Headers: string(draft.Headers()), HasText: survivesForm(draft)}
	if e.HasText {
		e.Body = string(draft.Body)
	}
	return e, draft, err
}

func openEdit(v *visit) error {
	e, _, err := newEditView(v, strings.TrimSpace(v.query.Get("to")))
	return show(v, editPage, e, err)
}

// endLines returns text from a form, which ends every line with CRLF, with the line ends of the original.
func endLines(text, original string) string {
	if text = strings.ReplaceAll(text, "\r\n", "\n"); strings.Contains(original, "\r\n") {
		return strings.ReplaceAll(text, "\n", "\r\n")
	}
	return text
}

// survivesForm reports whether a browser would give a body back unchanged, as it would not one with mixed line ends.
func survivesForm(draft triage.Draft) bool {
	body := string(draft.Body)
	return draft.HasText() && endLines(body, body) == body && strings.Count(body, "\r") == strings.Count(body, "\r\n")
}

// submitEdit shows the difference, and sends it when that form comes back with its key.
func submitEdit(v *visit) error {
	e, draft, err := newEditView(v, v.field("to"))
	if err != nil {
		// After the first of two clicks, the letter is no longer free to go.
		if id, _ := v.desk.StartedWith(v.Context(), v.field("key")); id != 0 {
			return v.redirect(fmt.Sprint("./replays/", id), "")
		}
		return err
	}
	e.Headers, e.Note = v.PostForm.Get("headers"), v.field("note")
	edit := desk.Edit{Letter: v.id, Headers: []byte(e.Headers), To: e.To, Note: e.Note}
	if e.HasText && v.PostForm.Has("body") {
		e.Body = endLines(v.PostForm.Get("body"), string(draft.Body))
		edit.Body = []byte(e.Body)
	}
	switch v.field("step") {
	case "change":
		return show(v, editPage, e, nil)
	case "send":
		started, err := v.desk.SendEdit(v.Context(), edit, v.field("key"))
		if err != nil {
			return err
		}
		return v.redirect(fmt.Sprint("./replays/", started.ID), "")
	}
	e.Revision, err = v.desk.Revise(v.Context(), edit)
	if refusal, ok := errors.AsType[*ops.Refusal](err); ok && refusal.Fault == ops.Invalid {
		e.Problem = err.Error()
		return render(v, http.StatusBadRequest, editPage, e)
	} else if err != nil {
		return err
	}
	for line := range strings.Lines(e.Revision.Difference) {
		class := map[byte]string{'+': "added", '-': "removed", '@': "place"}[line[0]]
		if strings.HasPrefix(line, "+++ ") || strings.HasPrefix(line, "--- ") {
			class = "place"
		}
		e.Difference = append(e.Difference, piece{class, line})
	}
	e.Key = rand.Text()
	return show(v, editPage, e, nil)
}
