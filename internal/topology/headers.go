package topology

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// header is a name and its value in JSON.
type header struct{ name, value string }

// headerTest is what a binding of a headers exchange asks for. It also
// describes messages, which have all the headers of the test that they passed.
type headerTest struct {
	wanted []header // by name
	any    bool
	// usesX is true if it looks at headers that start with x-, which the broker adds as a message dies.
	usesX bool
}

func newHeaderTest(arguments Table) *headerTest {
	mode, _ := arguments.text("x-match")
	t := &headerTest{any: strings.HasPrefix(mode, "any")}
	for name, value := range arguments {
		isX := strings.HasPrefix(name, "x-")
		if name == "x-match" || isX && !strings.HasSuffix(mode, "-with-x") {
			continue
		}
		text, _ := json.Marshal(value) // it came from JSON
		t.wanted, t.usesX = append(t.wanted, header{name, string(text)}), t.usesX || isX
	}
	slices.SortFunc(t.wanted, func(a, b header) int { return cmp.Compare(a.name, b.name) })
	return t
}

// kinds returns each least set of headers that passes the test.
func (t *headerTest) kinds() []*headerTest {
	if t == nil || len(t.wanted) == 0 {
		return []*headerTest{nil}
	}
	if !t.any {
		return []*headerTest{t}
	}
	kinds := make([]*headerTest, len(t.wanted))
	for i := range t.wanted {
		kinds[i] = &headerTest{wanted: t.wanted[i : i+1]}
	}
	return kinds
}

func (t *headerTest) list() []header {
	if t == nil {
		return nil
	}
	return t.wanted
}

// passes tries a message that has only the given headers. A null value asks only that the header be there.
func (t *headerTest) passes(has []header) bool {
	met := 0
	for _, want := range t.wanted {
		met += count(slices.ContainsFunc(has, func(h header) bool { return h.name == want.name && (h == want || want.value == "null") }))
	}
	return t.any && met > 0 || !t.any && met == len(t.wanted)
}

// bindingIndex finds the bindings of one exchange that a message can match.
type bindingIndex struct {
	byKey    keyIndex
	byHeader map[header][]*Binding // those that ask for none are under the zero value
	usesX    bool
}

func newBindingIndex(x *Exchange) *bindingIndex {
	index := &bindingIndex{byHeader: map[header][]*Binding{}}
	for _, b := range x.Bindings {
		if b.headers == nil {
			index.byKey.add(b)
			continue
		}
		index.usesX = index.usesX || b.headers.usesX
		under := b.headers.wanted
		if len(under) == 0 {
			under = []header{{}}
		} else if !b.headers.any { // any one will do, so take the rarest
			under = []header{slices.MinFunc(under, func(a, b header) int { return len(index.byHeader[a]) - len(index.byHeader[b]) })}
		}
		for _, h := range under {
			index.byHeader[h] = append(index.byHeader[h], b)
		}
	}
	return index
}

func (index *bindingIndex) findByHeaders(has []header) (found []*Binding, steps int) {
	try := func(h header) {
		for _, b := range index.byHeader[h] {
			if steps++; b.headers.passes(has) {
				found = append(found, b)
			}
		}
	}
	try(header{})
	for _, h := range has {
		try(h)
		try(header{h.name, "null"})
	}
	return found, steps
}
