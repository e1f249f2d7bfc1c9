package archive

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

func auditArguments(act triage.Act, action, subject string, more ...any) []any {
	return append([]any{triage.CleanText(act.Who), action, triage.CleanText(subject), triage.CleanText(act.Note)}, more...)
}

// queueAudit logs an action that is not about letters.
func queueAudit(b *pgx.Batch, act triage.Act, action, subject string) {
	queueAuditOf(b, act, action, subject, nil)
}

// queueAuditOf logs an action on so many letters. The query returns the entry's id.
func queueAuditOf(b *pgx.Batch, act triage.Act, action, subject string, letters *int) *pgx.QueuedQuery {
	return b.Queue(`INSERT INTO coroner.audit (who, action, subject, note, owners, letters) VALUES ($1, $2, $3, nullif($4, ''), $5, $6) RETURNING id`,
		auditArguments(act, action, subject, act.Owners, letters)...)
}

// queueAudited runs an UPDATE, of a table with owners, whose parameters start at $5. If it changes a row, that is logged and done is set.
func queueAudited(b *pgx.Batch, done *bool, act triage.Act, action, subject, update string, args ...any) {
	queueAuditedFor(b, done, act, action, subject, update+` RETURNING owners`, args...)
}

// queueAuditedFor is queueAudited for an UPDATE that returns the owners itself.
func queueAuditedFor(b *pgx.Batch, done *bool, act triage.Act, action, subject, update string, args ...any) {
	b.Queue(`
		WITH changed (owners) AS (`+update+`)
		INSERT INTO coroner.audit (who, action, subject, note, owners) SELECT $1, $2, $3, nullif($4, ''), owners FROM changed LIMIT 1
		RETURNING true`, auditArguments(act, action, subject, args...)...).Query(forEachRow(func() {}, done))
}

// Entry is a row of the audit log that counts letters as they are changed.
type Entry int64

// Log starts an entry with no letters.
func (s *Store) Log(ctx context.Context, act triage.Act, action, subject string) (entry Entry, err error) {
	err = s.durably(ctx, func(b *pgx.Batch) {
		queueAuditOf(b, act, action, subject, new(0)).Query(forEachRow(func() {}, (*int64)(&entry)))
	})
	if err != nil {
		return 0, fmt.Errorf("write to the audit log: %w", err)
	}
	return entry, nil
}

// Action is a row of the view coroner.audit_log, which documents each field.
type Action struct {
	ID      int64     `json:"id"`
	At      time.Time `json:"at"`
	Who     string    `json:"who"`
	Action  string    `json:"action"`
	Subject string    `json:"subject"`
	Letters *int64    `json:"letters,omitzero"`
	Note    string    `json:"note,omitzero"`
}

// Actions returns a page of the audit log, latest first, with only what was done to letters in scope.
func (s *Store) Actions(ctx context.Context, scope triage.Scope, page Page) (actions []Action, err error) {
	q := &query{Selector: &triage.Selector{Scope: scope}}
	sql := `SELECT id, at, who, action, subject, letters, coalesce(note, '') FROM coroner.audit WHERE ` + q.ofOwners() + q.byID(page)
	if err := s.search(ctx, sql, q.args, collect(&actions)); err != nil {
		return nil, fmt.Errorf("read the audit log: %w", err)
	}
	return actions, nil
}
