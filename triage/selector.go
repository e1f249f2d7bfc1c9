package triage

import (
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// SelectorKeys lists the words that select letters.
var SelectorKeys = slices.Concat(MatchKeys, []string{"owner", "route", "group", "state", "id", "since", "until", "contains"})

// GroupKeys lists those of them that describe whole groups.
var GroupKeys = []string{"source", "dlq", "origin", "reason", "type", "error", "owner", "route", "group"}

// ContentKeys lists those that search what a publisher or a consumer wrote.
var ContentKeys = []string{"error", "header", "contains"}

// Scope is the owners, by their literal names, whose letters alone someone reaches. With none, it is all letters.
type Scope []string

// Covers reports whether all the owners are in reach. "" is nobody's letters.
func (s Scope) Covers(owners ...string) bool {
	return len(s) == 0 || len(owners) > 0 && !slices.ContainsFunc(owners, func(owner string) bool { return !slices.Contains(s, owner) })
}

// Term is one key and one value, as an operator gave them.
type Term struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Selector describes stored letters. As in a Match, every key that is given must hold, with one of its values.
type Selector struct {
	Match
	Owner, Route Globs
	Groups, IDs  []int64
	States       []State
	Since, Until time.Time // of received_at; zero if open-ended
	Contains     []string  // in the body, a header or the error
	// Scope holds whatever the terms say.
	Scope Scope

	Terms []Term // all that was added
}

// Add takes one term. Its errors complete a sentence about the value.
func (s *Selector) Add(term Term, now time.Time) (err error) {
	if term.Key == "since" && !s.Since.IsZero() || term.Key == "until" && !s.Until.IsZero() {
		return errors.New("is a second one; give one")
	}
	switch term.Key {
	case "owner":
		err = s.Owner.add(term.Value)
	case "route":
		err = s.Route.add(term.Value)
	case "group":
		s.Groups, err = appendIDs(s.Groups, term.Value)
	case "id":
		s.IDs, err = appendIDs(s.IDs, term.Value)
	case "since":
		s.Since, err = ParseMoment(term.Value, now)
	case "until":
		s.Until, err = ParseMoment(term.Value, now)
	case "state":
		err = eachWord(term.Value, s.addState)
	case "reason":
		err = eachWord(term.Value, s.addReason)
	case "contains":
		if s.Contains = append(s.Contains, term.Value); term.Value == "" || !isText(term.Value) {
			err = errors.New("is not text; give some to look for")
		}
	default:
		err = s.Match.Add(term.Key, term.Value)
	}
	s.Terms = append(s.Terms, term)
	return err
}

// eachWord calls add for each part of a list with commas.
func eachWord(list string, add func(string) error) error {
	for word := range strings.SplitSeq(list, ",") {
		if err := add(strings.TrimSpace(word)); err != nil {
			return err
		}
	}
	return nil
}

func appendIDs(ids []int64, list string) ([]int64, error) {
	err := eachWord(list, func(word string) error {
		id, err := strconv.ParseInt(word, 10, 64)
		if ids = append(ids, id); err != nil || id <= 0 {
			return errors.New("is not an id; write it as 12, or several as 12,15")
		}
		return nil
	})
	return ids, err
}

func (s *Selector) addState(word string) error {
	state := State(strings.ToLower(word))
	if s.States = append(s.States, state); !slices.Contains(States, state) {
		return errors.New("is not a state; use open, scheduled, republished or archived")
	}
	return nil
}

// String returns the terms as flags.
func (s *Selector) String() string {
	parts := make([]string, len(s.Terms))
	for i, term := range s.Terms {
		parts[i] = "--" + strings.ReplaceAll(term.Key, "_", "-") + " " + ShellWord(term.Value)
	}
	text := cmp.Or(strings.Join(parts, " "), "--all")
	if len(s.Scope) > 0 {
		text += " (within " + strings.Join(s.Scope, ", ") + ")"
	}
	return text
}

// Hidden stands for text that the reader may not see.
const Hidden = "(hidden)"

// flagAndWord is a flag and a ShellWord.
var flagAndWord = regexp.MustCompile(`--([a-z-]+) (?:'[^']*'|\\'|[^\s'])+`)

// HideContent returns text that holds a selector's String without the values of its ContentKeys.
func HideContent(text string) string {
	return flagAndWord.ReplaceAllStringFunc(text, func(term string) string {
		if flag, _, _ := strings.Cut(term, " "); slices.Contains(ContentKeys, flag[len("--"):]) {
			return flag + " " + Hidden
		}
		return term
	})
}

// ReadsContent reports whether it has any of the ContentKeys.
func (s *Selector) ReadsContent() bool { return len(s.Contains)+len(s.Headers)+len(s.Error) > 0 }

// Wildcards counts those in all its globs. The time that PostgreSQL takes to compile them grows faster than their number.
func (s *Selector) Wildcards() (n int) {
	globs := slices.Concat(s.Source, s.DLQ, s.Origin, s.Exchange, s.RoutingKey, s.Type, s.Error, s.Owner, s.Route)
	for _, header := range s.Headers {
		globs = append(globs, header.Values...)
	}
	for _, glob := range globs {
		n += glob.wildcards
	}
	return n
}

// HasOnly reports whether every term has one of the keys.
func (s *Selector) HasOnly(keys ...string) bool {
	return !slices.ContainsFunc(s.Terms, func(t Term) bool { return !slices.Contains(keys, t.Key) })
}

// MarshalJSON returns the terms.
func (s Selector) MarshalJSON() ([]byte, error) { return json.Marshal(append([]Term{}, s.Terms...)) }

// MatchesStream reports whether the selector's GroupKeys describe the letters of a group that came from one DLQ by one route.
// The key error is compared with the group's masked error.
func (s *Selector) MatchesStream(g *Group, dlq, route string) bool {
	errorType, errorMessage, _ := strings.Cut(g.Error, ": ")
	return (len(s.Groups) == 0 || slices.Contains(s.Groups, g.ID)) && (len(s.Reasons) == 0 || slices.Contains(s.Reasons, g.Reason)) &&
		s.Source.Matches(g.Source) && s.DLQ.Matches(dlq) && s.Origin.Matches(g.Origin) && s.Type.Matches(g.MessageType) &&
		s.Owner.Matches(g.Owner) && s.Scope.Covers(g.Owner) && s.Route.Matches(route) &&
		(s.Error.Matches(g.Error) || s.Error.Matches(errorType) || s.Error.Matches(errorMessage))
}
