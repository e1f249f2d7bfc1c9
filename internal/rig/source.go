package rig

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"
)

// software says how each source provides one of the two servers.
type software struct {
	title          string
	versionEnv     string
	defaultVersion string // of conda-forge's build; other sources have no choice
	packageName    string // the same in conda-forge and Debian
	brewName       string
	debianParts    []string // name prefixes of the Debian packages that must share one tree
	composeName    string
	composeEnv     []string // the settings that name the compose file's server

	inConda     func(prefix string) programs
	inDebian    func(root string) (programs, error)
	afterUnpack func(root string) error // optional; mends Debian's files for their new place
	onThisHost  func(version string) (programs, error)
}

// programs is where a server's executables are, and what they need to run.
type programs struct {
	bin  string   // the directory of the server itself
	path []string // directories to put before PATH
	env  []string
}

// environ is the whole environment of a private server. Nothing else is
// inherited, so no PG*, RABBITMQ_* or ERL_* variable can redirect it.
func (p programs) environ(home string, settings ...string) []string {
	env := []string{"PATH=" + strings.Join(p.searchPath(), ":"), "HOME=" + home, "LANG=" + utf8Locale}
	return append(append(env, p.env...), settings...)
}

func (p programs) searchPath() []string {
	dirs := append([]string{p.bin}, p.path...)
	return append(append(dirs, filepath.SplitList(os.Getenv("PATH"))...), "/usr/bin", "/bin")
}

var versionPattern = regexp.MustCompile(`^\d+(\.\d+)*$`)

// find gets the programs from the first source that has them.
func (s software) find(ctx context.Context) (programs, error) {
	version := os.Getenv(s.versionEnv)
	if version != "" && !versionPattern.MatchString(version) {
		return programs{}, fmt.Errorf("%s: %q is not a version such as %s", s.versionEnv, version, s.defaultVersion)
	}
	found, condaErr := s.fromConda(ctx, version)
	if condaErr == nil || ctx.Err() != nil {
		return found, condaErr
	}
	if !errors.Is(condaErr, exec.ErrNotFound) {
		fmt.Fprintf(os.Stderr, "rig: looking elsewhere for %s, as conda-forge failed: %v\n", s.title, condaErr)
	}
	found, hostErr := s.onThisHost(version)
	if hostErr == nil {
		return found, nil
	}
	found, debianErr := s.fromDebian(ctx)
	if debianErr == nil || ctx.Err() != nil {
		return found, debianErr
	}
	return programs{}, fmt.Errorf("no %s to run:\n  conda-forge: %w\n  installed: %w\n  Debian's packages: %w\n%s",
		s.title, condaErr, hostErr, debianErr, s.advice())
}

func (s software) advice() string {
	return fmt.Sprintf(`Do one of these:
  - put micromamba on PATH (https://mamba.readthedocs.io), and %[1]s is downloaded for you
  - install it: sudo apt-get install %[2]s, or brew install %[3]s
  - use the compose file's server:
      docker compose up -d --wait %[4]s
      export %[5]s`,
		s.title, s.packageName, s.brewName, s.composeName, strings.Join(s.composeEnv, "\n      export "))
}

// checkVersion fails if a version was asked for and the server reports another.
// "18" is satisfied by 18.1.
func (s software) checkVersion(reported string) error {
	wanted := os.Getenv(s.versionEnv)
	if versionMatches(reported, wanted) {
		return nil
	}
	return fmt.Errorf("%s asks for %s %s, but the server found is %s; unset it, or let micromamba on PATH provide the server",
		s.versionEnv, s.title, wanted, reported)
}

func versionMatches(version, wanted string) bool {
	return wanted == "" || strings.HasPrefix(version+".", wanted+".")
}

func (s software) fromConda(ctx context.Context, version string) (programs, error) {
	micromamba, err := exec.LookPath("micromamba")
	if err != nil {
		return programs{}, err
	}
	if version == "" {
		version = s.defaultVersion
	}
	prefix, err := cached(ctx, "conda-"+s.packageName+"-"+version, func(ctx context.Context, prefix, scratch string) error {
		cmd := installer(scratch, micromamba, "create", "--yes", "--quiet", "--root-prefix", scratch, "--prefix", prefix,
			"--override-channels", "--channel", "conda-forge", s.packageName+"="+version)
		// Keep its package cache and lock files out of the home directory.
		cmd.Env = append(os.Environ(), "CONDA_PKGS_DIRS="+filepath.Join(scratch, "pkgs"), "XDG_CACHE_HOME="+scratch)
		if unix.Access(os.Getenv("HOME"), unix.W_OK) != nil {
			cmd.Env = append(cmd.Env, "HOME="+scratch) // it aborts on a home that it cannot use
		}
		return run(ctx, "micromamba", cmd)
	})
	return s.inConda(prefix), err
}

// firstWith returns the first of dirs that holds the executable called name.
func firstWith(name string, dirs []string) (string, error) {
	for _, dir := range dirs {
		if _, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return dir, nil
		}
	}
	return "", fmt.Errorf("%s: %w", name, exec.ErrNotFound)
}

// glob is filepath.Glob for a pattern under dir, whose own name may hold anything.
func glob(dir, pattern string) []string {
	matches, _ := fs.Glob(os.DirFS(dir), pattern) // the patterns are constant and valid
	for i, match := range matches {
		matches[i] = filepath.Join(dir, match)
	}
	return matches
}
