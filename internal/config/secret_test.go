package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func setFromFile(t *testing.T, name, content string) {
	path := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	t.Setenv(name, "")
	t.Setenv(name+"_FILE", path)
}

func TestSecretFilesAsPeopleSaveThemMeanTheSame(t *testing.T) {
	setGoodEnvironment(t)
	const url = "amqp://app:hünter2@rabbit/shop"
	fromPowerShell, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(url + "\r\n")
	require.NoError(t, err)
	for _, content := range []string{url, url + "\n", "\n " + url + " \r\n\r\n", `"` + url + "\"\n", "\ufeff" + url, fromPowerShell} {
		setFromFile(t, "CORONER_AMQP_URL", content)
		assert.Equal(t, setting(url), read(t).AMQPURL, "%q", content)
	}
	assert.Empty(t, UnknownVariables())

	setFromFile(t, "CORONER_QUEUES", "a\r\nb\r\n")
	queues, err := read(t).queues()
	require.NoError(t, err)
	assert.Equal(t, []string{"a", "b"}, queues)
}

func TestBadSecretFilesAreRefusedWithoutBeingShown(t *testing.T) {
	const name = "CORONER_WEBHOOK_SECRET"
	holding := func(content string) func(*testing.T) {
		return func(t *testing.T) { setFromFile(t, name, content) }
	}
	for want, prepare := range map[string]func(*testing.T){
		"are both set":    func(t *testing.T) { setFromFile(t, name, "hunter2"); t.Setenv(name, "hunter2") },
		"no such file":    func(t *testing.T) { t.Setenv(name+"_FILE", "hunter2") },
		"is a directory":  func(t *testing.T) { t.Setenv(name+"_FILE", t.TempDir()) },
		"an empty file":   holding(" \n"),
		"over 2 MiB":      holding(strings.Repeat("hunter2", 300_000)),
		"not UTF-8 text":  holding("hunter2\xfc"),
		"not UTF-8":       holding("h\x00u\x00"), // UTF-16 with no byte order mark
		"not UTF-8 text;": holding("\ufeffhunter2\xfc"),
	} {
		t.Run(want, func(t *testing.T) {
			setGoodEnvironment(t)
			prepare(t)
			_, err := Read()
			require.ErrorContains(t, err, want)
			assert.Contains(t, err.Error(), name+"_FILE")
			assert.NotContains(t, err.Error(), "hunter2")
		})
	}
}

func TestConfigFileTakesAVariableFromItsFile(t *testing.T) {
	const yaml = "sources: [{name: eu, url: '${EU_URL:-amqp://fallback/}', queues: [a]}]"
	setFromFile(t, "EU_URL", "amqp://app:hunter2@eu/shop\n")
	assert.Contains(t, meaning(t, yaml), "eu amqp://eu:5672 shop")

	require.NoError(t, os.Remove(os.Getenv("EU_URL_FILE")))
	_, err := load(yaml)
	assert.ErrorContains(t, err, "uses ${EU_URL}, and EU_URL_FILE cannot be read")
}
