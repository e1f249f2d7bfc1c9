package desk

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	"coroner/archive"
	"coroner/internal/ops"
	"coroner/triage"
)

const (
	// previewBytes is how much of a body is shown, and readBytes how much is read for that.
	previewBytes = 64 << 10
	readBytes    = 1 << 20
)

// Letters returns a page of them without their content, newest first.
func (d *Desk) Letters(ctx context.Context, selector *triage.Selector, page archive.Page) (Listing[archive.Letter], error) {
	leave, err := d.search(ctx, selector)
	if err != nil {
		return Listing[archive.Letter]{}, err
	}
	defer leave()
	return list(page, func(page archive.Page) (letters []archive.Letter, err error) {
		err = d.office.reads.List(ctx, selector, page, func(l *archive.Letter) { letters = append(letters, d.outline(*l)) })
		return letters, err
	}, func(l archive.Letter) (int64, int64) { return l.ID, l.ReceivedAt.UnixMicro() })
}

// outline returns a letter without its content, as the desk may read it.
func (d *Desk) outline(l archive.Letter) archive.Letter {
	l.Content, l.LastError = nil, d.rawText(l.LastError)
	return l
}

// rawText hides from a viewer text that may quote a message, as a broker's or a receiver's refusal can.
func (d *Desk) rawText(text string) string {
	if d.IsAdmin() || text == "" {
		return text
	}
	return triage.Hidden
}

// File is all that the desk may read of one letter.
type File struct {
	archive.Letter
	ContentType string              `json:"content_type,omitzero"`
	Framework   string              `json:"framework,omitzero"`
	Advice      string              `json:"advice"`
	GroupNote   string              `json:"group_note,omitzero"`
	OriginFacts *triage.QueueFacts  `json:"origin_facts,omitzero"`
	Deaths      []triage.Death      `json:"deaths"`
	Attempts    []archive.Letter    `json:"attempts"`
	Republishes []archive.Republish `json:"republishes"`
	Fields      []triage.Field      `json:"typed_headers"` // without values, for a viewer

	// Redacted says that the rest is left out, as it is for a viewer.
	Redacted     bool            `json:"redacted"`
	ErrorType    string          `json:"error_type,omitzero"`
	ErrorMessage string          `json:"error_message,omitzero"`
	Properties   json.RawMessage `json:"properties,omitzero"`
	Headers      json.RawMessage `json:"headers,omitzero"`
	Preview      *triage.Preview `json:"body_preview,omitzero"` // nil too if it is erased
}

func (d *Desk) dossier(ctx context.Context, store *archive.Store, id int64, bodyBytes int) (*archive.Dossier, error) {
	dossier, err := store.DossierUpTo(ctx, id, d.Scope, bodyBytes)
	if err == nil && dossier == nil {
		err = missing("letter", id)
	}
	return dossier, err
}

// File reads no more than the start of the letter's body.
func (d *Desk) File(ctx context.Context, id int64) (*File, error) {
	bodyBytes := 0
	if d.IsAdmin() {
		bodyBytes = readBytes
	}
	dossier, err := d.dossier(ctx, d.office.reads, id, bodyBytes)
	if err != nil {
		return nil, err
	}
	frame := dossier.Message().Header
	f := &File{
		Letter: d.outline(*dossier.Letter), ContentType: dossier.ContentType, Framework: dossier.Framework,
		Advice: triage.Advice(dossier.Reason, dossier.Looping), GroupNote: dossier.GroupNote, OriginFacts: dossier.OriginFacts,
		Deaths: triage.Deaths(frame), Republishes: dossier.Republishes, Fields: triage.Fields(frame), Redacted: !d.IsAdmin(),
	}
	for _, attempt := range dossier.Attempts {
		f.Attempts = append(f.Attempts, d.outline(attempt))
	}
	for i := range f.Republishes {
		f.Republishes[i].Problem = d.rawText(f.Republishes[i].Problem)
	}
	if f.Redacted {
		for i := range f.Fields {
			f.Fields[i].Value = nil
		}
		return f, nil
	}
	f.ErrorType, f.ErrorMessage, f.Properties, f.Headers = dossier.ErrorType, dossier.ErrorMessage, dossier.Properties, dossier.Headers
	if f.ErasedAt == nil {
		f.Preview = new(triage.PreviewStart(dossier.Body, f.BodySize, previewBytes))
	}
	return f, nil
}

// Download answers with a letter's body, as a file that no browser will show or run.
func (d *Desk) Download(w http.ResponseWriter, r *http.Request, id int64) error {
	if err := d.MustBeAdmin(); err != nil {
		return err
	}
	body, size, err := d.body(r.Context(), id, smallDownload)
	if err != nil {
		return err
	}
	leave, err := d.office.downloading.take(r.Context(), size)
	if err != nil {
		return err
	}
	defer leave()
	if len(body) < size {
		if body, _, err = d.body(r.Context(), id, size); err != nil {
			return err
		}
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="letter-%d.bin"`, id))
	w.Header().Set("Content-Security-Policy", "default-src 'none'; sandbox")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body) // fails only if the client has gone
	return nil
}

// body returns up to most bytes of one, and its whole size.
func (d *Desk) body(ctx context.Context, id int64, most int) (start []byte, size int, err error) {
	dossier, err := d.dossier(ctx, d.office.acts, id, most)
	if err != nil {
		return nil, 0, err
	}
	if dossier.ErasedAt != nil {
		return nil, 0, erased(id)
	}
	return dossier.Body, dossier.BodySize, nil
}

func erased(id int64) error {
	return ops.Refuse(ops.Conflict, "the payload of letter %d is erased", id)
}
