package triage

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// MaxGlobBytes is four times the longest name that AMQP allows.
const MaxGlobBytes = 1024

// Glob is a pattern for a whole text, with case. * is any run of characters,
// dots included, ? is one character, [a-z] and [!a-z] are one of a class, {a,b}
// is either text, and \ makes the next character plain.
type Glob struct {
	pattern string
	// pieces is the plain text around the stars. It is nil if the pattern has any
	// other wildcard, and then compiled decides.
	pieces     []string
	compiled   *regexp.Regexp
	expression string
	wildcards  int
}

// ParseGlob checks a pattern. Its errors complete a sentence about it.
func ParseGlob(pattern string) (Glob, error) {
	if len(pattern) > MaxGlobBytes {
		return Glob{}, fmt.Errorf("is longer than %d bytes; shorten it with *", MaxGlobBytes)
	}
	if !isText(pattern) {
		return Glob{}, errors.New("has NUL or invalid UTF-8; put ? in its place")
	}
	t := globTranslator{rest: []rune(pattern), pieces: []string{""}}
	if err := t.run(); err != nil {
		return Glob{}, err
	}
	g := Glob{pattern: pattern, pieces: t.pieces, expression: "^(?:" + t.expression.String() + ")$", wildcards: t.wildcards}
	var err error
	if t.complex {
		g.pieces = nil
		g.compiled, err = regexp.Compile("(?s)" + g.expression)
	}
	if err != nil {
		return Glob{}, errors.New("has a range that runs backwards; write it as [a-z]")
	}
	return g, nil
}

// String returns the pattern.
func (g Glob) String() string { return g.pattern }

// Literal returns the one text that the pattern matches, if it has no wildcard.
func (g Glob) Literal() (string, bool) {
	if len(g.pieces) != 1 {
		return "", false
	}
	return g.pieces[0], true
}

// Expression returns the pattern as a regular expression in which a dot matches
// a newline too. It means the same in Go and in PostgreSQL.
func (g Glob) Expression() string { return g.expression }

// Matches reports whether the pattern describes all of text.
func (g Glob) Matches(text string) bool {
	last := len(g.pieces) - 1
	switch last {
	case -1:
		return g.compiled.MatchString(text)
	case 0:
		return text == g.pieces[0]
	}
	text, found := strings.CutPrefix(text, g.pieces[0])
	for i := 1; found && i < last; i++ {
		_, text, found = strings.Cut(text, g.pieces[i])
	}
	return found && strings.HasSuffix(text, g.pieces[last])
}

// covers is true only if g matches all that other does. It can miss a case.
func (g Glob) covers(other Glob) bool {
	switch {
	case g.pattern == other.pattern || g.pattern == "*":
		return true
	case len(other.pieces) == 1:
		return g.Matches(other.pieces[0])
	}
	// Of all that such a pattern holds, only a star can match NUL.
	return g.pieces != nil && other.pieces != nil && g.Matches(strings.Join(other.pieces, "\x00"))
}

// globTranslator turns a pattern into a regular expression.
type globTranslator struct {
	rest       []rune
	expression strings.Builder
	pieces     []string
	complex    bool
	wildcards  int // counting each member of a class or a choice
}

func (t *globTranslator) next() (r rune, escaped bool, err error) {
	if escaped = t.rest[0] == '\\'; escaped {
		t.rest = t.rest[1:]
	}
	if len(t.rest) == 0 {
		return 0, false, errors.New(`ends with \; write \\ for the character itself`)
	}
	r, t.rest = t.rest[0], t.rest[1:]
	return r, escaped, nil
}

func (t *globTranslator) wildcard(expression string) {
	t.expression.WriteString(expression)
	t.complex = true
	t.wildcards++
}

func (t *globTranslator) run() error {
	braces := 0
	for len(t.rest) > 0 {
		r, escaped, err := t.next()
		switch special := func(c rune) bool { return r == c && !escaped }; {
		case special('*'):
			for len(t.rest) > 0 && t.rest[0] == '*' { // a run means the same, and is slow to compile
				t.rest = t.rest[1:]
			}
			t.wildcards++
			t.expression.WriteString(".*")
			t.pieces = append(t.pieces, "")
		case special('?'):
			t.wildcard(".")
		case special('['):
			err = t.class()
		case special('{'):
			braces++
			t.wildcard("(?:")
		case special(',') && braces > 0:
			t.wildcard("|")
		case special('}') && braces > 0:
			braces--
			t.wildcard(")")
		default:
			t.expression.WriteString(regexp.QuoteMeta(string(r)))
			t.pieces[len(t.pieces)-1] += string(r)
		}
		if err != nil {
			return err
		}
	}
	if braces > 0 {
		return errors.New(`has a { with no }; write \{ for the character itself`)
	}
	return nil
}

func (t *globTranslator) class() error {
	t.wildcard("[")
	if len(t.rest) > 0 && (t.rest[0] == '!' || t.rest[0] == '^') {
		t.rest = t.rest[1:]
		t.wildcard("^")
	}
	for members, canRange := 0, false; len(t.rest) > 0; members++ {
		r, escaped, err := t.next()
		switch {
		case err != nil:
			return err
		case r == ']' && !escaped && members > 0:
			t.wildcard("]")
			return nil
		case r == '-' && !escaped && canRange && len(t.rest) > 0 && t.rest[0] != ']':
			if r, _, err = t.next(); err != nil {
				return err
			}
			t.wildcard("-" + classMember(r))
			canRange = false
		default:
			t.wildcard(classMember(r))
			canRange = true
		}
	}
	return errors.New(`has a [ with no ]; write \[ for the character itself`)
}

func classMember(r rune) string {
	if r == '-' {
		return `\-`
	}
	return regexp.QuoteMeta(string(r))
}
