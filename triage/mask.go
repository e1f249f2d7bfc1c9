package triage

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxErrorBytes   = 4 << 10 // of the stored message
	maxSummaryBytes = 240
)

// Summarise returns an error's type and the first line of its message, with
// what differs from one letter to the next masked: ids, numbers, times,
// addresses, and values that are quoted or follow an equals sign.
func Summarise(errorType, message string) string {
	if strings.IndexFunc(errorType, func(r rune) bool { return !isWordRune(r) && !strings.ContainsRune(".:\\$+`", r) }) >= 0 ||
		longNumber.MatchString(errorType) {
		errorType = mask(errorType)
	}
	summary := mask(message)
	if errorType != "" && summary != "" {
		errorType += ": "
	}
	return Clip(errorType+summary, maxSummaryBytes)
}

var longNumber = regexp.MustCompile(`\d{5}`)

// Clip shortens text to at most that many bytes, at the end of a character, and marks the cut.
func Clip(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return strings.ToValidUTF8(text[:bytes-len("…")], "") + "…"
}

func isWordRune(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

func endsToken(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`,;()[]{}<>="|`, r) }

// The marks that open a quotation, and those that close it.
var quotes = map[rune]string{'"': `"`, '\'': `'`, '`': "`'", '“': "”", '‘': "’", '„': "“”", '«': "»", '「': "」"}

// masker writes a summary. A run of masked values is written as its first.
type masker struct {
	out    []byte
	runEnd int // where the last placeholder ends, while only punctuation has followed; else zero
}

func mask(text string) string {
	text = strings.TrimSpace(text)
	if end := strings.IndexAny(text, "\r\n"); end >= 0 {
		text = text[:end]
	}
	m := masker{out: make([]byte, 0, min(len(text)+16, 2*maxSummaryBytes))}
	for previous := ' '; text != "" && len(m.out) <= maxSummaryBytes; {
		r, n := utf8.DecodeRuneInString(text)
		switch {
		case quotes[r] != "":
			n += quotedLength(text[n:], quotes[r])
			m.placeholder("{value}")
		case previous == '=' && r != '=' && r != '>' && !unicode.IsSpace(r):
			n = max(valueLength(text), n)
			m.placeholder("{value}")
		case endsToken(r):
			m.out = append(m.out, text[:n]...)
		default:
			n = m.token(text)
		}
		if text = text[n:]; !unicode.IsSpace(r) {
			previous = r
		}
	}
	return strings.Join(strings.Fields(string(m.out)), " ")
}

// valueLength measures what follows an equals sign: all that is in its brackets,
// or else all up to a separator or the next name with an equals sign.
func valueLength(text string) int {
	depth, word := 0, 0
	for i, r := range text {
		switch {
		case strings.ContainsRune("([{<", r):
			depth++
		case strings.ContainsRune(")]}>", r):
			if depth--; depth < 0 {
				return i
			} else if depth == 0 && strings.ContainsRune("([{<", rune(text[0])) {
				return i + 1
			}
		case depth > 0:
		case r == ',' || r == ';':
			return i
		case r == ' ':
			word = i
		case r == '=' && word > 0:
			return word
		}
	}
	return len(text)
}

// quotedLength goes past the closing mark. One that is escaped or inside a word does not count.
func quotedLength(text, closers string) int {
	escaped := false
	for i, r := range text {
		if !escaped && strings.ContainsRune(closers, r) {
			end := i + utf8.RuneLen(r)
			if next, _ := utf8.DecodeRuneInString(text[end:]); !isWordRune(next) || unicode.In(next, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul) {
				return end
			}
		}
		escaped = r == '\\' && !escaped
	}
	return len(text)
}

// token writes the token that text starts with, and returns its length.
func (m *masker) token(text string) int {
	end, previous := len(text), 'a'
	for i, r := range text {
		// An apostrophe inside a word opens nothing, unless it follows a prefix as in b'bytes'.
		opens := quotes[r] != "" && (r != '\'' || !isWordRune(previous) || i == 1 && strings.ContainsRune("bur", previous))
		if i > 0 && (endsToken(r) || opens) {
			end = i
			break
		}
		previous = r
	}
	if strings.Contains(text[:end], "://") {
		if end = strings.IndexFunc(text, unicode.IsSpace); end < 0 {
			end = len(text)
		}
		m.placeholder("{url}")
		return end
	}
	word := strings.TrimRight(text[:end], ".:!?")
	if kind := variableKind(word); kind != "" {
		m.placeholder(kind)
	} else {
		m.out, m.runEnd = append(m.out, word...), 0
	}
	m.out = append(m.out, text[len(word):end]...)
	return end
}

// variableKind returns the placeholder for a word that is data, or "".
func variableKind(word string) string {
	var digits, letters, hex, capitals int
	for _, r := range word {
		switch {
		case unicode.IsDigit(r):
			digits++
		case unicode.IsLetter(r):
			if letters++; strings.ContainsRune("abcdefABCDEF", r) {
				hex++
			}
			if unicode.IsUpper(r) {
				capitals++
			}
		}
	}
	switch {
	case strings.Index(word, "@") > 0:
		return "{email}"
	case digits > 0 && letters == 0:
		return "{n}"
	case digits > 0, hex == letters && hex >= 8, letters >= 20 && 3*capitals > letters && capitals < letters:
		return "{id}"
	}
	return ""
}

func (m *masker) placeholder(name string) {
	if m.runEnd > 0 && strings.Trim(string(m.out[m.runEnd:]), " ,;") == "" {
		m.out = m.out[:m.runEnd]
		return
	}
	m.out = append(m.out, name...)
	m.runEnd = len(m.out)
}
