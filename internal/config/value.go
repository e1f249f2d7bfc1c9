package config

import (
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/unicode/norm"

	"coroner/triage"
)

var reference = regexp.MustCompile(`\$\$\{|\$\{(?:([A-Za-z_]\w*)(:-[^}]*)?\})?`)

// expand replaces ${NAME} and ${NAME:-default}, and turns $${ into ${. It comes
// after parsing, so a variable's value is never read as YAML.
func expand(text string) (string, error) {
	var problem error
	text = reference.ReplaceAllStringFunc(text, func(found string) string {
		parts := reference.FindStringSubmatch(found)
		name, fallback := parts[1], parts[2]
		switch value, err := valueOrFile(name, unwrap(os.Getenv(name))); {
		case found == "$${":
			return "${"
		case name == "":
			problem = errors.New("has a ${ that starts no variable; write ${NAME}, ${NAME:-default}, or $${ for the characters themselves")
		case err != nil:
			problem = fmt.Errorf("uses ${%s}, and %w", name, err)
		case value != "":
			return value
		case fallback == "":
			problem = fmt.Errorf("uses ${%s}, which is not set; set it, or give a default as ${%[1]s:-value}", name)
		}
		return strings.TrimPrefix(fallback, ":-")
	})
	return text, problem
}

// text returns a single value. It reports false if that is absent or refused.
func (n node) text() (string, bool) {
	switch {
	case !n.given():
		return "", false
	case n.blank():
		n.refuse("has no value; give it one, or remove it")
		return "", false
	case !n.is(yaml.ScalarNode):
		n.refuse("must be a single value; put it in quotes if it starts with [ or {")
		return "", false
	}
	text, err := expand(n.value.Value)
	if err != nil {
		n.refuse("%s", err)
	}
	return strings.TrimSpace(text), err == nil
}

// reject refuses a value with an error that completes a sentence about it. It
// quotes the value as written, so never that of a variable.
func (n node) reject(err error) {
	if written := n.value.Value; strings.Contains(written, "://") {
		n.refuse("%s", err)
	} else {
		n.refuse("is %.60q, which %s", strings.TrimSpace(written), err)
	}
}

// scan sets into from the node's value, if it has one that parse accepts.
func scan[T any](n node, into *T, parse func(string) (T, error)) bool {
	text, ok := n.text()
	if !ok {
		return false
	}
	value, err := parse(text)
	if err != nil {
		n.reject(err)
		return false
	}
	*into = value
	return true
}

// texts calls use for each value of a list, and rejects those that it gives an error for.
func (n node) texts(use func(item node, text string) error) {
	if n.given() && len(n.items()) == 0 {
		n.refuse("has no value; give it one, or remove it")
	}
	for _, item := range n.items() {
		if text, ok := item.text(); ok {
			if err := use(item, text); err != nil {
				item.reject(err)
			}
		}
	}
}

// names is texts for values that hold no commas, so that "a, b" means [a, b].
func (n node) names(use func(item node, name string) error) {
	n.texts(func(item node, text string) error {
		names := []string{text}
		if n.is(yaml.ScalarNode) && len(splitNames(text)) > 0 {
			names = splitNames(text)
		}
		for _, name := range names {
			if err := use(item, name); err != nil {
				return err
			}
		}
		return nil
	})
}

const maxNameBytes = 100

func parseName(text string) (string, error) {
	if text == "" || len(text) > maxNameBytes || !utf8.ValidString(text) ||
		strings.ContainsFunc(text, unicode.IsControl) || strings.Contains(text, "://") {
		return "", fmt.Errorf("is not a name; use 1 to %d printable characters", maxNameBytes)
	}
	return norm.NFC.String(text), nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, errors.New("is neither true nor false; write one of those")
}

var plainNumber = regexp.MustCompile(`^\+?(\d[\d_]*(\.\d*)?|\.\d+)([eE][-+]?\d+)?$`)

func parseNumber(text string) (float64, bool) {
	n, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	return n, err == nil && plainNumber.MatchString(text)
}

func between(least, most float64) func(string) (float64, error) {
	return func(text string) (float64, error) {
		if n, ok := parseNumber(text); ok && n >= least && n <= most {
			return n, nil
		}
		return 0, fmt.Errorf("is not a number from %v to %v; write one in digits, with a point for a fraction", least, most)
	}
}

func wholeUpTo(most int) func(string) (int, error) {
	return func(text string) (int, error) {
		if n, ok := parseNumber(text); ok && n >= 1 && n <= float64(most) && n == math.Trunc(n) {
			return int(n), nil
		}
		return 0, fmt.Errorf("is not a whole number from 1 to %d; write one in digits alone", most)
	}
}

// ParseRate returns letters a second, or zero for unlimited. Its errors complete a sentence about the text.
func ParseRate(text string) (float64, error) {
	if strings.EqualFold(text, "unlimited") {
		return 0, nil
	}
	count, period, hasPeriod := strings.Cut(text, "/")
	unit := time.Second
	if hasPeriod {
		unit = triage.ParseUnit(strings.TrimSpace(period))
	}
	n, ok := parseNumber(strings.TrimSpace(count))
	if !ok || unit == 0 {
		return 0, errors.New("is not a rate; write letters a second as 100, or as 30/m or 500/h, or 0 for unlimited")
	}
	if n > 0 && n/unit.Hours() < 1 {
		return 0, errors.New("is under one an hour; raise it")
	}
	return n / unit.Seconds(), nil
}

func parsePositiveDuration(text string) (time.Duration, error) {
	d, err := triage.ParseDuration(text)
	if err == nil && d < time.Millisecond {
		err = errors.New("is no time at all; give a longer one, or remove it for the default")
	}
	return d, err
}
