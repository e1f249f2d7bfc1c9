package rig

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// withoutSources hides every source of servers.
func withoutSources(t *testing.T) {
	t.Helper()
	for _, name := range []string{envAMQPURL, envManagementURL, envDatabaseURL, envRabbitMQVersion, envPostgresVersion} {
		t.Setenv(name, "")
	}
	t.Setenv("PATH", t.TempDir())
	original := hostRoot
	hostRoot = t.TempDir()
	t.Cleanup(func() { hostRoot = original })
}

func TestWithNoSourceTheErrorSaysWhatToDo(t *testing.T) {
	withoutSources(t)
	// The product's own settings are not a source.
	t.Setenv("CORONER_AMQP_URL", "not a URL")
	t.Setenv("CORONER_DATABASE_URL", "not a URL")

	_, brokerErr := StartBroker(t.Context())
	_, postgresErr := StartPostgres(t.Context())
	for _, advice := range []string{
		"put micromamba on PATH",
		"sudo apt-get install rabbitmq-server",
		"sudo apt-get install postgresql",
		"docker compose up -d --wait rabbitmq\n      export CORONER_TEST_AMQP_URL=amqp://",
		"export CORONER_TEST_MANAGEMENT_URL=http://",
		"docker compose up -d --wait postgres\n      export CORONER_TEST_DATABASE_URL='postgres://",
	} {
		require.ErrorContains(t, errors.Join(brokerErr, postgresErr), advice)
	}
}

func TestBadNamedURLIsReportedWithoutItsPassword(t *testing.T) {
	withoutSources(t)
	t.Setenv(envDatabaseURL, "host=localhost password=hunter2")
	_, err := StartPostgres(t.Context())
	require.ErrorContains(t, err, envDatabaseURL+" must be a URL")
	require.NotContains(t, err.Error(), "hunter2")
}

func TestAnotherVersionThanTheOneAskedForIsAnError(t *testing.T) {
	t.Setenv(envRabbitMQVersion, "3.1")
	require.NoError(t, rabbitMQ.checkVersion("3.1.5"))
	require.ErrorContains(t, rabbitMQ.checkVersion("3.13.7"), "asks for RabbitMQ 3.1, but the server found is 3.13.7")
}

func TestInterruptedInstallIsRedoneAndACompleteOneIsKept(t *testing.T) {
	t.Setenv(envCache, filepath.Join(t.TempDir(), "cache"))
	installs := 0
	install := func(_ context.Context, prefix, _ string) error {
		installs++
		require.NoError(t, os.Mkdir(prefix, 0o755), "the last attempt's files are still there")
		if installs == 1 {
			return context.Canceled
		}
		return nil
	}
	_, err := cached(t.Context(), "server", install)
	require.ErrorIs(t, err, context.Canceled)
	for range 2 {
		prefix, err := cached(t.Context(), "server", install)
		require.NoError(t, err)
		require.DirExists(t, prefix)
	}
	require.Equal(t, 2, installs)
}

func TestCacheThatOthersCanWriteIsRefused(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Chmod(dir, 0o777))
	t.Setenv(envCache, dir)
	_, err := cacheDir()
	require.ErrorContains(t, err, "only you can write")
}
