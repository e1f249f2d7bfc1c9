package triage

import (
	"bytes"
	"compress/gzip"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"coroner/triage/wire"
)

// Death is one entry of a message's x-death.
type Death struct {
	Reason     string    `json:"reason"`
	Queue      string    `json:"queue"`
	Count      int64     `json:"count"`
	Time       time.Time `json:"time,omitzero"` // of the first of them
	Exchange   string    `json:"exchange"`
	RoutingKey string    `json:"routing_key"`
}

// Deaths returns the entries in a content-header frame, oldest first.
func Deaths(frame string) []Death {
	header, _ := wire.ParseHeader(frame)
	deaths := []Death{}
	for entry := range readRecord(header.Headers).deaths.Elements() {
		if d, ok := readDeath(entry); ok {
			deaths = append(deaths, Death{cleanName(d.Reason), cleanName(d.Queue), d.count, d.time, cleanName(d.exchange), cleanName(d.routingKey)})
		}
	}
	slices.Reverse(deaths)
	slices.SortStableFunc(deaths, func(a, b Death) int { return a.Time.Compare(b.Time) })
	return deaths
}

// RetryTime returns how long a message spent in retry delay queues, at most a day.
// The broker records only the first time of each kind of death, and only to the
// second, so each wait is taken to be a second longer than the first seems.
func RetryTime(deaths []Death) (total time.Duration) {
	rejected := slices.IndexFunc(deaths, func(d Death) bool { return Reason(d.Reason) == Rejected })
	if rejected < 0 || deaths[rejected].Time.IsZero() {
		return 0
	}
	previous, before := deaths[rejected], time.Duration(0)
	for _, d := range deaths {
		switch {
		case Reason(d.Reason) != Expired || d.Queue == deaths[rejected].Queue || d.Time.IsZero():
		case d.Time.Before(deaths[rejected].Time):
			// The consumer sent it to wait, and rejected it only on the last try. The first wait is not on record.
			before = max(before, min(deaths[rejected].Time.Sub(d.Time)+time.Second, day)*time.Duration(min(d.Count, 2)))
		default:
			wait := min(d.Time.Sub(previous.Time), day) + time.Second
			total, previous = min(total+wait*time.Duration(min(d.Count, 100_000)), day), d
		}
	}
	return min(total+before, day)
}

// Field is a header with its AMQP type.
type Field struct {
	Name  string          `json:"name"`
	Type  string          `json:"type"`
	Value json.RawMessage `json:"value,omitzero"`
}

// Text returns a string as it is, so that a stack trace keeps its lines, and any other value as JSON.
func (f Field) Text() (text string) {
	if json.Unmarshal(f.Value, &text) != nil || f.Type == kindNames[wire.KindVoid] {
		return string(f.Value)
	}
	return text
}

// IsTrace reports whether the header seems to hold a stack trace, by its name or by its indented lines.
func (f Field) IsTrace() bool {
	text, name := f.Text(), strings.ToLower(f.Name)
	return strings.Contains(text, "\n") && (strings.Contains(name, "stack") || strings.Contains(name, "trace") || traceLine.MatchString(text))
}

var traceLine = regexp.MustCompile(`\n[ \t]+(at|File) `)

var kindNames = map[wire.Kind]string{
	wire.KindBool: "bool", wire.KindInt8: "int8", wire.KindUint8: "uint8", wire.KindInt16: "int16", wire.KindUint16: "uint16",
	wire.KindInt32: "int32", wire.KindUint32: "uint32", wire.KindInt64: "int64", wire.KindLong: "int64",
	wire.KindFloat32: "float32", wire.KindFloat64: "float64", wire.KindDecimal: "decimal", wire.KindTimestamp: "timestamp",
	wire.KindString: "string", wire.KindBytes: "bytes", wire.KindArray: "array", wire.KindTable: "table", wire.KindVoid: "void",
}

// Fields returns the headers in a content-header frame, in its order.
func Fields(frame string) []Field {
	header, _ := wire.ParseHeader(frame)
	fields := []Field{}
	for name, value := range header.Headers.Fields() {
		fields = append(fields, Field{CleanText(name), kindNames[value.Kind()], appendValueJSON(nil, value, 1)})
	}
	return fields
}

// Preview is a body made readable.
type Preview struct {
	Text     string `json:"text"` // may hold control characters
	Form     string `json:"form"` // JSON, text or binary
	Unzipped bool   `json:"unzipped"`
	Cut      bool   `json:"cut"`
}

const (
	// maxUnzipped bounds what a compressed body may become.
	maxUnzipped = 16 << 20
	// Indenting takes room in proportion to depth, so a document that is mostly brackets is left as it is.
	maxIndentedDepth = 64
)

// NewPreview shows up to about limit bytes of a body.
func NewPreview(body []byte, limit int) Preview { return PreviewStart(body, len(body), limit) }

// PreviewStart is NewPreview given only the start of a body of size bytes.
func PreviewStart(body []byte, size, limit int) (p Preview) {
	p.Cut = len(body) < size
	if zipped, err := gzip.NewReader(bytes.NewReader(body)); err == nil {
		most := maxUnzipped
		if p.Cut {
			most = limit
		}
		if plain, err := io.ReadAll(io.LimitReader(zipped, int64(most)+1)); err == nil || p.Cut && errors.Is(err, io.ErrUnexpectedEOF) {
			body, p.Unzipped, p.Cut = plain[:min(len(plain), most)], true, p.Cut || len(plain) > most
		}
	}
	for cut := 1; p.Cut && cut < utf8.UTFMax && cut <= len(body); cut++ { // drop half a character
		if last := body[len(body)-cut:]; utf8.RuneStart(last[0]) && !utf8.FullRune(last) {
			body = body[:len(body)-cut]
			break
		}
	}
	switch indented, isJSON := indentStart(bytes.TrimPrefix(body, byteOrderMark), limit); {
	case isJSON:
		p.Form, p.Text = "JSON", indented
	case isText(string(body)):
		p.Form, p.Text = "text", string(body)
	default:
		shown := min(len(body), limit/5) // a dump is five times as long
		p.Form, p.Text, p.Cut = "binary", hex.Dump(body[:shown]), p.Cut || shown < len(body)
		return p
	}
	p.Cut, p.Text = p.Cut || len(p.Text) > limit, Clip(p.Text, limit)
	return p
}

// indentStart indents a JSON document. If that takes over limit bytes, the text is right only that far.
func indentStart(document []byte, limit int) (text string, ok bool) {
	if len(document) > 4<<20 || !json.Valid(document) {
		return "", false
	}
	var closers []byte // of what is open, outermost first
	var previous byte
	inString, spaces := false, 0 // no more than indenting adds, and about half of that or more
	for i := 0; i < len(document); i++ {
		c := document[i]
		switch {
		case c == '"':
			inString = !inString
		case c == '\\':
			i++
		case inString || c <= ' ':
			continue
		case c == '[' || c == '{':
			if closers = append(closers, c+']'-'['); len(closers) > maxIndentedDepth {
				return "", false
			}
		case c == ']' || c == '}':
			if closers = closers[:len(closers)-1]; previous != '[' && previous != '{' {
				spaces += 2 * len(closers)
			}
		case c == ',' && spaces > limit:
			slices.Reverse(closers)
			document = slices.Concat(document[:i], closers)
			i = len(document)
		case c == ',':
			spaces += 2 * len(closers)
		}
		previous = c
	}
	var indented bytes.Buffer
	err := json.Indent(&indented, document, "", "  ")
	return indented.String(), err == nil
}

// Inert escapes what a terminal would act on, or a reader would not see.
func Inert(text string) string { return Escape(text, "", goEscape) }

// InertLines is Inert for text that keeps its lines and tabs.
func InertLines(text string) string {
	return Escape(strings.ReplaceAll(text, "\r\n", "\n"), "\n\t", goEscape)
}

func goEscape(r rune) string { return strings.Trim(strconv.QuoteRune(r), "'") }

// Escape spells out each character that is not printable, nor in keep.
func Escape(text, keep string, spell func(rune) string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) || strings.ContainsRune(keep, r) {
			b.WriteRune(r)
		} else {
			b.WriteString(spell(r))
		}
	}
	return b.String()
}

// Ago says roughly how long ago a time was.
func Ago(t, now time.Time) string {
	d := now.Sub(t)
	for _, unit := range []time.Duration{day, time.Hour, time.Minute} {
		if d >= 2*unit {
			return strconv.Itoa(int(d/unit)) + FormatDuration(unit)[1:] + " ago"
		}
	}
	return strconv.Itoa(max(int(d.Seconds()), 0)) + "s ago"
}
