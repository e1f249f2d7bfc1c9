package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var good = Env{AMQPURL: "amqp://app:hunter2@rabbit/shop", DatabaseURL: "postgres://app:hunter2@db/coroner", Queues: "a"}

func check(e Env) error {
	_, sourceErr := e.Load(Serving)
	_, databaseErr := e.Database()
	_, addressErr := e.Address()
	_, logErr := e.Logger()
	return errors.Join(sourceErr, databaseErr, addressErr, logErr)
}

func setGoodEnvironment(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "CORONER_") {
			t.Setenv(name, "") // which restores it afterwards
			require.NoError(t, os.Unsetenv(name))
		}
	}
	t.Setenv("CORONER_AMQP_URL", string(good.AMQPURL))
	t.Setenv("CORONER_DATABASE_URL", string(good.DatabaseURL))
	t.Setenv("CORONER_QUEUES", string(good.Queues))
}

func TestDefaults(t *testing.T) {
	setGoodEnvironment(t)
	t.Setenv("CORONER_HTTP_ADDR", "")
	t.Setenv("CORONER_QUEUE", "a")
	t.Setenv("CORONER_PORT_8470_TCP", "from Kubernetes")
	env := read(t)
	require.NoError(t, check(env))
	source, _ := env.source()
	address, _ := env.Address()
	assert.Equal(t, "default amqp://rabbit:5672 shop 20 127.0.0.1:8470",
		fmt.Sprint(source.Name, " ", source.Endpoint, " ", source.Endpoint.Vhost(), " ", source.DeliveryLimit, " ", address))
	assert.NotContains(t, fmt.Sprintf("%+v %#v", source, source), "hunter2")
	assert.Equal(t, []string{"CORONER_QUEUE"}, UnknownVariables())
}

func TestValuesAsPeopleTypeThemMeanTheSame(t *testing.T) {
	setGoodEnvironment(t)
	for _, queues := range []string{"a,b c", " a , b c ,\r\n", "a\r\nb c\r\n", `"a,b c"`, `"a", 'b c'`, `"a","b c"`, "a,,b c,a"} {
		t.Setenv("CORONER_QUEUES", queues)
		source, err := read(t).source()
		require.NoError(t, err, queues)
		assert.Equal(t, []string{"a", "b c"}, source.Queues, queues)
	}
	for _, wrapping := range []string{"%s\n", " %s\r", `"%s"`, "'%s'"} {
		t.Setenv("CORONER_AMQP_URL", fmt.Sprintf(wrapping, good.AMQPURL))
		assert.Equal(t, good.AMQPURL, read(t).AMQPURL)
	}
}

func TestUnusualButSoundURLsAreAccepted(t *testing.T) {
	for _, url := range []setting{"amqps://rabbit", "amqp://u:p%40%23@[::1]:5672/%2f?heartbeat=30", "amqp://u:p@ss@rabbit/a%40b"} {
		_, err := Env{AMQPURL: url}.endpoint()
		require.NoError(t, err, url)
	}
	for _, url := range []setting{
		"host=db user=app password='a@b://c'", "postgresql:///coroner?host=/run/postgresql", "postgres://u%40x:p%2F@a:1,b:2/db?pool_max_conns=3",
	} {
		_, err := Env{DatabaseURL: url}.Database()
		require.NoError(t, err, url)
	}
}

func TestBadSettingsNameTheVariableAndTheWayOut(t *testing.T) {
	notPEM := filepath.Join(t.TempDir(), "ca.der")
	require.NoError(t, os.WriteFile(notPEM, []byte{0x30, 0x82}, 0o600))
	var tooMany strings.Builder
	for i := range maxQueues + 1 {
		fmt.Fprint(&tooMany, i, ",")
	}
	for _, c := range []struct{ name, value, advice string }{
		{"CORONER_AMQP_URL", "", "is not set"},
		{"CORONER_AMQP_URL", "rabbit:5672", "write it as amqp://"},
		{"CORONER_AMQP_URL", "http://app:hunter2@rabbit:15672", "write it as amqp://"},
		{"CORONER_AMQP_URL", "amqp://", "write it as amqp://"},
		{"CORONER_AMQP_URL", "amqp://app:hunter2@rabbit:99999", "write it as amqp://"},
		{"CORONER_AMQP_URL", "amqp://app:hunter2%@rabbit", "percent-encoded"},
		{"CORONER_AMQP_URL", "amqp://app:12#hunter2@rabbit", "%23"},
		{"CORONER_AMQP_URL", "amqp://app:12/hunter2@rabbit", "%2F"},
		{"CORONER_AMQP_URL", "amqp://app:hunter2@rabbit?cacertfile=ca.pem", "amqps://"},
		{"CORONER_AMQP_URL", "amqps://app:hunter2@rabbit?cacertfile=absent.pem", "no such file"},
		{"CORONER_AMQP_URL", "amqps://app:hunter2@rabbit?cacertfile=" + notPEM, "PEM"},
		{"CORONER_AMQP_URL", "amqps://app:hunter2@rabbit?certfile=a.pem", "give both"},
		{"CORONER_AMQP_URL", "amqp://app:hunter2@rabbit?auth_mechanism=ntlm", "use plain"},
		{"CORONER_DATABASE_URL", " ", "is not set"},
		{"CORONER_DATABASE_URL", "jdbc:postgresql://db/x?password=hunter2", "postgres://"},
		{"CORONER_DATABASE_URL", "postgres://app:a@hunter2@db/x", "%40"},
		{"CORONER_DATABASE_URL", "password = hunter2 port=x", "check the port"},
		{"CORONER_DATABASE_URL", "postgres://app:hunter2@db/x?sslmode=verify-full&sslrootcert=absent.pem", "no such file"},
		{"CORONER_QUEUES", " , ", "names no queue"},
		{"CORONER_QUEUES", string(good.AMQPURL), "holds a URL"},
		{"CORONER_QUEUES", strings.Repeat("q", 256), "allows 255"},
		{"CORONER_QUEUES", "a\x1b[2J", `"a\x1b[2J"`},
		{"CORONER_QUEUES", tooMany.String(), "more than 5000"},
		{"CORONER_DELIVERY_LIMIT", "-1", "1000000"},
		{"CORONER_HTTP_ADDR", "http://localhost:8470", "127.0.0.1:8470"},
		{"CORONER_HTTP_ADDR", ":70000", "127.0.0.1:8470"},
		{"CORONER_LOG_LEVEL", "loud", "debug, info"},
		{"CORONER_LOG_FORMAT", "xml", "text or json"},
	} {
		t.Run(c.name, func(t *testing.T) {
			setGoodEnvironment(t)
			t.Setenv(c.name, c.value)
			err := check(read(t))
			require.ErrorContains(t, err, c.name)
			require.ErrorContains(t, err, c.advice)
			assert.NotContains(t, err.Error(), "hunter2")
		})
	}
}

// What is printed about a connection is its address, user, and vhost or database.
func TestUnescapedPasswordIsRefusedOrStaysInThePassword(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		piece := rapid.StringOfN(rapid.RuneFrom([]rune("1a@:/?#%&=[], ")), 0, 4, -1)
		login := "app:" + piece.Draw(t, "before") + "hunter2" + piece.Draw(t, "after")
		env := Env{AMQPURL: setting("amqp://" + login + "@rabbit/shop"), DatabaseURL: setting("postgres://" + login + "@db/coroner")}

		if endpoint, err := env.endpoint(); err != nil {
			require.NotContains(t, err.Error(), "hunter2")
		} else {
			require.Equal(t, "amqp://rabbit:5672 shop", endpoint.String()+" "+endpoint.Vhost())
		}
		if config, err := env.Database(); err != nil {
			require.NotContains(t, err.Error(), "hunter2")
		} else {
			c := config.ConnConfig
			require.Equal(t, []string{"db", "app", "coroner"}, []string{c.Host, c.User, c.Database})
		}
	})
}

func read(t *testing.T) Env {
	env, err := Read()
	require.NoError(t, err)
	return env
}
