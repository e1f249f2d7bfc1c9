package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"
)

// Postgres is a running PostgreSQL server. It is safe for concurrent use.
type Postgres struct {
	// URL logs in as a superuser.
	URL string

	life   lifecycle
	direct string // never proxied, so that cleaning up works after Kill
	made   closers
}

// StartPostgres returns the named server or starts a private one. ctx bounds the
// start only.
func StartPostgres(ctx context.Context) (*Postgres, error) {
	return startPostgres(ctx, false)
}

// StartKillablePostgres is StartPostgres for callers of Kill and Restart. A named
// server is not ours to kill, so its URL leads through a proxy, and Kill and
// Restart take that down and restore it.
func StartKillablePostgres(ctx context.Context) (*Postgres, error) {
	return startPostgres(ctx, true)
}

func startPostgres(ctx context.Context, killable bool) (*Postgres, error) {
	p := &Postgres{}
	var err error
	if os.Getenv(envDatabaseURL) != "" {
		err = p.useNamed(killable)
	} else {
		err = p.startPrivate(ctx)
	}
	if err == nil {
		err = withConn(ctx, p.direct, func(_ context.Context, conn *pgconn.PgConn) error {
			return postgreSQL.checkVersion(postgresVersion.FindString(conn.ParameterStatus("server_version")))
		})
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start PostgreSQL: %w", err), p.Close())
	}
	return p, nil
}

func (p *Postgres) startPrivate(ctx context.Context) error {
	found, err := postgreSQL.find(ctx)
	if err != nil {
		return err
	}
	cluster := &cluster{programs: found}
	p.life.server = cluster
	if err := cluster.create(ctx); err != nil {
		return err
	}
	p.URL, p.direct = cluster.url(), cluster.url()
	return nil
}

func (p *Postgres) useNamed(killable bool) error {
	direct, err := namedURL(envDatabaseURL, "postgres", "postgresql")
	if err != nil {
		return err
	}
	// These would override the path and the address, which the rig rewrites.
	if query := direct.Query(); query.Has("dbname") || query.Has("database") || query.Has("host") || query.Has("port") {
		return fmt.Errorf("%s must give its server and database as host:port/database, not as parameters", envDatabaseURL)
	}
	named := &namedServer{killable: killable, made: &p.made}
	p.life.server, p.direct = named, direct.String()
	p.URL, err = named.expose(p.direct)
	return err
}

// Kill ends the postmaster and its backends with SIGKILL and returns once they
// have gone. The data stays.
func (p *Postgres) Kill() error {
	return p.life.kill()
}

// Restart starts the server on the same port and data, and returns once it
// serves. One that is still running is first stopped cleanly.
func (p *Postgres) Restart(ctx context.Context) error {
	return p.life.restart(ctx)
}

// Close ends a private server and removes its data. On a named one it drops the
// databases that were made through p. It may be called again.
func (p *Postgres) Close() error {
	return p.life.close()
}

// Database is a database with a random name. Its URL logs in as the superuser.
type Database struct {
	Name, URL string

	drop func() error
}

// NewDatabase makes an empty UTF8 database.
func (p *Postgres) NewDatabase(ctx context.Context) (*Database, error) {
	name := randomName()
	d := &Database{Name: name, URL: withPath(p.URL, name).String()}
	d.drop = sync.OnceValue(func() error {
		return p.exec(context.Background(), "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)")
	})
	p.made.add(d)
	if err := p.exec(ctx, "CREATE DATABASE "+name+" TEMPLATE template0 ENCODING 'UTF8'"); err != nil {
		return nil, err
	}
	return d, nil
}

// Close drops the database, ending any sessions in it. It may be called again.
func (d *Database) Close() error {
	return d.drop()
}

func (p *Postgres) exec(ctx context.Context, sql string) error {
	err := withConn(ctx, p.direct, func(ctx context.Context, conn *pgconn.PgConn) error {
		return conn.Exec(ctx, sql).Close()
	})
	if err != nil {
		return fmt.Errorf("%s: %w", sql, err)
	}
	return nil
}

func withConn(ctx context.Context, url string, use func(context.Context, *pgconn.PgConn) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	conn, err := pgconn.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return use(ctx, conn)
}
