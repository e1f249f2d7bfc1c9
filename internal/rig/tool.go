package rig

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
)

// Tool is a program that is not one of the two servers.
type Tool struct {
	path string
	programs
}

// findTool returns the first of names that is on PATH, or else the first in the Debian package.
func findTool(ctx context.Context, packageName string, afterUnpack func(root string) error, names ...string) (Tool, error) {
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return Tool{path, programs{bin: filepath.Dir(path)}}, nil
		}
	}
	found, err := software{
		packageName: packageName, debianParts: []string{packageName, names[0]}, afterUnpack: afterUnpack,
		inDebian: func(root string) (programs, error) {
			bin, err := firstWith(names[0], glob(root, "usr/*bin"))
			return programs{bin: bin}, err
		},
	}.fromDebian(ctx)
	if err != nil {
		return Tool{}, fmt.Errorf("%s is not on PATH, and Debian's cannot be unpacked: %w", names[0], err)
	}
	return Tool{filepath.Join(found.bin, names[0]), found}, nil
}

// Command returns a command that runs in dir and inherits nothing but PATH.
func (t Tool) Command(dir string, args ...string) *exec.Cmd {
	cmd := Command(t.path, args...)
	cmd.Dir, cmd.Env = dir, t.environ(dir)
	return cmd
}

// Promtool returns the one on PATH, or else Debian's.
func Promtool(ctx context.Context) (Tool, error) {
	return findTool(ctx, "prometheus", nil, "promtool")
}

// PostgresShell returns a shell whose PATH starts with psql, pg_dump and the rest, in the version of a private server.
func PostgresShell(ctx context.Context) (Tool, error) {
	found, err := postgreSQL.find(ctx)
	return Tool{"/bin/sh", found}, err
}
