package archive_test

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"coroner/archive"
	"coroner/migrations"
)

func TestReplicasMayMigrateAtOnce(t *testing.T) {
	t.Parallel()
	f := newEmpty(t)
	var replicas errgroup.Group
	for range 6 {
		store := open(t, f.url)
		replicas.Go(func() error {
			_, _, err := store.Migrate(t.Context())
			return err
		})
	}
	require.NoError(t, replicas.Wait())
	files, err := fs.Glob(migrations.Files, "*.sql")
	require.NoError(t, err)
	assert.Len(t, files, migrations.Latest)
	assert.Len(t, f.rows(`SELECT FROM coroner.migration WHERE version_id > 0`), migrations.Latest)
	assert.Empty(t, f.rows(`SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace`))
}

func TestEveryViewAndColumnHasAComment(t *testing.T) {
	f := newFixture(t)
	assert.Equal(t, []string{"(audit_log,0)", "(dead_letters,0)", "(deaths_per_minute,0)", "(dlqs,0)", "(groups,0)", "(replays,0)", "(republishes,0)", "(webhooks,0)"}, f.rows(`
		SELECT relname, count(*) FILTER (WHERE col_description(c.oid, attnum) IS NULL OR obj_description(c.oid) IS NULL)
		FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
		WHERE relnamespace = 'coroner'::regnamespace AND relkind = 'v' GROUP BY 1 ORDER BY 1`))
}

func TestTriageQueryDoesNotReadPayloads(t *testing.T) {
	f := newFixture(t)
	var plan string
	require.NoError(t, f.sql.QueryRow(t.Context(), `
		EXPLAIN (FORMAT JSON) SELECT reason, origin_queue, count(*) FROM coroner.dead_letters GROUP BY 1, 2`).Scan(&plan))
	assert.Contains(t, plan, `"letter"`)
	assert.NotContains(t, plan, "payload")
}

func TestOwningTheSchemaIsRightEnough(t *testing.T) {
	t.Parallel()
	f := newEmpty(t)
	role, password := "coroner_"+strings.ToLower(rand.Text()), rand.Text()
	f.exec(fmt.Sprintf(`CREATE ROLE %s LOGIN PASSWORD '%s'; CREATE SCHEMA coroner AUTHORIZATION %[1]s`, role, password))
	defer f.exec(fmt.Sprintf(`DROP OWNED BY %s; DROP ROLE %[1]s`, role))
	limited, err := url.Parse(f.url)
	require.NoError(t, err)
	limited.User = url.UserPassword(role, password)

	f.Store = open(t, limited.String())
	f.prepare()
	f.save(f.subscribe(0).batch(message("a", "")))
	require.NoError(t, f.fold())
	assert.Equal(t, []string{"(1)"}, f.rows(`SELECT letters FROM coroner.groups`))
}

func TestDatabaseThatIsNotUTF8IsRefused(t *testing.T) {
	t.Parallel()
	f := newEmpty(t)
	name := "latin_" + strings.ToLower(rand.Text())
	f.exec(`CREATE DATABASE ` + name + ` ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0`)
	defer f.exec(`DROP DATABASE ` + name + ` WITH (FORCE)`)
	latin, err := url.Parse(f.url)
	require.NoError(t, err)
	latin.Path = name

	_, _, err = open(t, latin.String()).Migrate(t.Context())
	require.ErrorIs(t, err, archive.ErrIncompatible)
	assert.ErrorContains(t, err, "its encoding is LATIN1")
}
