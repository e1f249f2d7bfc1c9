package archive_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"coroner/archive"
	"coroner/triage"
)

// Statistics that say "empty" cannot mend during an import, whose rows nobody else sees. The
// planner then takes the shallowest index, and reading letter_page for each id is quadratic.
func TestAnImportIntoAnEmptiedStoreLooksLettersUpByTheirKeys(t *testing.T) {
	f := newFixture(t)
	f.save(f.subscribe(0).batch(message("a", "1")))
	var record archive.Record
	require.NoError(t, f.Export(t.Context(), &triage.Selector{}, func(r *archive.Record) error {
		record = *r
		return nil
	}))
	require.NoError(t, record.Prepare())
	_, err := f.Remove(t.Context(), []int64{record.ID}, archive.Removal{States: triage.States})
	require.NoError(t, err)
	f.exec(`
		INSERT INTO coroner.letter (id, received_at, group_id, death_count, dlq_id, body_size, header_size, looping)
		SELECT generate_series(2, 2000), now(), 1, 1, 1, 1, 1, false;
		DELETE FROM coroner.letter`)
	f.exec(`REINDEX INDEX coroner.letter_page; ANALYZE coroner.letter`)
	f.Close()
	scans := func(index string) string {
		return f.rows(`SELECT idx_scan FROM pg_stat_user_indexes WHERE indexrelname = '` + index + `'`)[0]
	}
	settled := func() bool {
		return len(f.rows(`SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'coroner'`)) == 0
	}
	require.Eventually(t, settled, time.Minute, 10*time.Millisecond)
	before := scans("letter_page")

	store := open(t, f.url)
	imported, err := store.Import(t.Context(), triage.Act{}, "", func(yield func([]*archive.Record, error) bool) { yield([]*archive.Record{&record}, nil) })
	require.NoError(t, err)
	require.Equal(t, 1, imported.Added)
	store.Close()
	require.Eventually(t, func() bool { return settled() && scans("letter_imported") != "(0)" }, time.Minute, 10*time.Millisecond)
	require.Equal(t, before, scans("letter_page"))
}
