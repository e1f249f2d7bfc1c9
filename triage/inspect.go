package triage

import (
	"bytes"
	"compress/gzip"
	"encoding/hex"
	"encoding/json"
	"io"
	"slices"
	"time"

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
	Value json.RawMessage `json:"value"`
}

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
	Text     string // may hold control characters
	Form     string // JSON, text or binary
	Unzipped bool
	Cut      bool
}

const (
	// maxUnzipped bounds what a compressed body may become.
	maxUnzipped = 16 << 20
	// Indenting takes room in proportion to depth, so a document that is mostly brackets is left as it is.
	maxIndentedDepth = 64
)

// NewPreview shows up to about limit bytes of a body.
func NewPreview(body []byte, limit int) (p Preview) {
	if zipped, err := gzip.NewReader(bytes.NewReader(body)); err == nil {
		if plain, err := io.ReadAll(io.LimitReader(zipped, maxUnzipped+1)); err == nil {
			body, p.Unzipped, p.Cut = plain[:min(len(plain), maxUnzipped)], true, len(plain) > maxUnzipped
		}
	}
	var indented bytes.Buffer
	switch document := bytes.TrimPrefix(body, byteOrderMark); {
	case len(body) <= 4<<20 && nesting(document) <= maxIndentedDepth && json.Indent(&indented, document, "", "  ") == nil:
		p.Form, p.Text = "JSON", indented.String()
	case isText(string(body)) || p.Cut && isText(string(bytes.ToValidUTF8(body, nil))):
		p.Form, p.Text = "text", string(body)
	default:
		shown := min(len(body), limit/5) // a dump is five times as long
		p.Form, p.Text, p.Cut = "binary", hex.Dump(body[:shown]), p.Cut || shown < len(body)
		return p
	}
	p.Cut, p.Text = p.Cut || len(p.Text) > limit, Clip(p.Text, limit)
	return p
}

// nesting is roughly the depth of a JSON document: it counts brackets in strings too.
func nesting(document []byte) (deepest int) {
	depth := 0
	for _, c := range document {
		switch c {
		case '[', '{':
			depth++
			deepest = max(deepest, depth)
		case ']', '}':
			depth = max(depth-1, 0)
		}
	}
	return deepest
}
