package config

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/triage"
)

func load(yaml string) (*Config, error) {
	return Env{ConfigFile: "c.yaml"}.load(Checking, []byte(yaml))
}

// meaning spells out all that a file says.
func meaning(t *testing.T, yaml string) string {
	t.Helper()
	c, err := load(yaml)
	require.NoError(t, err)
	require.Empty(t, c.Warnings)
	var b strings.Builder
	for _, s := range c.Sources {
		fmt.Fprintln(&b, s.Name, s.Endpoint, s.Endpoint.Vhost(), s.Queues, s.DeliveryLimit, s.MaxRate)
	}
	for _, owner := range c.Rules.Owners {
		fmt.Fprintln(&b, owner.Name, &owner.Match)
	}
	for _, r := range c.Rules.Routes {
		fmt.Fprintln(&b, r.Name, &r.Match, r.When, r.Archive, r.Republish)
	}
	return b.String()
}

func sample(t testing.TB) string {
	t.Setenv("EU_AMQP_URL", "amqp://app:hunter2@eu/shop\n")
	data, err := os.ReadFile("testdata/coroner.yaml")
	require.NoError(t, err)
	return string(data)
}

func TestFilesAsPeopleSaveThemMeanTheSame(t *testing.T) {
	clean := sample(t)
	want := meaning(t, clean)
	assert.Equal(t, `eu amqp://eu:5672 shop [orders.dlq billing.dlq] 20 5000
facturación origin=billing.*
stale-quotes origin=quotes.* reason=expired <nil> &{{0s 0s}} <nil>
overflow reason=maxlen header:tenant=eu-* <nil> <nil> &{ 30s 2 1h0m0s 0.1 3 24h0m0s {100 0}}
large-orders origin=orders reason=rejected|delivery_limit body.amount > 1000 <nil> <nil>
`, want)

	wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+clean)))
	require.NoError(t, err)
	edit := func(pairs ...string) string {
		for i := 0; i < len(pairs); i += 2 {
			require.Contains(t, clean, pairs[i])
		}
		return strings.NewReplacer(pairs...).Replace(clean)
	}
	for name, yaml := range map[string]string{
		"Windows":    "\ufeff" + edit("\n", "\r\n"),
		"UTF-16":     string(wide),
		"comments":   "# top\n---\n" + edit("\n", "  # note\n\n") + "---\n# end",
		"case":       edit("expired", "Expired", "delivery_limit", "Delivery-Limit", "1d", "1D"),
		"lists":      edit("origin: orders", "origin: [orders]", "[orders.dlq, billing.dlq]", "orders.dlq, billing.dlq", "  - name: fact", "    name: fact"),
		"no braces":  edit("archive: {}", "archive:", `{tenant: "eu-*"}`, "tenant=eu-*"),
		"booleans":   edit("archive: {}", "archive: yes\n    republish: false"),
		"numbers":    edit("5000", "5_000", "rate: 100", "rate: 6000/min", "attempts: 3", `attempts: "3"`, "30s", "30 seconds", "1d", "24h"),
		"folded":     edit("when: body.amount > 1000", "when: |\n      body.amount\n        > 1000"),
		"decomposed": edit("ó", "o\u0301"),
		"defaults":   edit("rate: 100", "rate: '${NOT_SET:-100}'"),
		"anchors": "x-retry: &retry {delay: 1s, backoff: 2}\nshared: &shared {<<: *retry, rate: 100}\n" +
			edit("{delay: 30s, backoff: 2, max_attempts: 3, rate: 100,", "{delay: 30s, <<: [*shared], max_attempts: 3,"),
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, want, meaning(t, yaml)) })
	}
	assert.Equal(t, "a  <nil> <nil> <nil>\n", meaning(t, "routes: [{name: a, republish: null, archive: ~}]"))
	assert.Empty(t, meaning(t, "# nothing yet\nroutes:\n"))
}

func TestEmptyRepublishHasTheDocumentedDefaults(t *testing.T) {
	c, err := load(`routes: [{name: a, republish: {}}]`)
	require.NoError(t, err)
	assert.Equal(t, &triage.Republish{
		Delay: 10 * time.Second, Backoff: 2, MaxDelay: time.Hour, Jitter: 0.1, MaxAttempts: 3, Pace: triage.Pace{Rate: 100},
	}, c.Rules.Routes[0].Republish)
}

func TestVariablesAreValuesAndNeverYAML(t *testing.T) {
	t.Setenv("ODD", "a: [b ${NOT_SET} #c")
	c, err := load(`routes: [{name: "${ODD} $${ODD} $ODD"}] # ${NOT_SET}`)
	require.NoError(t, err)
	assert.Equal(t, "a: [b ${NOT_SET} #c ${ODD} $ODD", c.Rules.Routes[0].Name)
}

// route puts its text on line 3.
func route(line string) string { return "routes:\n  - name: a\n    " + line + "\n" }

func TestBadFilesAreRefusedWithLineAndRemedy(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	const source = "sources:\n  - {name: a, url: 'amqp://u:hunter2@h', queues: q}\n  - "
	for yaml, want := range map[string]string{
		"\n\nroute: []":                                                         "route is not a known key; did you mean routes?",
		route("republish: {max-attempts: 3}"):                                   "routes[0].republish.max-attempts is not a known key; did you mean max_attempts?",
		route("match: {queue: a}"):                                              "use one of source, dlq, origin",
		route("name: b"):                                                        "is also on line 2",
		route("webhook: oncall"):                                                `"oncall", which is not a webhook; define it under webhooks`,
		route("webhook: oncal") + "webhooks: {oncall: }":                        "did you mean oncall?",
		route("republish: {delay: soon}"):                                       `"soon", which is not a duration; write it as 500ms`,
		route("republish: {delay: '${SECRET}'}"):                                `"${SECRET}", which is not a duration`,
		route("republish: {delay: 1m, max_delay: 1s}"):                          "is below delay (1m)",
		route("republish: {max_attempts: 0}"):                                   "not a whole number from 1 to 1000",
		route("republish: {rate: -1}"):                                          "is not a rate",
		route("republish: {backoff: .nan}"):                                     "not a number from 1 to 100",
		route("republish: {max_age: 0}"):                                        "is no time at all",
		route("republish: {to: ''}"):                                            "empty name",
		route("republish: orders"):                                              "write {} for the defaults",
		route("match: {origin: '${NOT_SET}'}"):                                  "uses ${NOT_SET}, which is not set; set it",
		route("match: {origin: '${oops'}"):                                      "starts no variable",
		route("match: {reason: ttl}"):                                           "is not a reason; use expired",
		route("match: {origin: []}"):                                            "has no value",
		route("match: {origin: }"):                                              "has no value",
		route("match: {origin: 'a, b'}"):                                        "write a list",
		route("match: {origin: '[a'}"):                                          "has a [ with no ]",
		route("match: {origin: *.dlq}"):                                         "put quotes around a value that starts with *",
		route("match: {origin: ${A}}"):                                          "holds ${",
		route("match: expired"):                                                 "must hold keys and values",
		route("when: amount > 1"):                                               "does not compile at character 1: undeclared reference to 'amount'",
		route("when: !looping"):                                                 "YAML reads as a tag; put the value in quotes",
		"routes: []\n\n```":                                                     "remove the lines with ```",
		route("match:"):                                                         "is empty",
		route("when: origin == ${SECRET}"):                                      "does not compile with its variables put in",
		route("threshold: {letters: 5}"):                                        "within is missing",
		"webhooks:\n\n  a: {url: hunter2}":                                      "is not a webhook's URL",
		"webhooks:\n\n  a: {url: 'http://h', format: slak}":                     "did you mean slack?",
		"webhooks:\n\n  a: {url: 'http://h', secret: hunter2}":                  "openssl rand",
		"webhooks:\n\n  a: {url: 'http://h', events: [old]}":                    "is not an event",
		"webhooks:\n\n  a: {format: pagerduty}":                                 "routing_key is missing",
		"webhooks:\n\n  a: {url: 'http://h', headers: {A: \"hunter2\\nB: c\"}}": "is not an HTTP header",
		"webhooks:\n\n  a: {url: 'https://hooks.slack.com/hunter2', each_letter: true}": "would flood slack",
		"webhooks: {a: {url: 'http://h', each_letter: true}}\n\nnotify: a":              "name it on a route",
		route("when:"): "has no value",
		"routes:\n\n  - {name: a, archive: , republish: }": "has both archive and republish",
		"routes:\n  - name: a\n  - name: a":                "is also that of the route on line 2",
		"routes:\n\n  - archive: {}":                       "routes[0].name is missing",
		"routes: []\n---\nroutes: []":                      "has a second document",
		"routes:\n\n  - &a {name: a, <<: *a}":              "into itself",
		source + "{name: a, url: 'amqp://x', queues: q}":   "also that of an earlier source",
		source + "{name: b, url: 'amqp://h', queues: q}":   "which the source a drains from the same broker",
		source + "{name: b, url: 'u:hunter2', queues: q}":  "is not an AMQP URL",
		source + "{name: b, url: 'amqp://x'}":              "queues is missing",
		source + "{name: b, url: amqp://u:a,hunter2@h}":    "(key) is not a known key",
		source + "amqp://u:hunter2@h":                      "must hold keys and values",
	} {
		_, err := load(yaml)
		require.Error(t, err, yaml)
		assert.Regexp(t, `(?m)^c\.yaml:3: .*\Q`+want+`\E`, err.Error(), yaml)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestWhatIsProbablyNotMeantGetsAWarning(t *testing.T) {
	const source = "sources: [{name: eu, url: 'amqp://h', queues: orders.dlq}]\n"
	for yaml, want := range map[string]string{
		"routes:\n  - {name: a, match: {origin: 'o*'}}\n  - {name: b, match: {origin: [o, 'or*s'], type: x}}": `its letters all go to "a"`,
		"owners:\n  - {name: a}\n  - {name: b, when: looping}":                                                "can never be reached",
		"routes: [{name: a, match: {reason: maxlen}},\n  {name: b, match: {reason: expired}},\n" +
			"  {name: c, match: {reason: [maxlen, expired]}}]": `"a" or "b"`,
		route("match: {source: us}") + source:                                "matches no source",
		route("match: {dlq: orders}") + source:                               "matches no DLQ",
		route("republish: {to: orders.dlq}") + source:                        "come straight back",
		route("match: {routing_key: 'order.#'}"):                             "use *",
		"routes:\n  - match:\n      error: order #5 failed\n    name: a":     "starts a comment",
		"webhooks:\n\n  a: {url: 'http://h'}":                                "is never used",
		"notify: a\nwebhooks:\n  a: {url: 'https://x.webhook.office.com/a'}": "retired",
		route("match: {origin: '^orders'}"):                                  "regular expression",
		route("republish: {delay: 1h, max_age: 1h}"):                         "leaves time for 0 of the 3 attempts",
		route("republish: {max_attempts: 5, max_age: 1m}"):                   "leaves time for 2 of the 5 attempts",
		"sources:\n  - {name: a, url: 'amqp://h',\n  queues: '*.dlq'}":       "has a *",
	} {
		c, err := load(yaml)
		require.NoError(t, err, yaml)
		require.Len(t, c.Warnings, 1, yaml)
		assert.Regexp(t, `^c\.yaml:3: .*\Q`+want+`\E`, c.Warnings[0])
	}
	meaning(t, "routes: [{name: a, when: looping}, {name: b, match: {type: x}}, {name: c}]")
}

func TestFilesPastTheLimitsAreRefused(t *testing.T) {
	bomb := "x-0: &a0 {name: a}\n"
	for i := 1; i < 15; i++ {
		bomb += fmt.Sprintf("x-%d: &a%[1]d {<<: [%s]}\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	for yaml, want := range map[string]string{
		bomb + "routes: [*a14]":                             "over 500000 values",
		"routes: " + strings.Repeat("[", 100_000):           "is not YAML",
		"routes:\n" + strings.Repeat("- {name: a}\n", 2001): "more than 2000 entries",
		"routes:\n" + strings.Repeat("- {nme: a}\n", 100):   "and 180 more",
		strings.Repeat("#", maxFileBytes+1):                 "over 4 MiB",
		"# half-written\n":                                  "is empty",
	} {
		path := filepath.Join(t.TempDir(), "c.yaml")
		require.NoError(t, os.WriteFile(path, []byte(yaml), 0o600))
		_, err := Env{}.WithFile(path).Load(Checking)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzFile(f *testing.F) {
	f.Add(sample(f))
	f.Fuzz(func(t *testing.T, yaml string) {
		if _, err := load(yaml); err != nil {
			require.Regexp(t, `^c\.yaml:`, err.Error())
		}
	})
}

func TestEveryExampleInTheManualIsValid(t *testing.T) {
	sample(t)
	for _, name := range []string{"SLACK_URL", "TEAMS_URL", "LEDGER_URL", "EU_MANAGEMENT_URL"} {
		t.Setenv(name, "https://example.com/hook")
	}
	for _, name := range []string{"PAGERDUTY_KEY", "BILLING_TOKEN", "SUPPORT_TOKEN"} {
		t.Setenv(name, goodToken+name)
	}
	t.Setenv("LEDGER_SECRET", "whsec_"+strings.Repeat("A", 32))
	pages, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	examples := 0
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
			if examples++; strings.HasPrefix(block[1], "when:") {
				block[1] = route(block[1])
			}
			meaning(t, block[1])
		}
	}
	assert.Positive(t, examples)
}

func TestTwoSourcesOnOneClusterCannotShareAQueue(t *testing.T) {
	_, err := Env{ConfigFile: "coroner.yaml"}.load(Checking, []byte(`
sources: [{name: one, url: "amqp://a,b/shop", queues: dlq}, {name: two, url: ["amqp://c/shop", "amqp://b/shop"], queues: dlq}]`))
	require.ErrorContains(t, err, "which the source one drains from the same broker")
}
