package archive

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"coroner/migrations"
)

// Trying again cannot cure these errors.
var (
	// ErrSchemaBehind means that the database lacks a migration that this binary needs.
	ErrSchemaBehind = errors.New("the database is not migrated")
	// ErrIncompatible means that this binary must not use the database.
	ErrIncompatible = errors.New("this coroner cannot use the database")
)

// CheckSchema returns the database's schema version. The error is nil if this
// binary can use it, which includes a later version that only added things.
func (s *Store) CheckSchema(ctx context.Context) (int, error) {
	var version, oldestSchema int
	var oldestRelease string
	err := s.pool.QueryRow(ctx, `
		SELECT (SELECT max(version_id) FROM coroner.migration), oldest_schema, oldest_release
		FROM coroner.compatibility`).Scan(&version, &oldestSchema, &oldestRelease)
	const undefinedTable = "42P01"
	switch {
	case err != nil && sqlState(err) != undefinedTable:
		return 0, fmt.Errorf("read schema version: %w", err)
	case oldestSchema > migrations.Latest:
		return version, fmt.Errorf("%w: its schema is version %d and this binary knows version %d; run coroner %s or later",
			ErrIncompatible, version, migrations.Latest, oldestRelease)
	case version < migrations.Latest:
		return version, fmt.Errorf("%w: its schema is version %d and this binary needs version %d; run `coroner migrate`",
			ErrSchemaBehind, version, migrations.Latest)
	}
	return version, nil
}

// Migrate applies the missing migrations, and returns the schema version before
// and after. Any number of processes may call it at once. A database that is
// up to date is only read.
func (s *Store) Migrate(ctx context.Context) (from, to int, err error) {
	if from, err = s.CheckSchema(ctx); !errors.Is(err, ErrSchemaBehind) {
		return from, from, err
	}
	if err := s.checkServer(ctx); err != nil {
		return from, from, err
	}
	if err := s.migrateUnderLock(ctx); err != nil {
		return from, from, fmt.Errorf("migrate: %w", err)
	}
	to, err = s.CheckSchema(ctx)
	return from, to, err
}

func (s *Store) checkServer(ctx context.Context) error {
	var version int
	var encoding string
	err := s.pool.QueryRow(ctx, `SELECT current_setting('server_version_num')::int / 10000, current_setting('server_encoding')`).
		Scan(&version, &encoding)
	switch {
	case err != nil:
		return fmt.Errorf("read server settings: %w", err)
	case version < 14:
		return fmt.Errorf("%w: it is PostgreSQL %d; use 14 or later", ErrIncompatible, version)
	case encoding != "UTF8":
		return fmt.Errorf("%w: its encoding is %s; use one made with CREATE DATABASE coroner ENCODING 'UTF8' TEMPLATE template0",
			ErrIncompatible, encoding)
	}
	return nil
}

// migrationLock is "coroner" in ASCII.
const migrationLock = 0x636f726f6e6572

// migrateUnderLock holds a transaction's lock on one connection while goose
// works on another. Unlike goose's session lock, that also works through a
// pooler in transaction mode.
func (s *Store) migrateUnderLock(ctx context.Context) error {
	config := s.pool.Config().ConnConfig
	config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // a pooler may not keep prepared statements
	lock, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer lock.Close(ctx)
	if _, err := lock.Exec(ctx, fmt.Sprintf(`
		BEGIN; SET LOCAL idle_in_transaction_session_timeout = 0; SELECT pg_advisory_xact_lock(%d)`, migrationLock)); err != nil {
		return err
	}

	db := stdlib.OpenDB(*config)
	defer db.Close()
	// IF NOT EXISTS would need the right to create schemas even where one was made for us.
	if _, err := db.ExecContext(ctx, `
		DO $$ BEGIN IF to_regnamespace('coroner') IS NULL THEN CREATE SCHEMA coroner; END IF; END $$`); err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectPostgres, db, migrations.Files, goose.WithTableName("coroner.migration"))
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}
