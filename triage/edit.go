package triage

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"coroner/triage/wire"
)

// Draft is a letter's message as its consumer would get it, to be changed before it is sent.
type Draft struct {
	RoutingKey string
	Body       []byte
	header     wire.Header
}

// NewDraft starts from the message that Resend would give.
func NewDraft(dlq string, m Message, own *OwnHeaders) (Draft, error) {
	out, err := Resend(dlq, m, SendID{}, "", own)
	header, _ := wire.ParseHeader(string(out.Header))
	return Draft{out.RoutingKey, out.Body, header}, err
}

// Message returns the draft as a message. Resend leaves it as it is if CheckSendable passes.
func (d *Draft) Message() Message {
	return Message{RoutingKey: d.RoutingKey, Header: string(d.header.Append(nil, len(d.Body))), Body: d.Body}
}

// CheckSendable fails if the draft would not be sent as it is, since Resend takes the marks of a failure off a copy too.
func (d *Draft) CheckSendable(own *OwnHeaders) error {
	out, err := Resend("", d.Message(), SendID{}, d.header.UserID, own)
	if err != nil {
		return fmt.Errorf("the copy cannot be sent: %w", err)
	}
	sent, _ := wire.ParseHeader(string(out.Header))
	var changes []string
	if names := differingHeaders(d.header.Headers, sent.Headers); len(names) > 0 {
		changes = append(changes, "the headers "+Clip(CleanText(strings.Join(names, ", ")), 300))
	}
	if out.RoutingKey != d.RoutingKey {
		changes = append(changes, "the routing key")
	}
	if !bytes.Equal(out.Body, d.Body) {
		changes = append(changes, "the body")
	}
	if sent.Headers = d.header.Headers; !bytes.Equal(sent.Append(nil, 0), d.header.Append(nil, 0)) {
		changes = append(changes, "the properties")
	}
	if len(changes) > 0 {
		return fmt.Errorf("the copy would not be sent as shown: it has the marks of a failure, and taking those off changes %s; leave them out", strings.Join(changes, " and "))
	}
	return nil
}

// differingHeaders returns the sorted names of those that only one table has, or that differ.
func differingHeaders(a, b wire.Table) (names []string) {
	values := map[string][2]string{}
	for side, table := range []wire.Table{a, b} {
		for name, value := range table.Fields() {
			both := values[name]
			both[side] = string(value.Append(nil))
			values[name] = both
		}
	}
	for name, both := range values {
		if both[0] != both[1] {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// ReplaceBody takes a new body. It refuses one that is not JSON in place of one
// that is, and drops a byte order mark that an editor has added to such a body.
func (d *Draft) ReplaceBody(body []byte) error {
	if json.Valid(d.Body) {
		body = bytes.TrimPrefix(body, byteOrderMark)
		if err := checkJSON("the new body", body); err != nil {
			return err
		}
	}
	d.Body = body
	return nil
}

// Difference returns what has changed since before, as a unified diff, or "".
func (d *Draft) Difference(before *Draft) string {
	const compared = 1 << 20
	body := udiff.Unified("body", "body, edited", NewPreview(before.Body, compared).Text+"\n", NewPreview(d.Body, compared).Text+"\n")
	if body == "" && !bytes.Equal(before.Body, d.Body) {
		body = fmt.Sprintf("The body goes from %d bytes to %d. It differs in spacing, or past the first MiB.\n", len(before.Body), len(d.Body))
	}
	return udiff.Unified("headers", "headers, edited", string(before.Headers()), string(d.Headers())) + body
}

// HasText reports whether the body can be changed as text.
func (d *Draft) HasText() bool { return isText(string(d.Body)) }

func checkJSON(what string, document []byte) error {
	if !isText(string(document)) {
		return fmt.Errorf("%s must be JSON, and is not even UTF-8; save it as that", what)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(document, new(json.RawMessage))); ok {
		return fmt.Errorf("%s must be JSON, and on line %d is not: %w", what, 1+bytes.Count(document[:max(syntax.Offset-1, 0)], []byte("\n")), syntax)
	}
	return nil
}

// Headers returns a JSON object with a line for each header whose name is text. The others cannot be changed.
func (d *Draft) Headers() []byte {
	text := []byte("{")
	for name, value := range d.header.Headers.Fields() {
		if isText(name) {
			text = append(appendString(append(appendComma(text), "\n  "...), name), ": "...)
			text = appendValueJSON(text, value, 1)
		}
	}
	return append(text, "\n}\n"...)
}

// ReplaceHeaders takes an object such as Headers gives. A header whose JSON is
// unchanged keeps its bytes, and one that is changed keeps its type if it can.
func (d *Draft) ReplaceHeaders(document []byte) error {
	document = bytes.TrimPrefix(document, byteOrderMark)
	if err := checkJSON("the headers", document); err != nil {
		return err
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(document, &members) != nil || members == nil {
		return errors.New(`the headers are not a JSON object; write them as {"tenant": "eu"}`)
	}
	fields, err := tableFromJSON(d.header.Headers, members, 1)
	if err == nil {
		d.header.Headers = wire.Table(fields)
	}
	return err
}

// SetHeader sets one header from text. A new one is a string.
func (d *Draft) SetHeader(name, text string) error {
	document := json.RawMessage(text)
	old := d.header.Headers.Get(name)
	if _, isText := old.Text(); isText || old.Kind() == 0 || !json.Valid(document) {
		document = appendString(nil, text)
	}
	value, err := valueFromJSON(old, document, 1)
	if err == nil {
		err = checkHeaderName(name)
	}
	if err != nil {
		return fmt.Errorf("the header %.60q %w", name, err)
	}
	d.RemoveHeader(name)
	d.header.Headers += wire.Table(wire.AppendField(nil, name, value))
	return nil
}

// RemoveHeader reports whether the draft had it.
func (d *Draft) RemoveHeader(name string) bool {
	before := d.header.Headers
	d.header.Headers = wire.Table(before.AppendWithout(nil, func(other string) bool { return other == name }))
	return d.header.Headers != before
}

func checkHeaderName(name string) error {
	switch {
	case name == "" || len(name) > wire.MaxShort:
		return fmt.Errorf("needs a name of 1 to %d bytes", wire.MaxShort)
	case isSpent(name):
		return errors.New("is one that Coroner removes from every message; leave it out")
	}
	return nil
}

func tableFromJSON(old wire.Table, members map[string]json.RawMessage, depth int) (fields []byte, err error) {
	add := func(name string, was wire.Value, document json.RawMessage) {
		value, valueErr := valueFromJSON(was, document, depth)
		if was.Kind() == 0 && valueErr == nil && (depth == 1 || len(name) > wire.MaxShort) {
			valueErr = checkHeaderName(name)
		}
		if valueErr != nil && err == nil {
			err = fmt.Errorf("the header %.60q %w", name, valueErr)
		} else if err == nil {
			fields = wire.AppendField(fields, name, value)
		}
	}
	for name, was := range old.Fields() {
		if depth == 1 && !isText(name) {
			fields = wire.AppendField(fields, name, was)
		} else if document, kept := members[CleanText(name)]; kept {
			delete(members, CleanText(name))
			add(name, was, document)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		add(name, wire.Value{}, members[name])
	}
	return fields, err
}

func valueFromJSON(was wire.Value, document json.RawMessage, depth int) (wire.Value, error) {
	var compact bytes.Buffer
	_ = json.Compact(&compact, document) // it is valid
	document = compact.Bytes()
	if was.Kind() != 0 && bytes.Equal(document, appendValueJSON(nil, was, depth)) {
		return was, nil
	}
	if depth > maxJSONDepth {
		return was, fmt.Errorf("is nested more than %d deep", maxJSONDepth)
	}
	switch document[0] {
	case 'n':
		return wire.Void(), nil
	case 't', 'f':
		return wire.Bool(document[0] == 't'), nil
	case '"':
		var text string
		_ = json.Unmarshal(document, &text)
		if at, err := time.Parse(time.RFC3339, text); err == nil && was.Kind() == wire.KindTimestamp {
			return wire.Int(wire.KindTimestamp, at.Unix()), nil
		} else if was.Kind() == wire.KindBytes {
			return wire.Bytes([]byte(text)), nil
		}
		return wire.String(text), nil
	case '[':
		return arrayFromJSON(was, document, depth)
	case '{':
		var members map[string]json.RawMessage
		_ = json.Unmarshal(document, &members)
		if encoded := members["base64"]; was.Kind() == wire.KindBytes && len(members) == 1 && encoded != nil {
			raw, err := base64.StdEncoding.DecodeString(string(bytes.Trim(encoded, `"`)))
			return wire.Bytes(raw), err
		}
		old, _ := was.Table()
		fields, err := tableFromJSON(old, members, depth+1)
		return wire.Nested(fields), err
	}
	return numberFromJSON(was.Kind(), string(document))
}

func arrayFromJSON(was wire.Value, document json.RawMessage, depth int) (wire.Value, error) {
	var members []json.RawMessage
	_ = json.Unmarshal(document, &members)
	old := slices.Collect(was.Elements())
	old = append(old, make([]wire.Value, max(len(members)-len(old), 0))...)
	var elements []byte
	for i, member := range members {
		value, err := valueFromJSON(old[i], member, depth+1)
		if err != nil {
			return value, err
		}
		elements = value.Append(elements)
	}
	return wire.Array(elements), nil
}

func numberFromJSON(was wire.Kind, text string) (wire.Value, error) {
	f, err := strconv.ParseFloat(text, 64)
	n, wholeErr := strconv.ParseInt(text, 10, 64)
	isWhole := wholeErr == nil
	switch {
	case err != nil:
		return wire.Value{}, errors.New("has a number that is too large")
	case was == wire.KindFloat32 && math.Abs(f) <= math.MaxFloat32:
		return wire.Float32(float32(f)), nil
	case was == wire.KindFloat64 || !isWhole:
		return wire.Float64(f), nil
	}
	if same := wire.Int(was, n); same.Kind() != 0 {
		return same, nil
	}
	return wire.Int(wire.KindInt64, n), nil
}
