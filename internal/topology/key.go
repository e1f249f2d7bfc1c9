package topology

import (
	"math"
	"slices"
	"strings"
)

// Key is a routing key, or a set of them. Its wildcards are bytes that UTF-8
// lacks, since * and # are ordinary words outside a topic binding.
type Key string

const (
	oneWord  = "\xfe"
	anyWords = "\xff"
	anyKey   = Key(anyWords)
	// strangeWord stands for a word that no binding names.
	strangeWord = "\xfd"
)

func topicKey(pattern string) Key {
	words := Key(pattern).words()
	for i, word := range words {
		switch word {
		case "*":
			words[i] = oneWord
		case "#":
			words[i] = anyWords
		}
	}
	return join(slices.CompactFunc(words, func(a, b string) bool { return a == anyWords && b == anyWords }))
}

func join(words []string) Key { return Key(strings.Join(words, ".")) }

// words returns none for the empty key, which * does not match.
func (k Key) words() []string {
	if k == "" {
		return nil
	}
	return strings.Split(string(k), ".")
}

func (k Key) reversed() Key {
	words := k.words()
	slices.Reverse(words)
	return join(words)
}

// IsLiteral reports whether it is one key.
func (k Key) IsLiteral() bool {
	return !strings.Contains(string(k), oneWord) && !strings.Contains(string(k), anyWords)
}

var keySpelling = strings.NewReplacer(oneWord, "*", anyWords, "#", strangeWord, "other")

// String writes it as a topic binding would.
func (k Key) String() string { return keySpelling.Replace(string(k)) }

// samples returns those of its keys that a binding is least likely to match.
func (k Key) samples() []Key {
	if k.IsLiteral() {
		return []Key{k}
	}
	lengths := []int{1}
	if strings.Contains(string(k), anyWords) {
		lengths = []int{1, 2, 3, 8, 0}
	}
	var samples []Key
	for _, length := range lengths {
		var words []string
		for _, word := range k.words() {
			switch word {
			case oneWord:
				words = append(words, strangeWord)
			case anyWords:
				words = append(words, slices.Repeat([]string{strangeWord}, length)...)
			default:
				words = append(words, word)
			}
		}
		samples = append(samples, join(words))
	}
	return samples
}

// overlaps reports whether two sets have a key in common.
func (k Key) overlaps(other Key) bool {
	if k == other || k == anyKey || other == anyKey {
		return true
	}
	var t trie
	t.add(k, nil)
	found, _ := t.find(other, math.MaxInt)
	return len(found) > 0
}

func (k Key) covers(other Key) bool {
	return !slices.ContainsFunc(other.samples(), func(sample Key) bool { return !k.overlaps(sample) })
}

// narrow returns the keys that two overlapping sets share, or else k, which holds them.
func (k Key) narrow(other Key) Key {
	switch {
	case k.IsLiteral() || other == anyKey:
		return k
	case other.IsLiteral() || k.covers(other):
		return other
	case strings.Contains(string(k+other), anyWords):
		return k
	}
	words, others := k.words(), other.words()
	for i, word := range words {
		if word == oneWord {
			words[i] = others[i]
		}
	}
	return join(words)
}

// trie holds bindings by the words of their keys.
type trie struct {
	bindings []*Binding
	next     map[string]*trie
	children []*trie // in the order that they came
	repeats  bool    // it follows a #, and so takes any further word
}

func (t *trie) add(key Key, b *Binding) {
	for _, word := range key.words() {
		if t.next == nil {
			t.next = map[string]*trie{}
		}
		if t.next[word] == nil {
			t.next[word] = &trie{repeats: word == anyWords}
			t.children = append(t.children, t.next[word])
		}
		t = t.next[word]
	}
	t.bindings = append(t.bindings, b)
}

// find returns the bindings that match any of a set of keys, and the steps that took.
// It gives up once those reach the budget.
func (t *trie) find(key Key, budget int) (found []*Binding, steps int) {
	type place struct {
		node *trie
		used int
	}
	words, seen := key.words(), map[place]bool{}
	var visit func(*trie, int)
	visit = func(node *trie, used int) {
		if node == nil || len(seen) >= budget || seen[place{node, used}] {
			return
		}
		seen[place{node, used}] = true
		visit(node.next[anyWords], used)
		if used == len(words) {
			found = append(found, node.bindings...)
			return
		}
		if node.repeats {
			visit(node, used+1)
		}
		switch words[used] {
		case anyWords:
			visit(node, used+1)
			for _, child := range node.children[:min(len(node.children), budget)] {
				visit(child, used)
			}
		case oneWord:
			for _, child := range node.children[:min(len(node.children), budget)] {
				visit(child, used+1)
			}
		default:
			visit(node.next[words[used]], used+1)
			visit(node.next[oneWord], used+1)
		}
	}
	visit(t, 0)
	return found, len(seen)
}

// keyIndex finds bindings from either end of a key. A search that starts at a wildcard tries every word that bindings have there.
type keyIndex struct {
	bindings []*Binding
	forward  trie
	backward *trie // made when it is first needed
}

func (index *keyIndex) add(b *Binding) {
	index.bindings = append(index.bindings, b)
	index.forward.add(b.pattern, b)
}

// find tries both ends with a growing budget, and so takes a few times the steps of the better one.
func (index *keyIndex) find(key Key) (found []*Binding, steps int) {
	if key == anyKey || key.IsLiteral() {
		return index.forward.find(key, math.MaxInt)
	}
	for budget := 32; ; budget *= 4 {
		found, took := index.forward.find(key, budget)
		if steps += took; took < budget {
			return found, steps
		}
		if index.backward == nil {
			index.backward = &trie{}
			for _, b := range index.bindings {
				index.backward.add(b.pattern.reversed(), b)
			}
		}
		found, took = index.backward.find(key.reversed(), budget)
		if steps += took; took < budget {
			return found, steps
		}
	}
}
