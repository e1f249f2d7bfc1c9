package triage

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"sync"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"github.com/go-json-experiment/json/jsontext"
)

// Limits on what the conditions of one letter may open of its body. What they
// do not reach into is only checked to be JSON.
const (
	maxOpenedValues = 250_000
	maxOpenedDepth  = 100
)

var (
	errNotJSON      = errors.New("the body is not JSON")
	errBodyTooLarge = errors.New("the condition reaches more than 250,000 values, or 100 levels, into the body")
	byteOrderMark   = []byte("\ufeff") // .NET writes one
)

// jsonNode is a part of a body, which is opened, one level deep, when CEL first reads it.
type jsonNode struct {
	text  []byte
	depth int
	value ref.Val
}

func (s *subject) openBody() ref.Val {
	return s.open(&jsonNode{text: bytes.TrimPrefix(s.letter.Message.Body, byteOrderMark)})
}

// NativeToValue implements types.Adapter for the members of the body.
func (s *subject) NativeToValue(native any) ref.Val {
	node, ok := native.(*jsonNode)
	if !ok {
		return types.DefaultTypeAdapter.NativeToValue(native)
	}
	// A member has been checked already, so the simplest need no decoder.
	switch first := node.text[0]; {
	case node.value != nil:
	case first == '-' || first >= '0' && first <= '9':
		node.value = numberValue(string(node.text))
	case first == '"' && s.letter.BodyIsText && bytes.IndexByte(node.text, '\\') < 0:
		node.value = types.String(node.text[1 : len(node.text)-1])
	default:
		node.value = s.open(node)
	}
	return node.value
}

type jsonReader struct {
	jsontext.Decoder
	input bytes.Buffer // the decoder reads one of these in place
}

var (
	jsonReaders = sync.Pool{New: func() any { return new(jsonReader) }}
	lenientJSON = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
)

func (s *subject) open(node *jsonNode) ref.Val {
	r := jsonReaders.Get().(*jsonReader)
	r.input = *bytes.NewBuffer(node.text)
	r.Reset(&r.input, lenientJSON...)
	value, err := s.read(r, node)
	if err == nil {
		if _, err = r.ReadToken(); errors.Is(err, io.EOF) {
			r.input = bytes.Buffer{}
			r.Reset(&r.input) // lets go of the body
			jsonReaders.Put(r)
			return value
		}
	}
	if !errors.Is(err, errBodyTooLarge) {
		err = errNotJSON
	}
	return types.WrapErr(err)
}

func (s *subject) read(r *jsonReader, node *jsonNode) (ref.Val, error) {
	token, err := r.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		members, object := s.members, s.object
		if node.depth > 0 {
			members = map[string]*jsonNode{}
			object = types.NewMap(s, members)
		}
		for err == nil && r.PeekKind() != '}' {
			if token, err = r.ReadToken(); err == nil {
				name := token.String()
				members[name], err = s.skip(r, node)
			}
		}
		return object, r.end(err)
	case '[':
		var elements []*jsonNode
		for err == nil && r.PeekKind() != ']' {
			var element *jsonNode
			element, err = s.skip(r, node)
			elements = append(elements, element)
		}
		return types.NewList(s, elements), r.end(err)
	case '"':
		return types.String(token.String()), nil
	case '0':
		return numberValue(token.String()), nil
	case 'n':
		return types.NullValue, nil
	default:
		return types.Bool(token.Bool()), nil
	}
}

func (r *jsonReader) end(err error) error {
	if err == nil {
		_, err = r.ReadToken()
	}
	return err
}

// skip checks the next member of parent, and returns it unopened.
func (s *subject) skip(r *jsonReader, parent *jsonNode) (*jsonNode, error) {
	if s.opened++; s.opened > maxOpenedValues || parent.depth >= maxOpenedDepth {
		return nil, errBodyTooLarge
	}
	value, err := r.ReadValue()
	if err != nil {
		return nil, err
	}
	end := int(r.InputOffset())
	node := jsonNode{text: parent.text[end-len(value) : end], depth: parent.depth + 1}
	if s.opened > len(s.nodes) {
		return new(node), nil
	}
	s.nodes[s.opened-1] = node
	return &s.nodes[s.opened-1], nil
}

// numberValue returns a double, as CEL does for JSON, unless that would round an integer.
func numberValue(text string) ref.Val {
	const exact = 1 << 53
	f, _ := strconv.ParseFloat(text, 64) // out of range, it is infinite
	if f >= exact || f <= -exact {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return types.Int(n)
		}
	}
	return types.Double(f)
}
