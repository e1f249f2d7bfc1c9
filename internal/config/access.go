package config

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"coroner/triage"
)

// Role says what the holder of a token may do.
type Role string

// The roles.
const (
	// Viewer reads all but bodies, header values and raw error text.
	Viewer Role = "viewer"
	// Admin reads all, and acts.
	Admin Role = "admin"
)

// Token admits its holder to the console and the API.
type Token struct {
	Name   string // for the audit log
	Role   Role
	Owners []string // whose letters alone it reaches; none is all letters
	Secret *string  // behind a pointer, so that printing a Token does not show it
}

const (
	minTokenBytes = 16
	maxTokenBytes = 512
	maxTokens     = 1000
)

type tokenList []Token

// add's errors complete a sentence about the secret, and do not quote it.
func (l *tokenList) add(t Token, secret string) error {
	const remedy = "make one with: openssl rand -hex 24"
	switch same := slices.IndexFunc(*l, func(other Token) bool { return *other.Secret == secret }); {
	case len(secret) < minTokenBytes:
		return fmt.Errorf("is too short, at under %d characters; %s", minTokenBytes, remedy)
	case len(secret) > maxTokenBytes || strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }):
		return fmt.Errorf("is not up to %d printable ASCII characters without spaces; %s", maxTokenBytes, remedy)
	case same >= 0:
		return fmt.Errorf("is the same as the token %s; give each its own", (*l)[same].Name)
	}
	t.Secret = &secret
	*l = append(*l, t)
	return nil
}

// tokens returns those of the environment, which are named after their roles, and those of the file.
func (e Env) tokens(list node, owners []*triage.Owner) (tokens tokenList, err error) {
	for _, given := range []struct {
		role   Role
		secret setting
	}{{Admin, e.AdminToken}, {Viewer, e.ViewerToken}} {
		if given.secret == "" {
			continue
		}
		if refusal := tokens.add(Token{Name: string(given.role), Role: given.role}, string(given.secret)); refusal != nil {
			err = errors.Join(err, fmt.Errorf("CORONER_%s_TOKEN %w", strings.ToUpper(string(given.role)), refusal))
		}
	}
	if len(list.items()) > maxTokens {
		list.refuse("has more than %d entries; let teams share some", maxTokens)
		return tokens, err
	}
	for _, item := range list.items() {
		readToken(item.fields("name", "token", "role", "owners"), &tokens, owners)
	}
	return tokens, err
}

func readToken(f fields, tokens *tokenList, owners []*triage.Owner) {
	var t Token
	name := f.require("name", "billing-oncall")
	if !name.blank() && scan(name, &t.Name, parseName) && slices.ContainsFunc(*tokens, func(other Token) bool { return other.Name == t.Name }) {
		name.refuse("is also that of another token; give each its own")
	}
	if role := f.require("role", "viewer"); !role.blank() {
		scan(role, &t.Role, oneOf("a role", []Role{Viewer, Admin}))
	}
	f.get("owners").names(func(item node, text string) error {
		owner, err := parseName(text)
		if t.Owners = append(t.Owners, owner); err == nil && !slices.ContainsFunc(owners, func(o *triage.Owner) bool { return o.Name == owner }) {
			item.warn("is not among the owners, so no new letter is its; use a name from owners")
		}
		return err
	})
	if secret := f.require("token", `"${BILLING_TOKEN}"`); !secret.blank() {
		secretText(secret, func(text string) error { return tokens.add(t, text) })
	}
}

// publicURL returns where people reach the console, without a final slash, or nil.
func (e Env) publicURL() (*url.URL, error) {
	if e.PublicURL == "" {
		return nil, nil
	}
	u, err := url.Parse(strings.TrimRight(string(e.PublicURL), "/"))
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" || u.User != nil ||
		len(e.PublicURL) > 200 || strings.ContainsAny(string(e.PublicURL), "?# <>()|`\"") {
		return nil, errors.New("CORONER_PUBLIC_URL is not the console's address; write it as https://coroner.example.com, with no login or query")
	}
	// A proxy may remove the path or not, so it must not look like the start of one of ours.
	if !plainPath.MatchString(u.EscapedPath()) || ownPath.MatchString(u.Path) {
		return nil, errors.New("CORONER_PUBLIC_URL has a path that the console cannot be under; use one such as /coroner, or none")
	}
	return u, nil
}

var (
	plainPath = regexp.MustCompile(`^(/[\w~-][\w.~-]*)*$`)
	ownPath   = regexp.MustCompile(`^/(api(/v1.*)?$|(assets|audit|archive|dlqs|doctor|groups|letters|login|logout|plans|reopen|replays|silences|webhooks|healthz|readyz|metrics)(/|$))`)
)
