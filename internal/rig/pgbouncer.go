package rig

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/user"
	"strconv"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
)

// PgBouncer is a private pooler in transaction mode, in front of one database.
type PgBouncer struct {
	URL string

	dir     *workDir
	ports   portLease
	process *process
}

// PgBouncerOptions is what differs from the defaults of the version found.
type PgBouncerOptions struct {
	// NoPreparedStatements turns off the support that came in 1.21.
	NoPreparedStatements bool
	// Settings are further lines of its [pgbouncer] section.
	Settings []string
}

// StartPgBouncer starts the one on PATH, or else Debian's. Its URL has the login and the database of databaseURL.
func StartPgBouncer(ctx context.Context, databaseURL string, options PgBouncerOptions) (*PgBouncer, error) {
	b := &PgBouncer{}
	if err := b.start(ctx, databaseURL, options); err != nil {
		return nil, errors.Join(fmt.Errorf("start PgBouncer: %w", err), b.Close())
	}
	return b, nil
}

func (b *PgBouncer) start(ctx context.Context, databaseURL string, options PgBouncerOptions) error {
	program, err := findTool(ctx, "pgbouncer", nil, "pgbouncer")
	if err != nil {
		return err
	}
	server, err := pgconn.ParseConfig(databaseURL)
	if err != nil {
		return err
	}
	if b.dir, err = newWorkDir(); err != nil {
		return err
	}
	var port int
	if err := b.ports.reserve(&port); err != nil {
		return err
	}
	lines := append([]string{
		"[databases]", fmt.Sprintf("%s = host=%s port=%d", server.Database, server.Host, server.Port),
		"[pgbouncer]", "pool_mode = transaction", "listen_addr = " + loopback, "listen_port = " + strconv.Itoa(port),
		"unix_socket_dir =", "auth_type = scram-sha-256", "auth_file = users",
	}, options.Settings...)
	if options.NoPreparedStatements {
		banner, err := program.Command(b.dir.path, "--version").Output()
		var major, minor int
		if _, scanErr := fmt.Sscanf(string(banner), "PgBouncer %d.%d", &major, &minor); scanErr != nil {
			return errors.Join(err, scanErr)
		}
		if major > 1 || minor >= 21 {
			lines = append(lines, "max_prepared_statements = 0")
		}
	}
	if err := errors.Join(b.dir.write("pgbouncer.ini", strings.Join(lines, "\n")+"\n"),
		b.dir.write("users", fmt.Sprintf("%q %q\n", server.User, server.Password))); err != nil {
		return err
	}
	cmd := program.Command(b.dir.path, "pgbouncer.ini")
	if cmd.SysProcAttr.Credential, err = giveToNobody(b.dir, "pgbouncer.ini", "users"); err != nil {
		return err
	}
	if b.process, err = startProcess("pgbouncer", cmd); err != nil {
		return err
	}
	b.URL = fmt.Sprintf("postgres://%s@%s/%s?sslmode=disable", url.UserPassword(server.User, server.Password), address(port), server.Database)
	return b.process.await(ctx, func(ctx context.Context) error { return listening(ctx, port) })
}

// Close ends it.
func (b *PgBouncer) Close() error {
	defer b.ports.release()
	return errors.Join(b.process.kill(), b.dir.Close())
}

// giveToNobody prepares files for a server that refuses to run as root. It does nothing for another user.
func giveToNobody(dir *workDir, files ...string) (*syscall.Credential, error) {
	if !isRoot() {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	if err := errors.Join(uidErr, gidErr, os.Chmod(dir.path, 0o711)); err != nil {
		return nil, err
	}
	for _, name := range files {
		err = errors.Join(err, os.Chown(dir.join(name), uid, gid))
	}
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, err
}
