package archive_test

import (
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
	require.NotEmpty(t, queries)
	for _, query := range queries {
		f.exec(query[1])
	}
	for _, column := range f.rows(`SELECT attname FROM pg_attribute WHERE attrelid = 'coroner.dead_letters'::regclass`) {
		assert.Contains(t, string(page), "`"+strings.Trim(column, "()")+"`")
	}
}
