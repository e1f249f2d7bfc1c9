package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

const (
	cacheName    = "coroner-rig"
	lockInterval = 200 * time.Millisecond
)

// cacheDir makes and returns the directory for downloaded servers. Root's is
// outside its home, because PostgreSQL will run from it as nobody.
func cacheDir() (string, error) {
	if dir := os.Getenv(envCache); dir != "" {
		return claimDir(dir)
	}
	parent, err := os.UserCacheDir()
	if isRoot() {
		parent, err = "/var/cache", nil
	}
	if err == nil {
		if dir, err := claimDir(filepath.Join(parent, cacheName)); err == nil {
			return dir, nil
		}
	}
	return claimDir(filepath.Join(os.TempDir(), fmt.Sprintf("%s-cache-%d", cacheName, os.Geteuid())))
}

// claimDir makes dir if need be, and refuses one in which another user could
// have planted a program.
func claimDir(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if _, err := os.Lstat(dir); errors.Is(err, os.ErrNotExist) {
		if err := makePublicDir(dir); err != nil {
			return "", err
		}
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return "", err
	}
	if !isOwnDir(info) {
		return "", fmt.Errorf("cache %s is not a directory that only you can write; set %s to one", dir, envCache)
	}
	return dir, nil
}

// makePublicDir makes a directory that anyone can read, whatever the umask.
func makePublicDir(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.Chmod(dir, 0o755)
}

// installFunc fills prefix, which does not exist yet. It may use scratch freely.
type installFunc func(ctx context.Context, prefix, scratch string) error

// cached returns the prefix of the cache entry called name, calling install
// first unless that has succeeded before. Other processes wait their turn, and
// what an interrupted install left is discarded. A marker says which is which,
// since conda writes the prefix into its files and they cannot be moved into place.
func cached(ctx context.Context, name string, install installFunc) (string, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	entry := filepath.Join(cache, name)
	if err := makePublicDir(entry); err != nil {
		return "", err
	}
	lock, err := waitForLock(ctx, entry)
	if err != nil {
		return "", err
	}
	defer lock.Close()

	prefix, scratch, marker := filepath.Join(entry, "prefix"), filepath.Join(entry, "scratch"), filepath.Join(entry, "complete")
	if exists(marker) && exists(prefix) {
		return prefix, nil
	}
	fmt.Fprintf(os.Stderr, "rig: downloading %s into %s, once\n", name, cache)
	if err := errors.Join(os.RemoveAll(marker), os.RemoveAll(prefix), os.RemoveAll(scratch), makePublicDir(scratch)); err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	if err := install(ctx, prefix, scratch); err != nil {
		return "", err
	}
	return prefix, os.WriteFile(marker, nil, 0o644)
}

func waitForLock(ctx context.Context, dir string) (*os.File, error) {
	for {
		lock, err := tryLock(dir)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return lock, err
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("wait for another process to fill %s: %w", dir, ctx.Err())
		case <-time.After(lockInterval):
		}
	}
}

// installer is Command for a tool that works in dir and whose files every user
// must be able to read.
func installer(dir, name string, args ...string) *exec.Cmd {
	cmd := Command("/bin/sh", append([]string{"-c", `umask 022 && exec "$@"`, "sh", name}, args...)...)
	cmd.Dir = dir
	return cmd
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
