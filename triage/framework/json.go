package framework

import (
	"bytes"
	"iter"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// tolerant matches names whatever their case and underscores, so ContentType is also content_type.
var tolerant = json.JoinOptions(
	jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true), json.MatchCaseInsensitiveNames(true))

// decode reports whether data is JSON of T's shape. The decoder bounds its depth.
func decode[T any](data []byte) (T, bool) {
	var value T
	err := json.Unmarshal(data, &value, tolerant)
	return value, err == nil
}

// loose is a field that is zero if it has the wrong type, and does not spoil the others.
type loose[T any] struct{ value T }

func (l *loose[T]) UnmarshalJSON(data []byte) error {
	if value, ok := decode[T](data); ok {
		l.value = value
	}
	return nil
}

// members yields the members of a valid object, or with no names the elements
// of an array. A value lasts until the next is yielded.
func members(container jsontext.Value) iter.Seq2[string, jsontext.Value] {
	return func(yield func(string, jsontext.Value) bool) {
		decoder := jsontext.NewDecoder(bytes.NewBuffer(container), tolerant)
		if _, err := decoder.ReadToken(); err != nil {
			return
		}
		for {
			var name string
			if container.Kind() == '{' {
				token, err := decoder.ReadToken()
				if err != nil || token.Kind() != '"' {
					return
				}
				name = token.String()
			}
			value, err := decoder.ReadValue() // it fails at the closing bracket
			if err != nil || !yield(name, value) {
				return
			}
		}
	}
}
