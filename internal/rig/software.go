package rig

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
)

var rabbitMQ = software{
	title:          "RabbitMQ",
	versionEnv:     envRabbitMQVersion,
	defaultVersion: "4.2.5",
	packageName:    "rabbitmq-server",
	brewName:       "rabbitmq",
	debianParts:    []string{"rabbitmq-", "erlang-"},
	composeName:    "rabbitmq",
	composeEnv: []string{
		envAMQPURL + "=amqp://coroner:coroner@127.0.0.1:5672/",
		envManagementURL + "=http://coroner:coroner@127.0.0.1:15672",
	},
	inConda: func(prefix string) programs {
		return programs{bin: filepath.Join(prefix, "lib/rabbitmq/sbin"), path: []string{filepath.Join(prefix, "bin")}}
	},
	inDebian:    unpackedRabbitMQ,
	afterUnpack: relocateErlang,
	onThisHost:  installedRabbitMQ,
}

var postgreSQL = software{
	title:          "PostgreSQL",
	versionEnv:     envPostgresVersion,
	defaultVersion: "18",
	packageName:    "postgresql",
	brewName:       "postgresql@18",
	debianParts:    []string{"postgresql-"},
	composeName:    "postgres",
	composeEnv:     []string{envDatabaseURL + "='postgres://coroner:coroner@127.0.0.1:5432/coroner?sslmode=disable'"},
	inConda: func(prefix string) programs {
		return programs{bin: filepath.Join(prefix, "bin")}
	},
	inDebian: func(root string) (programs, error) {
		bin, err := firstWith("postgres", glob(root, "usr/lib/postgresql/*/bin"))
		return programs{bin: bin}, err
	},
	onThisHost: installedPostgres,
}

// hostRoot is where installed servers are looked for. Tests move it.
var hostRoot = "/"

// installedRabbitMQ tries PATH last: in Debian and Red Hat, that finds a wrapper
// that switches to the system's rabbitmq user and directories.
func installedRabbitMQ(string) (programs, error) {
	dirs := append(glob(hostRoot, "usr/lib/rabbitmq/bin"), filepath.SplitList(os.Getenv("PATH"))...)
	bin, err := firstWith("rabbitmq-server", dirs)
	// Homebrew may keep the Erlang that RabbitMQ needs off PATH.
	return programs{bin: bin, path: glob(filepath.Dir(bin), "opt/erlang*/bin")}, err
}

func unpackedRabbitMQ(root string) (programs, error) {
	erlang := filepath.Join(root, "usr/lib/erlang")
	bin, binErr := firstWith("rabbitmq-server", glob(root, "usr/lib/rabbitmq/lib/*/sbin"))
	erts, ertsErr := firstWith("epmd", glob(erlang, "erts-*/bin"))
	return programs{
		bin:  bin,
		path: []string{filepath.Join(erlang, "bin"), erts},
		env:  []string{"ERL_ROOTDIR=" + erlang, "RABBITMQ_PLUGINS_DIR=" + filepath.Join(filepath.Dir(bin), "plugins")},
	}, errors.Join(binErr, ertsErr)
}

// relocateErlang makes Debian's erl scripts obey ERL_ROOTDIR, as upstream's do.
func relocateErlang(root string) error {
	for _, path := range slices.Concat(glob(root, "usr/lib/erlang/bin/erl"), glob(root, "usr/lib/erlang/erts-*/bin/erl")) {
		script, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		script = bytes.ReplaceAll(script, []byte("ROOTDIR=/usr/lib/erlang"), []byte(`ROOTDIR="$ERL_ROOTDIR"`))
		if err := os.WriteFile(path, script, 0o755); err != nil {
			return err
		}
	}
	return nil
}

var postgresVersion = regexp.MustCompile(`\d+(\.\d+)*`)

// installedPostgres takes the first installation of the version wanted: the one
// on PATH, then the newest.
func installedPostgres(wanted string) (programs, error) {
	versioned := slices.Concat(glob(hostRoot, "usr/lib/postgresql/[1-9][0-9]/bin"), glob(hostRoot, "opt/homebrew/opt/postgresql@*/bin"))
	slices.Reverse(versioned)
	problem := fmt.Errorf("postgres: %w", exec.ErrNotFound)
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), versioned...) {
		if !filepath.IsAbs(dir) || !exists(filepath.Join(dir, "initdb")) || isRoot() && !reachableByAll(dir) {
			continue
		}
		banner, err := exec.Command(filepath.Join(dir, "postgres"), "--version").Output()
		if err != nil {
			continue
		}
		version := string(postgresVersion.Find(banner))
		if versionMatches(version, wanted) {
			return programs{bin: dir}, nil
		}
		problem = fmt.Errorf("%s has version %s, not %s", dir, version, wanted)
	}
	return programs{}, problem
}
