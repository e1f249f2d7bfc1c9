package rigtest_test

import (
	"net/http"
	"net/url"
	"os"
	"testing"

	"github.com/jackc/pgx/v5"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"coroner/internal/rig"
	"coroner/internal/rig/rigtest"
)

// misleading holds settings that would break every test here if the rig or its
// servers obeyed them.
var misleading = map[string]string{
	"CORONER_AMQP_URL":       "not a URL",
	"CORONER_MANAGEMENT_URL": "not a URL",
	"CORONER_DATABASE_URL":   "not a URL",
	"PGHOST":                 os.DevNull,
	"PGDATA":                 os.DevNull,
	"RABBITMQ_MNESIA_DIR":    os.DevNull,
	"RABBITMQ_PLUGINS_DIR":   os.DevNull,
	"ERL_FLAGS":              "-boot missing",
}

func TestMain(m *testing.M) {
	for name, value := range misleading {
		os.Setenv(name, value)
	}
	os.Exit(rigtest.Main(m))
}

func TestVhostIsReachableWithAndWithoutTLS(t *testing.T) {
	t.Parallel()
	broker, vhost := rigtest.Broker(t), rigtest.Vhost(t)
	require.Regexp(t, `^\d+\.\d+`, broker.Version)
	clientCert := url.Values{"certfile": {broker.ClientCertFile}, "keyfile": {broker.ClientKeyFile}}
	for _, target := range []string{vhost.URL, vhost.TLSURL, vhost.TLSURL + "&" + clientCert.Encode()} {
		require.NoError(t, declareQueue(t, target, "orders"))
	}
}

func TestUserHasOnlyWhatWasGrantedAndGoesWithItsVhost(t *testing.T) {
	t.Parallel()
	vhost := rigtest.Vhost(t)
	user, err := vhost.NewUser(t.Context(), rig.Permissions{})
	require.NoError(t, err)
	require.ErrorContains(t, declareQueue(t, user.URL, "orders"), "ACCESS_REFUSED")
	require.NoError(t, user.Grant(t.Context(), rig.Permissions{Configure: "^orders$"}))
	require.NoError(t, declareQueue(t, user.URL, "orders"))

	require.NoError(t, vhost.Close())
	for _, path := range []string{"/api/users/" + user.Name, "/api/vhosts/" + vhost.Name} {
		var refusal *rig.APIError
		require.ErrorAs(t, rigtest.Broker(t).API(t.Context(), http.MethodGet, path, nil, nil), &refusal)
		require.Equal(t, http.StatusNotFound, refusal.Status)
	}
}

func TestPostgresKeepsItsDataThroughAKill(t *testing.T) {
	t.Parallel()
	server := rigtest.OwnPostgres(t)
	database, err := server.NewDatabase(t.Context())
	require.NoError(t, err)
	before := connect(t, database.URL)
	_, err = before.Exec(t.Context(), "CREATE TABLE kept AS SELECT 7 AS n")
	require.NoError(t, err)

	require.NoError(t, server.Kill())
	require.Error(t, before.Ping(t.Context()))
	_, err = pgx.Connect(t.Context(), database.URL)
	require.Error(t, err)

	require.NoError(t, server.Restart(t.Context()))
	var n int
	require.NoError(t, connect(t, database.URL).QueryRow(t.Context(), "SELECT n FROM kept").Scan(&n))
	require.Equal(t, 7, n)
}

func TestDatabaseIsDroppedWhileInUse(t *testing.T) {
	t.Parallel()
	database := rigtest.Database(t)
	connect(t, database.URL)
	require.NoError(t, database.Close())
	_, err := pgx.Connect(t.Context(), database.URL)
	require.ErrorContains(t, err, "does not exist")
}

func declareQueue(t *testing.T, target, name string) error {
	t.Helper()
	conn, err := amqp.Dial(target)
	require.NoError(t, err)
	defer conn.Close()
	channel, err := conn.Channel()
	require.NoError(t, err)
	_, err = channel.QueueDeclare(name, true, false, false, false, nil)
	return err
}

func connect(t *testing.T, target string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), target)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close(t.Context()) })
	return conn
}
