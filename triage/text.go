package triage

import (
	"strings"
	"unicode/utf8"
)

// maxNameBytes is AMQP's limit on a queue name, routing key or property. Only
// a forged death record holds a longer one.
const maxNameBytes = 255

const replacement = string(utf8.RuneError)

func isText(s string) bool {
	return strings.IndexByte(s, 0) < 0 && utf8.ValidString(s)
}

// CleanText replaces what PostgreSQL's text cannot hold, NUL and invalid
// UTF-8, with U+FFFD.
func CleanText(s string) string {
	if isText(s) {
		return s
	}
	return strings.ReplaceAll(strings.ToValidUTF8(s, replacement), "\x00", replacement)
}

func cleanName(s string) string {
	return CleanText(s[:min(len(s), maxNameBytes)])
}
