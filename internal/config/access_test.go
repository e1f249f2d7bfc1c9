package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const goodToken = "hunter2-hunter2-hunter2"

func TestTokensComeFromTheEnvironmentAndTheFile(t *testing.T) {
	t.Setenv("TEAM_TOKEN", goodToken+"c\n")
	c, err := Env{ConfigFile: "c.yaml", AdminToken: goodToken + "a", ViewerToken: goodToken + "b"}.load(Checking, []byte(`
owners: [{name: billing, match: {origin: billing}}]
tokens: [{name: team, role: admin, owners: [billing, gone], token: "${TEAM_TOKEN}"}]`))
	require.NoError(t, err)
	assert.Equal(t, []Token{
		{"admin", Admin, nil, new(goodToken + "a")}, {"viewer", Viewer, nil, new(goodToken + "b")},
		{"team", Admin, []string{"billing", "gone"}, new(goodToken + "c")},
	}, c.Tokens)
	assert.NotContains(t, fmt.Sprintf("%+v", c.Tokens), "hunter2")
	require.Len(t, c.Warnings, 1)
	assert.Contains(t, c.Warnings[0], "is not among the owners")
}

func TestBadTokensAreRefusedAndNotQuoted(t *testing.T) {
	const team = "{name: team, role: viewer, token: " + goodToken
	for _, c := range []struct {
		env          Env
		tokens, want string
	}{
		{Env{AdminToken: "hunter2"}, "", "CORONER_ADMIN_TOKEN is too short"},
		{Env{ViewerToken: "hunter2 hunter2 hunter2"}, "", "without spaces"},
		{Env{AdminToken: setting(strings.Repeat("hunter2", 100))}, "", "up to 512"},
		{Env{AdminToken: goodToken, ViewerToken: goodToken}, "", "the same as the token admin"},
		{Env{AdminToken: goodToken}, team + "}", "the same as the token admin"},
		{Env{}, "{name: team, role: viewer, token: hunter2}", "too short"},
		{Env{}, "{name: team, token: " + goodToken + "}", "role"},
		{Env{}, "{name: team, role: root, token: " + goodToken + "}", "a role"},
		{Env{}, "{name: team, role: admin}", "token"},
		{Env{}, team + "}, " + team + "2}", "also that of another token"},
		// None of these may come to mean every owner.
		{Env{}, team + ", owners: []}", "owners"},
		{Env{}, team + ", owners: }", "owners"},
		{Env{}, team + ", owners: ''}", "owners"},
		{Env{}, team + ", owners: ['']}", "owners"},
		{Env{}, team + ", owners: [~]}", "owners"},
		{Env{}, team + ", owner: billing}", "owner"},
	} {
		c.env.ConfigFile = "c.yaml"
		_, err := c.env.load(Checking, []byte("tokens: ["+c.tokens+"]"))
		if assert.ErrorContains(t, err, c.want, c.tokens) {
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestThePublicURL(t *testing.T) {
	for given, want := range map[setting]string{
		"https://coroner.example.com/": "https://coroner.example.com", "http://10.0.0.1:8470/ops/dead/": "http://10.0.0.1:8470/ops/dead",
	} {
		u, err := Env{PublicURL: given}.publicURL()
		require.NoError(t, err)
		assert.Equal(t, want, u.String())
	}
	for _, given := range []setting{
		"coroner.example.com", "ftp://example.com", "https://me:hunter2@example.com", "https://example.com/?a", "https://example.com/#a",
		"https://example.com//other.example.com", "https://example.com/a/../b", "https://example.com/a;b", "https://example.com/letters", "https://example.com/api",
	} {
		_, err := Env{PublicURL: given}.publicURL()
		if assert.ErrorContains(t, err, "CORONER_PUBLIC_URL", given) {
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}
