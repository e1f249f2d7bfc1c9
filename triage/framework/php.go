package framework

import (
	"iter"
	"strconv"
	"strings"
)

// stripSlashes undoes PHP's addslashes.
var stripSlashes = strings.NewReplacer(`\\`, `\`, `\0`, "\x00", `\"`, `"`, `\'`, `'`)

// phpTokens yields the keys and values in the output of PHP's serialize, in
// order and ignoring nesting: the letter of each one's type, and its text if it
// is a string or its class if it is an object. It stops at anything malformed.
func phpTokens(rest string) iter.Seq2[byte, string] {
	return func(yield func(byte, string) bool) {
		for {
			if rest = strings.TrimLeft(rest, "}"); len(rest) < 2 {
				return
			}
			kind, text, ok := rest[0], "", true
			switch kind {
			case 's', 'E', 'O':
				text, rest, ok = cutCounted(rest[2:])
			case 'C': // a class, then what it serialized itself
				if text, rest, ok = cutCounted(rest[2:]); ok {
					_, rest, ok = cutCounted(strings.TrimPrefix(rest, ":"))
				}
			}
			if ok && kind != 'C' {
				end := strings.IndexAny(rest, ";{")
				rest, ok = rest[end+1:], end >= 0
			}
			if !ok || !yield(kind, text) {
				return
			}
		}
	}
}

// cutCounted reads a length, a colon, and that many bytes between two delimiters.
func cutCounted(encoded string) (text, rest string, ok bool) {
	digits, rest, _ := strings.Cut(encoded, ":")
	n, err := strconv.Atoi(digits)
	if err != nil || n < 0 || n > len(rest)-2 {
		return "", "", false
	}
	return rest[1 : 1+n], rest[n+2:], true
}
