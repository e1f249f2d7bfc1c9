package triage

import (
	"math"
	"sync"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"coroner/triage/wire"
)

// subject is a letter as rules see it. Each part is worked out when a rule first asks for it.
type subject struct {
	dlq    DLQ
	letter *Letter

	parsed   wire.Header
	isParsed bool
	values   []ref.Val // by index in variables
	opened   int       // how many values of the body have been laid out

	// The top levels of the headers and of the body are reused from letter to letter.
	fields          map[string]wire.Value
	members         map[string]*jsonNode
	nodes           []jsonNode
	headers, object ref.Val // fields and members, for CEL
}

// reusedMembers is the most members of a header table or a body for which a subject is reused.
const reusedMembers = 128

var subjects = sync.Pool{New: func() any {
	s := &subject{
		values: make([]ref.Val, len(variables)), nodes: make([]jsonNode, reusedMembers),
		fields: map[string]wire.Value{}, members: map[string]*jsonNode{},
	}
	s.headers, s.object = types.NewMap(headerAdapter{}, s.fields), types.NewMap(s, s.members)
	return s
}}

func newSubject(dlq DLQ, letter *Letter) *subject {
	s := subjects.Get().(*subject)
	s.dlq, s.letter = dlq, letter
	return s
}

func (s *subject) release() {
	if len(s.fields) > reusedMembers || len(s.members) > reusedMembers {
		return
	}
	clear(s.values)
	clear(s.fields)
	clear(s.members)
	clear(s.nodes[:min(s.opened, len(s.nodes))])
	s.letter, s.parsed, s.isParsed, s.opened = nil, wire.Header{}, false, 0
	subjects.Put(s)
}

// withHeader fills in parsed and fields.
func (s *subject) withHeader() *subject {
	if !s.isParsed {
		s.parsed, _ = wire.ParseHeader(s.letter.Message.Header)
		s.isParsed = true
		addFields(s.fields, s.parsed.Headers)
	}
	return s
}

// variable is a name that a condition may use.
type variable struct {
	name  string
	kind  *cel.Type
	value func(*subject) ref.Val
}

func textVariable(name string, value func(*subject) string) variable {
	return variable{name, cel.StringType, func(s *subject) ref.Val { return types.String(value(s)) }}
}

var variables = []variable{
	textVariable("source", func(s *subject) string { return s.dlq.Source }),
	textVariable("vhost", func(s *subject) string { return s.dlq.Vhost }),
	textVariable("dlq", func(s *subject) string { return s.dlq.Queue }),
	textVariable("reason", func(s *subject) string { return string(s.letter.Reason) }),
	textVariable("origin", func(s *subject) string { return s.letter.Origin }),
	textVariable("exchange", func(s *subject) string { return s.letter.Exchange }),
	textVariable("routing_key", func(s *subject) string { return s.letter.RoutingKey }),
	{"died_at", cel.TimestampType, func(s *subject) ref.Val {
		if s.letter.DiedAt.IsZero() {
			return types.NewErrFromString("the time of death is not recorded")
		}
		return types.Timestamp{Time: s.letter.DiedAt}
	}},
	{"death_count", cel.IntType, func(s *subject) ref.Val { return types.Int(s.letter.DeathCount) }},
	{"looping", cel.BoolType, func(s *subject) ref.Val { return types.Bool(s.letter.Looping) }},
	{"attempt", cel.IntType, func(s *subject) ref.Val { return types.Int(s.letter.Attempt) }},
	textVariable("message_id", func(s *subject) string { return s.letter.MessageID }),
	textVariable("correlation_id", func(s *subject) string { return s.letter.CorrelationID }),
	textVariable("message_type", func(s *subject) string { return s.letter.MessageType }),
	textVariable("content_type", func(s *subject) string { return s.letter.ContentType }),
	textVariable("error_type", func(s *subject) string { return s.letter.ErrorType }),
	textVariable("error_message", func(s *subject) string { return s.letter.ErrorMessage }),
	{"properties", cel.MapType(cel.StringType, cel.DynType), func(s *subject) ref.Val {
		return types.NewMap(types.DefaultTypeAdapter, propertyValues(&s.withHeader().parsed))
	}},
	{"headers", cel.MapType(cel.StringType, cel.DynType), func(s *subject) ref.Val { return s.withHeader().headers }},
	{"body", cel.DynType, (*subject).openBody},
	{"body_text", cel.StringType, func(s *subject) ref.Val {
		if !s.letter.BodyIsText {
			return types.NewErrFromString("the body is not text")
		}
		return types.String(s.letter.Message.Body)
	}},
	{"body_size", cel.IntType, func(s *subject) ref.Val { return types.Int(len(s.letter.Message.Body)) }},
}

var variableIndex = func() map[string]int {
	index := map[string]int{}
	for i, v := range variables {
		index[v.name] = i
	}
	return index
}()

// ResolveName implements cel.Activation.
func (s *subject) ResolveName(name string) (any, bool) {
	i, found := variableIndex[name]
	if !found {
		return nil, false
	}
	if s.values[i] == nil {
		s.values[i] = variables[i].value(s)
	}
	return s.values[i], true
}

// Parent implements cel.Activation.
func (*subject) Parent() cel.Activation { return nil }

var emptyHeader wire.Header

// propertyValues has every property, so that asking about an absent one does not fail.
func propertyValues(h *wire.Header) map[string]ref.Val {
	text := func(s string) ref.Val { return types.String(CleanText(s)) }
	return map[string]ref.Val{
		"app_id": text(h.AppID), "content_encoding": text(h.ContentEncoding), "content_type": text(h.ContentType),
		"correlation_id": text(h.CorrelationID), "delivery_mode": types.Int(h.DeliveryMode), "expiration": text(h.Expiration),
		"message_id": text(h.MessageID), "priority": types.Int(h.Priority), "reply_to": text(h.ReplyTo),
		"timestamp": timeValue(h.Timestamp), "type": text(h.Type), "user_id": text(h.UserID),
	}
}

func timeValue(seconds int64) ref.Val {
	if !isCalendarTime(seconds) {
		return types.Int(seconds)
	}
	return types.Timestamp{Time: time.Unix(seconds, 0).UTC()}
}

func addFields(fields map[string]wire.Value, table wire.Table) map[string]wire.Value {
	for name, value := range table.Fields() {
		fields[CleanText(name)] = value
	}
	return fields
}

// headerAdapter converts a header's value when CEL reads it.
type headerAdapter struct{}

func (a headerAdapter) NativeToValue(native any) ref.Val {
	v, ok := native.(wire.Value)
	if !ok {
		return types.DefaultTypeAdapter.NativeToValue(native)
	}
	n, _ := v.Int()
	switch v.Kind() {
	case wire.KindString, wire.KindBytes:
		if text, ok := scalarText(v); ok {
			return types.String(text)
		}
		raw, _ := v.Text()
		return types.Bytes(raw)
	case wire.KindTable:
		table, _ := v.Table()
		return types.NewMap(a, addFields(map[string]wire.Value{}, table))
	case wire.KindArray:
		var elements []wire.Value
		for element := range v.Elements() {
			elements = append(elements, element)
		}
		return types.NewList(a, elements)
	case wire.KindBool:
		b, _ := v.Bool()
		return types.Bool(b)
	case wire.KindFloat32, wire.KindFloat64:
		f, _ := v.Float()
		return types.Double(f)
	case wire.KindDecimal:
		digits, scale, _ := v.Decimal()
		return types.Double(float64(digits) / math.Pow10(int(scale)))
	case wire.KindTimestamp:
		return timeValue(n)
	case wire.KindVoid:
		return types.NullValue
	default:
		return types.Int(n)
	}
}
