package rig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const workDirPattern = "coroner-rig-run-*"

// workDir is a server's temporary directory. It is locked while in use, so that
// a later run can tell which ones a killed process left behind.
type workDir struct {
	path string
	lock *os.File
}

func newWorkDir() (*workDir, error) {
	parent := os.TempDir()
	if isRoot() && !reachableByAll(parent) {
		parent = "/tmp"
	}
	parent, err := filepath.Abs(parent)
	if err != nil {
		return nil, fmt.Errorf("find the temporary directory: %w", err)
	}
	removeAbandoned(parent)
	path, err := os.MkdirTemp(parent, workDirPattern)
	if err != nil {
		return nil, fmt.Errorf("make a server's directory: %w", err)
	}
	lock, err := tryLock(path)
	if err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	return &workDir{path: path, lock: lock}, nil
}

func (d *workDir) join(name string) string {
	return filepath.Join(d.path, name)
}

func (d *workDir) write(name, content string) error {
	return os.WriteFile(d.join(name), []byte(content), 0o600)
}

// Close removes the directory. It does nothing for a nil workDir.
func (d *workDir) Close() error {
	if d == nil {
		return nil
	}
	defer d.lock.Close()
	return os.RemoveAll(d.path)
}

// removeAbandoned spares new directories, whose makers may not have locked them yet.
func removeAbandoned(parent string) {
	for _, path := range glob(parent, workDirPattern) {
		info, err := os.Lstat(path)
		if err != nil || !isOwnDir(info) || time.Since(info.ModTime()) < time.Minute {
			continue
		}
		if lock, err := tryLock(path); err == nil {
			_ = (&workDir{path: path, lock: lock}).Close() // the next run tries again
		}
	}
}

// tryLock locks a directory until the file is closed or this process ends. It
// fails with syscall.EWOULDBLOCK if the directory is locked already.
func tryLock(dir string) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		file.Close()
		return nil, fmt.Errorf("lock %s: %w", dir, err)
	}
	return file, nil
}

// isOwnDir reports whether info is a directory that only this user can change.
func isOwnDir(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && info.IsDir() && int(stat.Uid) == os.Geteuid() && info.Mode().Perm()&0o022 == 0
}

// reachableByAll reports whether every user may enter dir and its parents.
func reachableByAll(dir string) bool {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return false
	}
	for ; ; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err != nil || info.Mode().Perm()&0o001 == 0 {
			return false
		}
		if dir == filepath.Dir(dir) {
			return true
		}
	}
}

func isRoot() bool {
	return os.Geteuid() == 0
}
