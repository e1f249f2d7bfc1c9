package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"

	"coroner/internal/harness"
	"coroner/internal/rig"
	"coroner/internal/rig/rigtest"
)

type promRule struct {
	Record, Alert, Expr string            `yaml:",omitempty"`
	Labels, Annotations map[string]string `yaml:",omitempty"`
}

type promGroup struct {
	Name  string
	Rules []promRule
}

type promRuleFile struct{ Groups []promGroup }

func shipped(t *testing.T, path string) string {
	text, err := os.ReadFile(filepath.Join(repository, path))
	require.NoError(t, err)
	return string(text)
}

func shippedRules(t *testing.T) (rules []promRule) {
	var file promRuleFile
	require.NoError(t, yaml.Unmarshal([]byte(shipped(t, "deploy/prometheus/rules.yml")), &file))
	for _, group := range file.Groups {
		rules = append(rules, group.Rules...)
	}
	require.NotEmpty(t, rules)
	return rules
}

// promQuery is an expression, and the text that names labels of its result.
type promQuery struct{ expr, template string }

func dashboardQueries(t *testing.T) (queries []promQuery) {
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	text := strings.ReplaceAll(shipped(t, "deploy/grafana/coroner.json"), "$__rate_interval", "1m")
	require.NoError(t, json.Unmarshal([]byte(text), &dashboard))
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			queries = append(queries, promQuery{expr: regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).ReplaceAllString(variable.Query, "group by ($2) ($1)")})
		}
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, promQuery{target.Expr, target.LegendFormat})
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

func promtool(t *testing.T, args ...string) {
	tool, err := rig.Promtool(t.Context())
	require.NoError(t, err)
	output, err := tool.Command(filepath.Join(repository, "deploy/prometheus"), args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestEveryPrometheusRuleIsTestedAndDocumented(t *testing.T) {
	t.Parallel()
	promtool(t, "test", "rules", "rules_test.yml")
	var rows []string
	cases := submatches(`alertname="(\w+)"`, shipped(t, "deploy/prometheus/rules_test.yml"))
	for _, rule := range shippedRules(t) {
		if rule.Alert != "" {
			assert.Contains(t, cases, rule.Alert)
			rows = append(rows, rule.Alert+"` | "+rule.Labels["severity"])
		}
	}
	assert.ElementsMatch(t, rows, submatches("(?m)^\\| `(Coroner\\w+` \\| \\w+)", shipped(t, "docs/monitoring.md")))
}

func TestDashboardQueriesParse(t *testing.T) {
	t.Parallel()
	group := promGroup{Name: "dashboard"}
	for i, query := range dashboardQueries(t) {
		group.Rules = append(group.Rules, promRule{Record: fmt.Sprint("query", i), Expr: query.expr})
	}
	text, err := yaml.Marshal(promRuleFile{[]promGroup{group}})
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "dashboard.yml")
	require.NoError(t, os.WriteFile(path, text, 0o600))
	promtool(t, "check", "rules", path)
}

// submatches returns the first group of each match.
func submatches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// labelValues has the values of each label of one metric.
type labelValues map[string][]string

// exposition has the metrics by name.
type exposition map[string]labelValues

var labelMatcher = regexp.MustCompile(`(\w+)(?:=~?|![=~])"([^"]*)"`)

func scrape(p *harness.Process) exposition {
	_, text, _ := p.Get("/metrics")
	metrics := exposition{}
	for _, series := range regexp.MustCompile(`(?m)^(\w+)(.*)`).FindAllStringSubmatch(text, -1) {
		if metrics[series[1]] == nil {
			metrics[series[1]] = labelValues{}
		}
		for _, label := range labelMatcher.FindAllStringSubmatch(series[2], -1) {
			metrics[series[1]][label[1]] = append(metrics[series[1]][label[1]], label[2])
		}
	}
	return metrics
}

const labelList = `\b(?:by|on|without|ignoring) \(([^)]*)\)`

// faults returns the metrics, labels and label values in a query that are not exposed.
func (e exposition) faults(query promQuery) (faults []string) {
	scraped := []string{"job", "instance"} // Prometheus adds these
	available := slices.Clone(scraped)
	// What is left of an expression without these is selectors.
	notSelector := regexp.MustCompile(labelList + `|\w+\(|\b(sum|min|max|group|and|or|unless|offset|group_left)\b|, "[^"]*"`)
	selector := regexp.MustCompile(`\b([a-zA-Z_][\w:]*)(\{[^}]*\})?`)
	for _, found := range selector.FindAllStringSubmatch(notSelector.ReplaceAllString(query.expr, " "), -1) {
		labels, isExposed := e[found[1]]
		if !isExposed {
			faults = append(faults, found[1])
		}
		available = slices.AppendSeq(available, maps.Keys(labels))
		for _, matcher := range labelMatcher.FindAllStringSubmatch(found[2], -1) {
			name, values := matcher[1], labels[matcher[1]]
			for value := range strings.SplitSeq(matcher[2], "|") {
				isVariable := value == "$"+name && (values != nil || slices.Contains(scraped, name))
				if !isVariable && !slices.Contains(values, value) {
					faults = append(faults, name+"="+value)
				}
			}
		}
	}
	named := submatches(`(\w+)`, strings.Join(submatches(labelList, query.expr), " "))
	named = slices.Concat(named, submatches(`\$labels\.(\w+)`, query.template), submatches(`\{\{(\w+)\}\}`, query.template))
	return append(faults, slices.DeleteFunc(named, func(label string) bool { return slices.Contains(available, label) })...)
}

func TestRulesDashboardAndManualUseWhatServeExposes(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.configure(fmt.Sprintf(`
webhooks: {chat: %s}
notify: chat
routes: [{name: large, when: body.amount > 5000, republish: {}}]
retention: {archived: 30d, size_budget: 1GB}`, s.receiver("slack").yaml(quickly)))
	s.Settings.Extra = []string{"CORONER_MANAGEMENT_URL=" + rigtest.Broker(t).ManagementURL}
	s.fill(3)
	p := s.serve()
	s.awaitStored(3)

	documented := map[string][]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(coroner_\\w+)` \\|([^|]*)").FindAllStringSubmatch(shipped(t, "docs/monitoring.md"), -1) {
		documented[row[1]] = slices.Sorted(slices.Values(submatches(`(\w+)`, row[2])))
	}
	var metrics exposition
	require.EventuallyWithT(t, func(c *assert.CollectT) { // some are sampled in the background
		metrics = scrape(p)
		exposed := map[string][]string{}
		for name, labels := range metrics {
			if strings.HasPrefix(name, "coroner_") && !strings.HasSuffix(name, "_bucket") && !strings.HasSuffix(name, "_sum") {
				exposed[strings.TrimSuffix(name, "_count")] = slices.Sorted(maps.Keys(labels))
			}
		}
		assert.Equal(c, documented, exposed)
	}, time.Minute, 50*time.Millisecond)

	queries := dashboardQueries(t)
	for _, rule := range shippedRules(t) {
		queries = append(queries, promQuery{rule.Expr, rule.Annotations["summary"] + rule.Annotations["description"]})
		if rule.Record != "" {
			metrics[rule.Record] = labelValues{"source": {}, "origin": {}, "reason": {}}
		}
	}
	for _, query := range queries {
		assert.Empty(t, metrics.faults(query), query.expr)
	}
	assert.Equal(t, []string{"status=halted", "coroner_depth", "queue", "owner"}, metrics.faults(promQuery{
		`max by (queue) (coroner_dlq_status{job="$job", status=~"held|halted"}) + rate(coroner_depth[5m])`, "{{dlq}} {{ $labels.owner }}",
	}), "the check itself")

	pages, err := filepath.Glob(filepath.Join(repository, "docs/*.md"))
	s.must(err)
	for _, page := range pages {
		for _, name := range submatches(`\b((?:\w+:)?coroner_[a-z][\w:]*)`, shipped(t, "docs/"+filepath.Base(page))) {
			notMetric := slices.Contains([]string{"coroner_owner", "coroner_service", "coroner_reader", "coroner_viewer", "coroner_session"}, name)
			_, isDocumented := documented[name]
			assert.True(t, notMetric || isDocumented || metrics[name] != nil, "%s names %s", page, name)
		}
	}
}
