package doctor

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"coroner/internal/topology"
)

func shop(t testing.TB) string {
	text, err := os.ReadFile("testdata/shop.json")
	require.NoError(t, err)
	return string(text)
}

func examineExport(text string, assume topology.Assume) (*Report, error) {
	b, err := topology.ReadDefinitions(strings.NewReader(text), assume)
	if err != nil {
		return nil, err
	}
	return Examine(b, Setup{}), nil
}

func TestExportsAsPeopleHaveThemAreReadAlike(t *testing.T) {
	clean := shop(t)
	want, err := examineExport(clean, topology.Assume{})
	require.NoError(t, err)
	require.Equal(t, []string{"loss dlx-unrouted invoices", "loss no-dlx quotes.café"}, ailments(want))

	fromPowerShell, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	withoutVhost := strings.ReplaceAll(clean, `"vhost": "shop", `, "")
	for name, text := range map[string]string{
		"BOM":              "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":           fromPowerShell,
		"vhost left out":   withoutVhost,
		"one vhost":        regexp.MustCompile(`"vhosts": \[\s*\{"name"(.*)\}\s*\]`).ReplaceAllString(withoutVhost, `"original_vhost_name"$1`),
		"quoted values":    regexp.MustCompile(`: (true|false|-?\d+)`).ReplaceAllString(clean, `: "$1"`),
		"unquoted key":     strings.ReplaceAll(clean, `"404"`, `404`),
		"fraction":         strings.NewReplacer("60000", "6e4", `"priority": 1`, `"priority": 1.0`).Replace(clean),
		"Erlang's tables":  strings.NewReplacer(`"arguments": {}`, `"arguments": []`, `{"max-length": 1000}`, `[["max-length", 1000]]`).Replace(clean),
		"defaults left":    strings.NewReplacer(`, "arguments": {}`, "", `, "durable": true, "auto_delete": false`, "", `"destination_type": "queue", `, "").Replace(clean),
		"type of an older": strings.Replace(clean, `"arguments": {"x-queue-type": "classic", `, `"type": "rabbit_classic_queue", "arguments": {`, 1),
	} {
		require.NotEqual(t, clean, text, name)
		got, err := examineExport(text, topology.Assume{})
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

func TestVersionOfAnExportCanBeAssumedOrGiven(t *testing.T) {
	const export = `{"queues": [{"name": "q", "arguments": {"x-queue-type": "quorum"}}]}`
	r, err := examineExport(export, topology.Assume{})
	require.NoError(t, err)
	assert.Equal(t, []string{"loss no-dlx q"}, ailments(r))
	assert.Contains(t, r.Unchecked[0], "4.2 is assumed")

	version, err := topology.ParseVersion("3.13")
	require.NoError(t, err)
	r, err = examineExport(export, topology.Assume{Version: version, Vhost: "shop"})
	require.NoError(t, err)
	assert.Equal(t, []string{"warning no-delivery-limit q"}, ailments(r))
	assert.Equal(t, []string{"shop"}, r.Vhosts)
}

func TestSlipsInAnExportAreReported(t *testing.T) {
	r, err := examineExport(strings.Replace(shop(t), `"vhost": "shop", "name": "orders.dlq"`, `"vhost": "Shop", "name": "orders.dlq"`, 1), topology.Assume{})
	require.NoError(t, err)
	assert.Regexp(t, `such as one to "orders.dlq".*vhost "Shop", which is not among`, strings.Join(r.Unchecked, " "))
}

func TestBadExportsAreRefusedWithTheCause(t *testing.T) {
	for text, want := range map[string]string{
		" \n":                         "is empty",
		"{\n\"queues\": [],\n}":       "line 3 is not JSON",
		`[]`:                          "the whole cannot be a JSON array",
		`{"error": "not_authorised"}`: "has no queues",
		`{"queues": {"name": "q"}}`:   "queues cannot be a JSON object",
		`{"queues": [{}]}`:            "queues[0] has no name",
		`{"queues": [{"name": "caf` + "\xe9" + `"}]}`:                              "not UTF-8",
		`{"queues": [{"name": "q", "arguments": {"x-message-ttl": "60s"}}]}`:       `"60s" for x-message-ttl`,
		`{"queues": [], "bindings": [{"source": "x"}]}`:                            "bindings[0] has no destination",
		`{"policies": [{"name": "p"}]}`:                                            "has no pattern",
		`{"queues": [{"name": "q"}], "policies": [{"name": "p", "pattern": "("}]}`: `policy "p" cannot be tried`,
		`{"queues": [` + strings.Repeat("[", 20_000):                               "exceeded max depth",
	} {
		_, err := examineExport(text, topology.Assume{})
		require.ErrorContains(t, err, want)
	}
	_, err := examineExport(shop(t), topology.Assume{Vhost: "shp"})
	assert.ErrorContains(t, err, `only ["shop"]`)
}

func FuzzExport(f *testing.F) {
	f.Add(shop(f))
	f.Fuzz(func(t *testing.T, text string) {
		r, err := examineExport(text, topology.Assume{})
		if err != nil {
			return
		}
		assert.Regexp(t, `^[ -~\n]+$`, r.Graph.Mermaid())
		for _, finding := range r.Findings {
			require.NotEmpty(t, finding.Fixes)
			for _, command := range append(finding.Fixes[0].Rabbitmqctl, finding.Fixes[0].HTTP...) {
				assert.Regexp(t, `^[ -~]+$`, command)
			}
		}
	})
}
