package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
)

// cluster is a private PostgreSQL server.
type cluster struct {
	programs programs
	dir      *workDir
	owner    *syscall.Credential // nil to run as this user
	password string
	ports    portLease
	port     int

	postmaster *process
	killed     bool
}

// create sets up and starts a new cluster. Call close even if it fails.
func (c *cluster) create(ctx context.Context) (err error) {
	c.password = rand.Text()
	if c.dir, err = newWorkDir(); err != nil {
		return err
	}
	if err := errors.Join(c.ports.reserve(&c.port), c.dir.write("password", c.password), os.Mkdir(c.dir.join("data"), 0o700)); err != nil {
		return err
	}
	if isRoot() {
		if err := c.handToNobody(); err != nil {
			return err
		}
	}
	// --no-sync is for the files that initdb writes; the server syncs as usual.
	initdb := c.command("initdb", "--username=postgres", "--auth=scram-sha-256", "--pwfile="+c.dir.join("password"),
		"--encoding=UTF8", "--locale="+utf8Locale, "--no-sync")
	if err := run(ctx, "initdb", initdb); err != nil {
		return err
	}
	return c.start(ctx)
}

// handToNobody is needed because PostgreSQL refuses to run as root.
func (c *cluster) handToNobody() error {
	if !reachableByAll(c.programs.bin) {
		return fmt.Errorf("PostgreSQL must run as nobody, who cannot reach %s; set %s to a directory that every user can read",
			c.programs.bin, envCache)
	}
	var err error
	if c.owner, err = giveToNobody(c.dir, "password", "data"); err != nil {
		return fmt.Errorf("prepare to run PostgreSQL as nobody: %w", err)
	}
	return nil
}

// command asks for SIGQUIT if this process dies. On that the postmaster ends its
// backends and frees its shared memory; SIGKILL would leave a busy backend running.
func (c *cluster) command(name string, args ...string) *exec.Cmd {
	cmd := tiedCommand(syscall.SIGQUIT, filepath.Join(c.programs.bin, name), append([]string{"-D", c.dir.join("data")}, args...)...)
	cmd.Dir, cmd.Env = "/", c.programs.environ(c.dir.path)
	cmd.SysProcAttr.Credential = c.owner
	return cmd
}

func (c *cluster) start(ctx context.Context) (err error) {
	c.postmaster, err = startProcess("postgres", c.command("postgres", "-h", loopback, "-p", strconv.Itoa(c.port),
		"-c", "unix_socket_directories=", "-c", "max_connections=300"))
	if err != nil {
		return err
	}
	c.killed = false
	return c.postmaster.await(ctx, func(ctx context.Context) error {
		return withConn(ctx, c.url(), func(context.Context, *pgconn.PgConn) error { return nil })
	})
}

func (c *cluster) url() string {
	return fmt.Sprintf("postgres://postgres:%s@%s/postgres?sslmode=disable", c.password, address(c.port))
}

// kill signals the backends one by one, as each has its own process group. The
// postmaster is paused first, so that it neither starts more nor reacts.
func (c *cluster) kill() error {
	if !c.postmaster.running() {
		return nil
	}
	c.killed = true
	pauseErr := signal(c.postmaster.pid, syscall.SIGSTOP)
	backends, listErr := children(c.postmaster.pid)
	errs := []error{pauseErr, listErr}
	for _, pid := range backends {
		errs = append(errs, signal(pid, syscall.SIGKILL))
	}
	return errors.Join(append(errs, c.postmaster.kill())...)
}

func (c *cluster) restart(ctx context.Context) error {
	if err := c.postmaster.stop(ctx, syscall.SIGINT); err != nil {
		return err
	}
	return c.start(ctx)
}

func (c *cluster) close() error {
	defer c.ports.release()
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	var startErr error
	if c.killed {
		// Only the next postmaster frees the shared memory of a killed one.
		startErr = c.start(ctx)
	}
	return errors.Join(startErr, c.postmaster.stop(context.Background(), syscall.SIGQUIT), c.dir.Close())
}
