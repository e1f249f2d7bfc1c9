package topology

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// matchesSlowly is the definition of a topic binding.
func matchesSlowly(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return matchesSlowly(pattern[1:], key) || len(key) > 0 && matchesSlowly(pattern, key[1:])
	}
	return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && matchesSlowly(pattern[1:], key[1:])
}

func TestPatternsOverlapIfSomeKeyMatchesBoth(t *testing.T) {
	keys := [][]string{nil}
	for i := 0; len(keys[i]) < 6; i++ {
		keys = append(keys, append(slices.Clone(keys[i]), "a"), append(slices.Clone(keys[i]), "b"))
	}
	patterns := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "*", "#"}), 0, 3)
	rapid.Check(t, func(t *rapid.T) {
		a, b := patterns.Draw(t, "a"), patterns.Draw(t, "b")
		keyA, keyB, shared := topicKey(strings.Join(a, ".")), topicKey(strings.Join(b, ".")), false
		for _, key := range keys {
			require.Equal(t, matchesSlowly(a, key), keyA.overlaps(join(key)), key)
			if matchesSlowly(a, key) && matchesSlowly(b, key) {
				shared = true
				require.True(t, keyA.narrow(keyB).overlaps(join(key)), key)
			}
		}
		require.Equal(t, shared, keyA.overlaps(keyB))
	})
}

func TestSearchFromEitherEndFindsEachOverlap(t *testing.T) {
	keys := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c", "d", "", "*", "#"}), 2, 5), func(words []string) Key {
		return topicKey(strings.Join(words, "."))
	})
	rapid.Check(t, func(t *rapid.T) {
		var index keyIndex
		var want []*Binding
		key := keys.Draw(t, "key")
		for _, pattern := range rapid.SliceOfN(keys, 60, 60).Draw(t, "patterns") {
			b := &Binding{pattern: pattern}
			if index.add(b); key.overlaps(pattern) {
				want = append(want, b)
			}
		}
		found, _ := index.find(key)
		require.ElementsMatch(t, want, found)
	})
}

func TestManagementURLsAsPeoplePasteThem(t *testing.T) {
	for raw, want := range map[string]string{
		"http://h:15672":               "http://h:15672 app amqp-secret",
		"http://h:15672/api/":          "http://h:15672 app amqp-secret",
		"http://app@h/#/queues":        "http://h app amqp-secret",
		"http://other@h":               "http://h other ",
		"https://ops:p%40ss@h/rabbit/": "https://h/rabbit ops p@ss",
	} {
		a, err := ParseAPI(raw, "app", "amqp-secret")
		require.NoError(t, err, raw)
		assert.Equal(t, want, a.String()+" "+a.user+" "+*a.password)
		assert.NotContains(t, fmt.Sprintf("%v %+v %#v", a, a, a), "secret")
	}
	for _, raw := range []string{
		"h:15672", "amqp://u:hunter2@h", "http://u:hunter2%@h", "http://u:12#hunter2@h", "http://u:12/hunter2@h", "http://h",
		"http://u:hunter2@h?cacertfile=ca.pem", "https://u:hunter2@h?cacertfile=absent.pem",
	} {
		_, err := ParseAPI(raw, "", "")
		require.Error(t, err, raw)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
