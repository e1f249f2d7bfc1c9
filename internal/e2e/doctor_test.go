package e2e

import (
	"encoding/pem"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/internal/doctor"
	"coroner/internal/harness"
	"coroner/internal/rig"
	"coroner/internal/rig/rigtest"
	"coroner/internal/topology"
)

// oddName would run a command, or break a pattern, a URL or JSON, wherever it was not quoted.
const oddName = "-it's \"$(exit 1)\" `exit 1`; [a-z]+ \\n {b,c} 100% é\u202e\x1b[2J/?#"

// applyFixes runs the commands of each finding's first fix, once each, and returns those findings.
func (s *site) applyFixes(r doctor.Report, commandsOf func(doctor.Fix) []string) (fixed doctor.Report) {
	var script []string
	for _, f := range r.Findings {
		if f.Severity == doctor.Hint || len(f.Fixes[0].HTTP) == 0 {
			continue
		}
		fixed.Findings = append(fixed.Findings, f)
		for _, command := range commandsOf(f.Fixes[0]) {
			require.Regexp(s.t, `^[ -~]+$`, command)
			if !slices.Contains(script, command) {
				script = append(script, command)
			}
		}
	}
	s.must(rigtest.Broker(s.t).Shell(s.t.Context(), strings.Join(script, " &&\n")))
	return fixed
}

func overHTTP(f doctor.Fix) []string { return f.HTTP }

// overRabbitmqctl falls back where the broker is not ours to control.
func (s *site) overRabbitmqctl(f doctor.Fix) []string {
	if !rigtest.Broker(s.t).IsPrivate() {
		return f.HTTP
	}
	return f.Rabbitmqctl
}

func (s *site) declareFaults() (want []string) {
	const dlx, key = "dead-letter-exchange", "dead-letter-routing-key"
	classic, quorum := harness.Classic, harness.Quorum
	expect := func(lines ...string) { want = append(want, lines...) }
	s.setPolicy("policies", "wide", brokerPolicy{"^wide", "queues", 7, amqp.Table{"max-length": 500}})
	s.declareQueue("wide.ttl", classic, "message-ttl", 60000)
	s.declareQueue(oddName, quorum, "max-length", 5, "overflow", "reject-publish-dlx", "delivery-limit", 3)
	expect("loss no-dlx wide.ttl", "loss no-dlx "+oddName, "warning overflow-ignored "+oddName)

	s.declareQueue("to.missing", classic, dlx, "gone")
	s.declareQueue("to.missing.too", classic, dlx, "gone")
	s.declareQueue("to.unbound", classic, dlx, "amq.fanout")
	s.declareQueue("to.no.queue", classic, dlx, "", key, "absent.dlq")
	expect("loss dlx-missing to.missing", "loss dlx-missing to.missing.too", "loss dlx-unbound to.unbound", "loss dlx-unrouted to.no.queue")

	s.declareQueue("shared.dlq", classic)
	for _, kind := range []string{topology.Direct, topology.Topic, topology.Headers} {
		s.addExchange(kind+".dlx", kind, nil)
		s.must(s.Client.QueueBind("shared.dlq", "order.paid", kind+".dlx", false, amqp.Table{"tenant": "eu"}))
		s.declareQueue("to."+kind, classic, dlx, kind+".dlx")
		s.bindQueue("amq.topic", "order.*", "to."+kind)
		expect("loss dlx-unrouted to." + kind)
	}
	s.declareQueue("to.other.key", classic, dlx, "direct.dlx", key, "typo")
	s.declareQueue("by.own.key", classic, dlx, "")
	s.bindQueue("amq.direct", "k", "by.own.key")
	expect("loss dlx-unrouted to.other.key", "loss dlx-unrouted by.own.key")

	s.setPolicy("policies", "everything", brokerPolicy{"^loop", "queues", 0, amqp.Table{dlx: "loop", "message-ttl": 60000}})
	s.addExchange("loop", topology.Fanout, nil)
	s.declareQueue("loop.work", classic)
	s.declareQueue("loop.dlq", classic)
	s.bindQueue("loop", "", "loop.dlq")
	expect("loss cycle loop.dlq")

	s.setPolicy("policies", "full", brokerPolicy{"^full", "queues", 0, amqp.Table{"max-length": 9, "overflow": "reject-publish"}})
	for _, q := range []struct {
		name  string
		kind  harness.QueueType
		pairs []any
		want  string
	}{
		{"wide.dlq", classic, nil, "loss dlq-discards"},
		{"ttl.dlq", classic, []any{"message-ttl", 60000}, "loss dlq-discards"},
		{"full.dlq", classic, nil, "loss dlq-discards"},
		{"full.quorum.dlq", quorum, []any{"delivery-limit", 1000000}, "warning dlq-overrun"},
	} {
		s.declareQueue(q.name, q.kind, q.pairs...)
		s.must(s.Client.DeclareOrigin("into."+q.name+".q", classic, q.name, nil))
		expect(q.want + " " + q.name)
	}
	s.declareQueue("safe", quorum, dlx, "", key, "shared.dlq", "dead-letter-strategy", "at-least-once", "delivery-limit", 5)
	s.declareQueue("plain.quorum", quorum)
	if expect("warning at-least-once-off safe"); s.lookAtTopology().Version.AtLeast(4, 0) {
		return append(want, "loss no-dlx plain.quorum")
	}
	return append(want, "warning no-delivery-limit plain.quorum")
}

func TestPrintedFixesEndTheirFindings(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.manage()
	want := s.declareFaults()
	before := s.examine()
	require.ElementsMatch(t, want, ailments(before))
	assert.ElementsMatch(t, want, ailments(s.applyFixes(before, overHTTP)))
	assert.Empty(t, ailments(s.examine()))

	v := s.lookAtTopology().Vhosts[0]
	assert.EqualValues(t, 500, v.Queue("wide.ttl").MaxLength.Value, "the keys of the policy that it had stay")
	assert.False(t, v.Queue("wide.ttl.dlq").IsBounded(), "that policy does not reach the new DLQ")
	s.must(s.Client.Send(t.Context(), oddName, 1, harness.Orders("m", 100)))
	s.must(s.Client.RejectNext(t.Context(), oddName, 1, false))
	s.awaitDepth(oddName+".dlq", 1)
}

func TestPrintedRabbitmqctlCommandsWork(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.manage()
	s.declareQueue(oddName, harness.Classic, "message-ttl", 60000)
	s.must(s.AddDLQ(dlq, harness.Classic))
	s.must(s.Client.DeclareOrigin("orders", harness.Classic, dlq, nil))
	s.setenv("CORONER_MANAGEMENT_URL", rigtest.Broker(t).ManagementURL)
	s.logInAs("", rig.Permissions{Read: "^other$"})
	before := s.examine()
	require.Equal(t, []string{"loss no-dlx " + oddName, "warning rights " + dlq}, ailments(before))
	s.applyFixes(before, s.overRabbitmqctl)
	s.await("the import", func() bool {
		return slices.Equal(ailments(s.examine()), []string{"warning dlq-undrained " + oddName + ".dlq"})
	})

	s.must(s.Configure("routes: [{name: back, republish: {}}]"))
	assert.Contains(t, ailments(s.applyFixes(s.examine(), overHTTP)), "warning rights ")
	assert.NotContains(t, ailments(s.examine()), "warning rights ")
}

func TestDoctorJudgesAnExportWithoutSettings(t *testing.T) {
	t.Parallel()
	for export, want := range map[string]int{
		`{"queues": [{"name": "q"}]}`: 0, `{"queues": [{"name": "q\u001b", "arguments": {"x-message-ttl": 5}}]}`: 1, `{"queues": [`: 2,
	} {
		p, err := binary.Start(harness.Settings{Input: strings.NewReader(export)}, "doctor", "--definitions", "-")
		require.NoError(t, err)
		assert.Equal(t, want, p.Wait(), p.Output())
		assert.NotContains(t, p.Output(), "\x1b")
	}
}

func TestDoctorSaysWhatItCouldNotSee(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	assert.Contains(t, s.run(2, "doctor"), "CORONER_MANAGEMENT_URL")
	api := s.manage()
	s.must(s.AddDLQ(dlq, harness.Classic))
	s.must(s.Client.DeclareOrigin("orders", harness.Classic, dlq, nil))
	s.declareRetryLoop("work", "wait", 60000)

	user := s.logInAs("", rig.Permissions{})
	assert.Contains(t, s.run(2, "doctor"), "give it the tag management")
	s.must(user.Tag(t.Context(), "management"))
	r := s.examine()
	assert.Equal(t, []string{"warning rights " + dlq}, ailments(r))
	assert.Regexp(t, "Memory and disk.*tag monitoring.*rights to re-publish", strings.Join(r.Unchecked, " "))
	assert.Contains(t, s.run(2, "doctor", "--vhost", "/"), "permissions in it")
	assert.Equal(t, []string{s.Vhost.Name}, s.examine("--all-vhosts").Vhosts)

	s.must(user.Tag(t.Context(), "monitoring"))
	s.must(user.Grant(t.Context(), rig.Permissions{Read: `\.dlq$`}))
	r = s.examine()
	assert.Empty(t, ailments(r), "a healthy topology, with a retry loop")
	assert.NotContains(t, strings.Join(r.Unchecked, " "), "Memory")
	assert.Contains(t, s.run(2, "doctor", "--vhost", "/"), "permissions in it")
	r = s.examine("--all-vhosts")
	assert.Equal(t, []string{s.Vhost.Name}, r.Vhosts)
	assert.Contains(t, strings.Join(r.Unchecked, " "), `The vhost "/", which the user`)
	assert.Contains(t, s.run(0, "doctor", "--graph"), `[("orders.dlq<br>classic")]`)

	s.must(s.Configure("sources: [{name: blind, url: '${CORONER_AMQP_URL}', queues: [other]}]"))
	assert.Regexp(t, `(?s)Not checked: The source blind.*0 findings of loss`, s.run(2, "doctor"))
	s.run(0, "doctor", "--source", "default")

	s.setenv("CORONER_MANAGEMENT_URL", strings.Replace(api, "://", "://"+user.Name+":wrong-hunter2@", 1))
	assert.NotContains(t, s.run(2, "doctor"), "hunter2")
}

func TestDoctorReadsTheFlagsOfADLX(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.manage()
	s.declareQueue(dlq, harness.Classic)
	for _, name := range []string{"lasting", "transient", "brief"} {
		s.must(s.Client.ExchangeDeclare(name, topology.Fanout, name != "transient", name == "brief", false, false, nil))
		s.bindQueue(name, "", dlq)
		s.declareQueue(name, harness.Classic, "dead-letter-exchange", name)
	}
	severity := "loss"
	if s.lookAtTopology().Version.AtLeast(4, 2) {
		severity = "warning"
	}
	assert.ElementsMatch(t, []string{severity + " dlx-transient transient", "warning dlx-transient brief"}, ailments(s.examine()))
}

var manyQueues = flag.Int("queues", 510, "how many queues to page through")

func TestDoctorPagesThroughAnAPIBehindATLSProxy(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	api, err := url.Parse(s.manage())
	s.must(err)
	var pages, unbounded atomic.Int64
	proxy := httptest.NewTLSServer(http.StripPrefix("/rabbit", &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		if r.SetURL(api); r.In.URL.Query().Has("page") {
			pages.Add(1)
		}
		if r.In.URL.Query().Get("columns") == "" {
			unbounded.Add(1)
		}
	}}))
	defer proxy.Close()
	for i := range *manyQueues - 1 {
		_, err := s.Client.QueueDeclare(fmt.Sprint("q", i), true, false, false, false, nil)
		s.must(err)
	}
	s.declareQueue("z", harness.Classic, "message-ttl", 5)

	s.setenv("CORONER_MANAGEMENT_URL", proxy.URL+"/rabbit")
	assert.Contains(t, s.run(2, "doctor"), "certificate")
	ca := filepath.Join(t.TempDir(), "ca.pem")
	s.must(os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw}), 0o600))
	s.setenv("CORONER_MANAGEMENT_URL", proxy.URL+"/rabbit/?cacertfile="+url.QueryEscape(ca))
	r := s.examine()
	assert.Equal(t, []string{"loss no-dlx z"}, ailments(r))
	assert.Equal(t, []int{*manyQueues, (*manyQueues + 499) / 500, 0}, []int{r.Queues, int(pages.Load()), int(unbounded.Load())})
}

func TestDoctorSeesAnOriginInTrouble(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.manage()
	s.must(s.AddDLQ(dlq, harness.Classic))
	_, err := s.Client.Consume(dlq, "auditor", false, false, false, false, nil)
	s.must(err)
	s.must(s.Client.DeclareOrigin("full", harness.Classic, dlq, amqp.Table{"x-max-length": 20}))
	s.must(s.Client.Send(t.Context(), "full", 20, harness.Orders("m", 100)))
	s.must(s.Client.DeclareOrigin("poisoned", harness.Classic, dlq, nil))
	s.must(s.Client.Send(t.Context(), "poisoned", 1, harness.Orders("m", 100)))
	deliveries, err := s.Client.Consume("poisoned", "", false, false, false, false, nil)
	s.must(err)
	want := []string{"warning origin-full full", "warning origin-unconsumed full", "warning dlq-shared " + dlq, "warning origin-redelivers poisoned"}
	s.await(fmt.Sprint(want), func() bool {
		for range 20 {
			s.must((<-deliveries).Reject(true))
		}
		return slices.Equal(want, ailments(s.examine()))
	})
}

func TestDoctorAndDiscoveryOnABrokerInAlarmWithoutStatistics(t *testing.T) {
	t.Parallel()
	broker := rigtest.PrivateBroker(t)
	s := newSiteOn(t, broker, rigtest.Postgres(t))
	s.setenv("CORONER_MANAGEMENT_URL", broker.ManagementURL)
	s.setenv("CORONER_DISCOVER", "*.dlq")
	s.declareFilledDLQ(dlq, 2)
	s.declareFilledDLQ("busy.dlq", 0)
	_, err := s.Client.Consume("busy.dlq", "", false, false, false, false, nil)
	s.must(err)
	s.awaitDepth(dlq, 2)
	s.must(broker.Control(t.Context(), "eval", "rabbit_disk_monitor:set_disk_free_limit(1 bsl 60)."))
	s.await("the alarm", func() bool {
		return slices.ContainsFunc(s.examine().Findings, func(f doctor.Finding) bool { return f.Check == doctor.DiskAlarm })
	})

	s.must(broker.Control(t.Context(), "eval", "application:set_env(rabbitmq_management, disable_management_stats, true)."))
	assert.Contains(t, strings.Join(s.examine().Unchecked, " "), "collects no management statistics")
	p := s.serve()
	s.awaitStored(2)
	assert.Empty(t, health(p, "busy.dlq").Status)
	s.must(p.Stop())

	s.setenv("CORONER_DISCOVER", "")
	output := s.run(0, "init")
	assert.Contains(t, output, `- "orders.dlq"`)
	assert.Contains(t, output, `#   "busy.dlq": it has consumers`)
	assert.Regexp(t, "Not checked: .*collects no management statistics", output)
}

func TestInitWritesAConfigThatDrainsOnlyDLQs(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.manage()
	assert.Contains(t, s.run(0, "init"), `discover: ["*.dlq"]`)
	const odd = `a: "b" #${HOME} é.dlq`
	for _, name := range []string{dlq, odd} {
		s.declareQueue(name, harness.Classic)
		s.kill(name, 3, harness.Orders(name, 100))
	}
	s.declareRetryLoop("work", "wait\x1b", 60000)
	path := filepath.Join(t.TempDir(), "coroner.yaml")
	s.run(0, "init", path)
	assert.Contains(t, s.run(1, "init", path), "exists")
	text, err := os.ReadFile(path)
	s.must(err)
	assert.Regexp(t, `#   "wait\\x1b": it is a retry delay queue`, string(text))
	assert.Contains(t, s.run(0, "check", "--strict", path), "2 DLQs")

	s.Settings.ConfigFile = path
	s.serve()
	s.awaitStored(6)
}

func TestShadowCopiesLettersAndTakesNone(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.manage()
	// A copy must escape this policy, and must not keep letters from the alternate exchange.
	s.setPolicy("policies", "wide", brokerPolicy{"^(orders$|coroner)", "queues", 3, amqp.Table{"dead-letter-exchange": "dlx", "message-ttl": 0}})
	s.addExchange("rest", topology.Fanout, nil)
	s.addExchange("dlx", topology.Topic, amqp.Table{"alternate-exchange": "rest"})
	for _, name := range []string{"orders", dlq, "rest.dlq", "direct.dlq"} {
		s.declareQueue(name, harness.Classic)
	}
	s.bindQueue("amq.topic", "#", "orders")
	s.bindQueue("dlx", "order.*", dlq)
	s.bindQueue("rest", "", "rest.dlq")
	s.must(s.Client.DeclareOrigin("billing", harness.Classic, "direct.dlq", nil))
	apply := func(args ...string) string {
		if !rigtest.Broker(t).IsPrivate() {
			args = append(args, "--http")
		}
		output := s.run(0, args...)
		commands := slices.DeleteFunc(strings.Split(output, "\n"), func(line string) bool { return line == "" || line[0] < 'a' })
		s.must(rigtest.Broker(t).Shell(t.Context(), strings.Join(commands, "\n")))
		return output
	}
	path := filepath.Join(t.TempDir(), "trial.yaml")
	assert.Contains(t, apply("init", "--shadow", path), `"direct.dlq" through the default exchange`)
	s.await("the import", func() bool {
		v := s.lookAtTopology().Vhosts[0]
		return len(v.Exchange("rest").Bindings) == 2 && len(v.Exchange("dlx").Bindings) == 2
	})
	s.run(0, "check", "--strict", path)
	for _, key := range []string{"order.paid", "other"} {
		s.must(s.Client.SendThrough(t.Context(), "amq.topic", key, 5, harness.Orders(key, 100)))
	}
	s.Settings.ConfigFile = path
	p := s.serve()
	s.awaitStored(10)
	s.must(p.Stop())
	s.awaitDepth(dlq, 5)
	s.awaitDepth("rest.dlq", 5)

	apply("init", "--shadow", "--remove", "--http")
	assert.Len(t, s.lookAtTopology().Vhosts[0].Queues, 5)
}
