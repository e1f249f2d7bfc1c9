package archive

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"coroner/triage"
)

func auditArguments(act triage.Act, action, subject string, more ...any) []any {
	return append([]any{triage.CleanText(act.Who), action, triage.CleanText(subject), triage.CleanText(act.Note)}, more...)
}

func queueAudit(b *pgx.Batch, act triage.Act, action, subject string) {
	b.Queue(`INSERT INTO coroner.audit (who, action, subject, note) VALUES ($1, $2, $3, nullif($4, ''))`, auditArguments(act, action, subject)...)
}

// queueAudited runs an UPDATE whose parameters start at $5. If it changes a row, that is logged and done is set.
func queueAudited(b *pgx.Batch, done *bool, act triage.Act, action, subject, update string, args ...any) {
	b.Queue(`
		WITH changed AS (`+update+` RETURNING 1)
		INSERT INTO coroner.audit (who, action, subject, note) SELECT $1, $2, $3, nullif($4, '') FROM changed LIMIT 1
		RETURNING true`, auditArguments(act, action, subject, args...)...).Query(forEachRow(func() {}, done))
}

// Entry is a row of the audit log that counts letters as they are changed.
type Entry int64

// Log starts an entry with no letters.
func (s *Store) Log(ctx context.Context, act triage.Act, action, subject string) (entry Entry, err error) {
	err = s.durably(ctx, func(b *pgx.Batch) {
		b.Queue(`INSERT INTO coroner.audit (who, action, subject, note, letters) VALUES ($1, $2, $3, nullif($4, ''), 0) RETURNING id`,
			auditArguments(act, action, subject)...).Query(forEachRow(func() {}, (*int64)(&entry)))
	})
	if err != nil {
		return 0, fmt.Errorf("write to the audit log: %w", err)
	}
	return entry, nil
}
