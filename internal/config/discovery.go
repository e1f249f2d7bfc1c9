package config

import (
	"errors"
	"fmt"
	"strings"

	"coroner/consumer"
	"coroner/internal/topology"
	"coroner/triage"
)

// maxGlobs bounds discover, and exclude. Each queue is tried against them in turn.
const maxGlobs = 1000

type globList []triage.Glob

// add takes globs separated by commas or lines. Its errors complete a sentence about the list.
func (l *globList) add(text string) error {
	for _, pattern := range splitGlobs(text) {
		if err := l.addOne(pattern); err != nil {
			return err
		}
	}
	return nil
}

func (l *globList) addOne(pattern string) error {
	glob, err := triage.ParseGlob(pattern)
	switch {
	case strings.Contains(pattern, "://") && strings.Contains(pattern, "@"):
		return errors.New("holds a URL; give it globs such as *.dlq")
	case strings.HasPrefix(pattern, "^") || strings.HasSuffix(pattern, "$") && !strings.HasSuffix(pattern, `\$`):
		return errors.New(`looks like a regular expression; write a glob such as *.dlq, with \^ or \$ for the character itself`)
	case err != nil:
		return err
	case len(*l) == maxGlobs:
		return fmt.Errorf("has more than %d globs; join some with *", maxGlobs)
	}
	*l = append(*l, glob)
	return nil
}

// splitGlobs is splitNames, but for the commas that belong to a glob.
func splitGlobs(list string) (patterns []string) {
	depth, escaped := 0, false
	for pattern := range strings.FieldsFuncSeq(list, func(r rune) bool {
		wasEscaped := escaped
		switch escaped = r == '\\' && !escaped; {
		case wasEscaped:
		case r == '{':
			depth++
		case r == '}':
			depth = max(depth-1, 0)
		}
		return r == '\n' || r == ',' && depth == 0 && !wasEscaped
	}) {
		if pattern = unwrap(pattern); pattern != "" {
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}

// management completes a source with the environment's management URL and globs. hasLogin says that it has an endpoint.
func (e Env) management(s *consumer.Source, hasLogin bool) (err error) {
	var user, password string
	if hasLogin {
		user, password = s.Endpoint.Login()
	}
	if e.ManagementURL != "" && (hasLogin || e.AMQPURL == "") {
		if s.Management, err = topology.ParseAPI(string(e.ManagementURL), user, password); err != nil {
			err = fmt.Errorf("CORONER_MANAGEMENT_URL %w", err)
		}
	}
	read := func(name string, value setting, into *[]triage.Glob) {
		if globErr := (*globList)(into).add(string(value)); globErr != nil {
			err = errors.Join(err, fmt.Errorf("%s %w", name, globErr))
		}
	}
	read("CORONER_DISCOVER", e.Discover, &s.Discover)
	read("CORONER_EXCLUDE", e.Exclude, &s.Exclude)
	if len(s.Discover) > 0 && e.ManagementURL == "" {
		err = errors.Join(err, errors.New("CORONER_DISCOVER needs the management API; set CORONER_MANAGEMENT_URL, as http://host:15672"))
	}
	return err
}

// HasSource reports whether the environment asks for any queue to be drained.
func (e Env) HasSource() bool { return e.Queues != "" || e.Discover != "" }

// Managed returns the source that the environment describes, for a command that only looks at it. It
// need have no queues, and hasEndpoint is false if it has no AMQP URL either.
func (e Env) Managed() (s consumer.Source, hasEndpoint bool, err error) {
	s.Name, hasEndpoint = defaultSource, e.AMQPURL != ""
	if hasEndpoint {
		if s.Endpoint, err = e.endpoint(); err != nil {
			return s, false, err
		}
	}
	if e.Queues != "" {
		s.Queues, err = e.queues()
	}
	return s, hasEndpoint, errors.Join(err, e.management(&s, hasEndpoint))
}

// Quote writes text as a YAML value that the config file reads back unchanged, or returns false if there is none.
func Quote(text string) (string, bool) {
	return fmt.Sprintf("%q", strings.ReplaceAll(text, "${", "$${")), text == strings.TrimSpace(text) && CheckQueueName(text) == nil
}
