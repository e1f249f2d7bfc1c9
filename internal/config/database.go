package config

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"coroner/archive"
)

const databaseExample = "postgres://user:password@host:5432/database"

// defaultConnections is enough for draining, for upkeep and for each kind of handler at once.
const defaultConnections = 12

// Database returns how to connect to PostgreSQL.
func (e Env) Database() (*pgxpool.Config, error) {
	raw := string(e.DatabaseURL)
	if raw == "" {
		return nil, errors.New("CORONER_DATABASE_URL is not set; set it to PostgreSQL 14 or later, as " + databaseExample)
	}
	if scheme, rest, isURL := strings.Cut(raw, "://"); isURL && !strings.Contains(scheme, "=") {
		if scheme != "postgres" && scheme != "postgresql" {
			return nil, errors.New("CORONER_DATABASE_URL does not start with postgres://; write it as " + databaseExample)
		}
		// Otherwise part of the password would become a host or database name, and appear in errors.
		if at := strings.LastIndex(rest, "@"); at >= 0 && strings.ContainsAny(rest[:at], "@/?#") {
			return nil, errors.New("CORONER_DATABASE_URL is ambiguous; in a user name, password or parameter write " +
				"@ as %40, / as %2F, ? as %3F and # as %23")
		}
	}
	config, err := pgxpool.ParseConfig(raw)
	if unreadable, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("CORONER_DATABASE_URL names a file that cannot be read: %w", unreadable)
	}
	if err != nil { // its text can hold the password
		return nil, errors.New("CORONER_DATABASE_URL cannot be parsed; write it as " + databaseExample + "?sslmode=require, " +
			"with any space or % in the password percent-encoded, and check the port and each parameter")
	}
	if !strings.Contains(raw, "pool_max_conns") {
		config.MaxConns = defaultConnections
	}
	if !strings.Contains(raw, "default_query_exec_mode") {
		config.BeforeConnect = archive.AdaptToPooler()
	}
	return config, nil
}
