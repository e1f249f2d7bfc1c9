// Package migrations holds the database schema as numbered SQL files.
//
// A migration that older binaries can live with changes nothing else. One that
// they cannot live with must also raise both columns of coroner.compatibility.
package migrations

import "embed"

// Files holds the migrations, in goose's format.
//
//go:embed *.sql
var Files embed.FS

// Latest is the number of the last migration.
const Latest = 6
