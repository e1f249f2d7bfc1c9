package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/tabindent"
)

// Limits on the file.
const (
	maxFileBytes = 4 << 20
	maxValues    = 500_000 // with aliases expanded
	maxMerges    = 20      // one inside another
	maxProblems  = 20      // that are shown
)

// document is a YAML file being read. It gathers every problem, so that one run shows them all.
type document struct {
	path     string
	problems []remark
	warnings []remark
	values   int
}

type remark struct {
	line       int
	path, text string
}

func (d *document) format(remarks []remark) []string {
	slices.SortStableFunc(remarks, func(a, b remark) int { return cmp.Compare(a.line, b.line) })
	// An anchor that is used twice is at fault once.
	remarks = slices.CompactFunc(remarks, func(a, b remark) bool { return a.line == b.line && a.text == b.text })
	lines := make([]string, len(remarks))
	for i, r := range remarks {
		lines[i] = fmt.Sprintf("%s:%d: %s %s", d.path, max(r.line, 1), cmp.Or(r.path, "the file"), r.text)
	}
	return lines
}

// err has a line for each problem.
func (d *document) err() error {
	if d.values > maxValues {
		return fmt.Errorf("%s: the file has over %d values with its aliases expanded; use globs in place of long lists", d.path, maxValues)
	}
	lines := d.format(d.problems)
	if more := len(lines) - maxProblems; more > 0 {
		lines = append(lines[:maxProblems], fmt.Sprintf("%s: and %d more", d.path, more))
	}
	if len(lines) == 0 {
		return nil
	}
	return errors.New(strings.Join(lines, "\n"))
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	var data []byte
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	}
	if err != nil {
		return nil, fmt.Errorf("the config file cannot be read: %w; check its path and permissions", err)
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s: the file is over %d MiB; check that it is the config file", path, maxFileBytes>>20)
	}
	return data, nil
}

// parse returns the top of the file, which is absent if that is empty or not YAML.
func (d *document) parse(data []byte) node {
	top := node{document: d}
	loader, err := yaml.NewLoader(bytes.NewReader(data), yaml.WithPlugin(tabindent.New()))
	for err == nil {
		var next yaml.Node
		if err = loader.Load(&next); err != nil || len(next.Content) == 0 || isNull(next.Content[0]) {
			continue
		}
		content := top.child("", next.Content[0])
		if top.given() {
			content.refuse("has a second document; remove the --- before this line")
			break
		}
		top = content
	}
	if err == nil || errors.Is(err, io.EOF) {
		return top
	}
	problem := remark{text: "is not YAML: " + err.Error()}
	if syntax, ok := errors.AsType[*yaml.LoadError](err); ok {
		problem = remark{line: syntax.Mark.Line, text: "is not YAML: " + syntax.Message}
		if begun := syntax.ContextMark.Line; begun > 0 && begun != problem.line {
			problem.text += fmt.Sprintf(", in what starts on line %d", begun)
		}
	}
	problem.text += "; " + syntaxRemedy(data)
	d.problems = append(d.problems, problem)
	return node{document: d}
}

// syntaxRemedy looks first for what a file picks up when it is pasted from a page.
func syntaxRemedy(data []byte) string {
	switch {
	case bytes.Contains(data, []byte("```")):
		return "remove the lines with ```"
	case bytes.Contains(data, []byte("\u00a0")):
		return "replace its no-break spaces (U+00A0) with plain ones"
	}
	return `indent with spaces, save it as UTF-8, and put quotes around a value that starts with * or !, or holds ${, ": " or " #"`
}

// node is a place in the document. Its value may be absent, and then so is all that is read from it.
type node struct {
	*document
	value *yaml.Node
	name  string // as routes[2].match
	line  int
}

func (n node) child(name string, value *yaml.Node) node {
	c := node{n.document, cmp.Or(value.Alias, value), name, value.Line}
	if n.values++; n.values > maxValues {
		c.value = nil
	} else if tag := c.value.Tag; strings.HasPrefix(tag, "!") && !strings.HasPrefix(tag, "!!") {
		c.refuse("starts with !, which YAML reads as a tag; put the value in quotes")
		c.value = nil
	}
	return c
}

func (n node) given() bool { return n.value != nil }

func isNull(value *yaml.Node) bool {
	return value.Kind == yaml.ScalarNode && value.ShortTag() == "!!null"
}

// blank is true also for a key with nothing after it.
func (n node) blank() bool { return n.value == nil || isNull(n.value) }

func (n node) is(kind yaml.Kind) bool { return !n.blank() && n.value.Kind == kind }

// refuse and warn complete a sentence that starts with the node's name.
func (n node) refuse(format string, args ...any) {
	n.problems = append(n.problems, remark{n.line, n.name, fmt.Sprintf(format, args...)})
}

func (n node) warn(format string, args ...any) {
	n.warnings = append(n.warnings, remark{n.line, n.name, fmt.Sprintf(format, args...)})
}

// items returns the members of a list. One value stands for a list of one.
func (n node) items() []node {
	switch {
	case n.blank():
		return nil
	case !n.is(yaml.SequenceNode):
		return []node{n}
	}
	var items []node
	for i, item := range n.value.Content {
		items = append(items, n.child(fmt.Sprintf("%s[%d]", n.name, i), item))
	}
	return items
}

// entry is a key and its value.
type entry struct {
	key string
	node
}

// plainKey matches a key that is safe to quote. Others can be part of a URL that YAML has split.
var plainKey = regexp.MustCompile(`^[\pL\pN_ .-]+$`)

// entries returns the members of a mapping in order, followed by those merged into it with <<.
func (n node) entries(example string) []entry { return n.mergedEntries(example, 0) }

func (n node) mergedEntries(example string, depth int) (entries []entry) {
	switch {
	case n.blank():
		return nil
	case !n.is(yaml.MappingNode):
		n.refuse("must hold keys and values; write it as %s", example)
		return nil
	case depth > maxMerges:
		n.refuse("merges more than %d levels deep, or into itself; write some keys out", maxMerges)
		return nil
	}
	var merged []entry
	lines := map[string]int{}
	for pair := range slices.Chunk(n.value.Content, 2) {
		key := cmp.Or(pair[0].Alias, pair[0]).Value
		if pair[0].ShortTag() == "!!merge" {
			for _, other := range n.child(n.name, pair[1]).items() {
				other.name = n.name
				merged = append(merged, other.mergedEntries(example, depth+1)...)
			}
			continue
		}
		name := key
		if len(key) > 64 || !plainKey.MatchString(key) {
			name = "(key)"
		}
		e := entry{key, n.child(strings.TrimPrefix(n.name+"."+name, "."), pair[1])}
		e.line = pair[0].Line
		if first, repeated := lines[key]; repeated {
			e.refuse("is also on line %d; keep one, with a list if it takes several values", first)
			continue
		}
		lines[key], entries = e.line, append(entries, e)
	}
	for _, e := range merged {
		if _, overridden := lines[e.key]; !overridden {
			lines[e.key], entries = e.line, append(entries, e)
		}
	}
	return entries
}

// fields is the members of a mapping whose keys are fixed.
type fields struct {
	node
	members map[string]node
}

// fields refuses all but the known keys.
func (n node) fields(known ...string) fields {
	f := fields{n, map[string]node{}}
	for _, e := range n.entries("{" + known[0] + ": ...}") {
		switch {
		case slices.Contains(known, e.key):
			f.members[e.key] = e.node
		case n.name == "" && (strings.HasPrefix(e.key, "x-") || e.given() && e.value.Anchor != "" && nearest(e.key, known) == ""):
			// It only holds anchors.
		default:
			e.refuse("is not a known key; %s", suggest(e.key, known))
		}
	}
	return f
}

func (f fields) get(key string) node {
	if member, found := f.members[key]; found {
		return member
	}
	return node{document: f.document, name: strings.TrimPrefix(f.name+"."+key, "."), line: f.line}
}

// require is get for a key that must have a value.
func (f fields) require(key, example string) node {
	member := f.get(key)
	if _, written := f.members[key]; member.blank() && (member.given() || !written) && (f.blank() || f.is(yaml.MappingNode)) {
		member.refuse("is missing; write it as %s: %s", key, example)
	}
	return member
}

// nearest returns the choice that word is probably a slip for, or "".
func nearest(word string, choices []string) (best string) {
	word = strings.ToLower(word[:min(len(word), 64)])
	least := len(word)/4 + 2
	for _, choice := range choices {
		if distance := levenshtein.ComputeDistance(word, strings.ToLower(choice)); distance < least {
			best, least = choice, distance
		}
	}
	return best
}

func suggest(word string, choices []string) string {
	if best := nearest(word, choices); best != "" {
		return "did you mean " + best + "?"
	}
	return "use one of " + strings.Join(choices, ", ")
}
