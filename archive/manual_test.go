package archive_test

import (
	"crypto/rand"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestManualHasEveryColumnAndItsQueriesRun(t *testing.T) {
	f := newFixture(t)
	f.save(f.subscribe(0).batch(expired("orders", noon)))
	page, err := os.ReadFile("../docs/sql.md")
	require.NoError(t, err)

	queries := regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	require.Greater(t, len(queries), 15)
	unique := strings.ToLower(rand.Text()) // roles belong to the whole server
	roles := strings.NewReplacer("coroner_reader", "reader_"+unique, "coroner_viewer", "viewer_"+unique)
	defer f.exec(roles.Replace(`DROP OWNED BY coroner_reader, coroner_viewer; DROP ROLE coroner_reader, coroner_viewer`))
	for _, query := range queries {
		f.exec(roles.Replace(query[1]))
	}
	for query, allowed := range map[string]bool{
		`SET LOCAL ROLE coroner_reader; SELECT * FROM coroner.dead_letters`:                           true,
		`SET LOCAL ROLE coroner_reader; SELECT * FROM coroner.payload`:                                false,
		`SET LOCAL ROLE coroner_viewer; SELECT reason, count(*) FROM coroner.dead_letters GROUP BY 1`: true,
		`SET LOCAL ROLE coroner_viewer; SELECT id FROM coroner.dead_letters WHERE body_text > ''`:     false,
		`SET LOCAL ROLE coroner_viewer; SELECT headers FROM coroner.dead_letters`:                     false,
	} {
		_, err := f.sql.Exec(t.Context(), roles.Replace(query))
		assert.Equal(t, allowed, err == nil, "%s: %v", query, err)
	}
	for _, column := range f.rows(`SELECT attname FROM pg_attribute WHERE attrelid = 'coroner.dead_letters'::regclass`) {
		assert.Contains(t, string(page), "`"+strings.Trim(column, "()")+"`")
	}
}
