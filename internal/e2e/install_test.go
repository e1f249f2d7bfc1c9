package e2e

import (
	"bytes"
	"debug/buildinfo"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/internal/harness"
	"coroner/internal/rig/rigtest"
)

const repository = "../.."

// runScript runs a script in dir, with args as $1 and so on, and returns its standard output.
func runScript(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "/bin/sh", append([]string{"-ec", "unset MAKEFLAGS VERSION; " + script, "sh"}, args...)...)
	cmd.Dir, cmd.Stderr = dir, t.Output()
	output, err := cmd.Output()
	require.NoError(t, err, "%s\n%s", script, output)
	return string(output)
}

// It tests the last commit, not the working tree.
func TestInstallsFromAnArchiveAndFromAClone(t *testing.T) {
	t.Parallel()
	source, err := filepath.Abs(repository)
	require.NoError(t, err)
	dir := t.TempDir()
	const platform, folder = runtime.GOOS + "/" + runtime.GOARCH, "coroner_9.8.7_" + runtime.GOOS + "_" + runtime.GOARCH
	runScript(t, dir, `
		git -c advice.detachedHead=false clone -q --no-tags "$1" one
		git -C one update-ref refs/tags/v9.8.7 HEAD
		echo hunter2 > one/deploy/secret.env
		make -s -C one dist PLATFORMS="$2"
		make -s -C one install PREFIX="$PWD/prefix"

		umask 077
		git -c advice.detachedHead=false clone -q --no-tags "$1" "another place"
		TZ=Asia/Tokyo make -s -C "another place" dist PLATFORMS="$2" VERSION=9.8.7
		cmp one/dist/SHA256SUMS "another place/dist/SHA256SUMS"

		cp one/dist/* .
		rm -rf one "another place"
		if command -v sha256sum; then sha256sum -c SHA256SUMS; else shasum -a 256 -c SHA256SUMS; fi
		tar -xzf "$3.tar.gz"`, source, platform, folder)

	unpacked := filepath.Join(dir, folder)
	for _, name := range []string{"LICENSE", "README.md", "docs/deploy.md", "deploy/systemd/coroner.service"} {
		assert.FileExists(t, filepath.Join(unpacked, name))
	}
	assert.NoFileExists(t, filepath.Join(unpacked, "deploy/secret.env"))
	released := filepath.Join(unpacked, "coroner")
	assertNoticesCoverLibraries(t, released, filepath.Join(unpacked, "THIRD-PARTY-NOTICES"))
	if runtime.GOOS == "linux" {
		program, err := elf.Open(released)
		require.NoError(t, err)
		defer program.Close()
		assert.False(t, slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }), "not static")
	}

	for _, installed := range []string{released, filepath.Join(dir, "prefix/bin/coroner")} {
		made, err := harness.Servers{Broker: rigtest.Broker(t), Postgres: rigtest.Postgres(t), Coroner: harness.Binary(installed)}.NewSite(t.Context())
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, made.Close()) })
		s := &site{made, t}
		assert.Contains(t, s.run(0, "version"), "coroner 9.8.7 (")
		s.must(s.AddDLQ(dlq, harness.Quorum))
		s.fill(100)
		s.requireEachOnce(s.serve(), 100)
	}
}

func assertNoticesCoverLibraries(t *testing.T, program, noticesFile string) {
	notices, err := os.ReadFile(noticesFile)
	require.NoError(t, err)
	info, err := buildinfo.ReadFile(program)
	require.NoError(t, err)
	require.NotEmpty(t, info.Deps)
	var missing []string
	for _, module := range info.Deps {
		if !bytes.Contains(notices, []byte("= "+module.Path+" "+module.Version+": ")) {
			missing = append(missing, module.Path)
		}
	}
	assert.Empty(t, missing)
	assert.True(t, bytes.Contains(notices, []byte("= Go: ")))
}
