package e2e

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/internal/doctor"
	"coroner/internal/harness"
	"coroner/internal/rig"
	"coroner/internal/rig/rigtest"
	"coroner/internal/topology"
)

func (s *site) setenv(name, value string) {
	s.Settings.Extra = append(s.Settings.Extra, name+"="+value)
}

// manage gives the site the shared broker's management URL, without a login, and returns that.
func (s *site) manage() string {
	u, err := url.Parse(rigtest.Broker(s.t).ManagementURL)
	s.must(err)
	u.User = nil
	s.setenv("CORONER_MANAGEMENT_URL", u.String())
	return u.String()
}

// logInAs makes a user with a tag, for both AMQP and the API, whose password no process may print.
func (s *site) logInAs(tag string, p rig.Permissions) *rig.User {
	user, err := s.Vhost.NewUser(s.t.Context(), p)
	s.must(err)
	s.must(user.Tag(s.t.Context(), tag))
	s.Settings.AMQPURL = user.URL
	s.t.Cleanup(func() {
		for _, p := range s.Processes() {
			assert.NotContains(s.t, p.Output(), user.Password)
		}
	})
	return user
}

type brokerPolicy struct {
	Pattern    string     `json:"pattern"`
	ApplyTo    string     `json:"apply-to"`
	Priority   int        `json:"priority"`
	Definition amqp.Table `json:"definition"`
}

// setPolicy takes "policies" or "operator-policies".
func (s *site) setPolicy(kind, name string, p brokerPolicy) {
	s.t.Helper()
	s.must(rigtest.Broker(s.t).API(s.t.Context(), http.MethodPut, "/api/"+kind+"/"+s.Vhost.Name+"/"+name, p, nil))
}

func (s *site) addExchange(name, kind string, arguments amqp.Table) {
	s.t.Helper()
	s.must(s.Client.ExchangeDeclare(name, kind, true, false, false, false, arguments))
}

// declareQueue takes the arguments as names without their x-, and values.
func (s *site) declareQueue(name string, kind harness.QueueType, pairs ...any) {
	s.t.Helper()
	arguments := amqp.Table{}
	for i := 0; i < len(pairs); i += 2 {
		arguments["x-"+pairs[i].(string)] = pairs[i+1]
	}
	s.must(s.Client.Declare(name, kind, arguments))
}

func (s *site) bindQueue(exchange, key, queue string) {
	s.t.Helper()
	s.must(s.Client.QueueBind(queue, key, exchange, false, nil))
}

// declareRetryLoop makes work, which dead-letters to wait, whose messages expire back to it.
func (s *site) declareRetryLoop(work, wait string, ttl int) {
	s.must(s.Client.DeclareOrigin(work, harness.Classic, wait, nil))
	s.must(s.Client.DeclareOrigin(wait, harness.Classic, work, amqp.Table{"x-message-ttl": ttl}))
}

func (s *site) lookAtTopology() *topology.Broker {
	s.t.Helper()
	api, err := topology.ParseAPI(rigtest.Broker(s.t).ManagementURL, "", "")
	s.must(err)
	b, err := api.Look(s.t.Context(), s.Vhost.Name)
	s.must(err)
	return b
}

// examine runs `coroner doctor --json`, and checks that its exit code follows its findings.
func (s *site) examine(args ...string) (r doctor.Report) {
	s.t.Helper()
	p := s.start(append([]string{"doctor", "--json"}, args...)...)
	code := p.Wait()
	require.NoError(s.t, json.NewDecoder(strings.NewReader(p.Output())).Decode(&r), p.Output())
	assert.Equal(s.t, min(r.Count(doctor.Loss), 1), code, p.Output())
	return r
}

// ailments returns "severity check queue" for each finding above a hint.
func ailments(r doctor.Report) (lines []string) {
	for _, f := range r.Findings {
		if f.Severity != doctor.Hint && f.Vhost != "" { // the test machine's memory is not at issue
			lines = append(lines, string(f.Severity)+" "+string(f.Check)+" "+f.Queue)
		}
	}
	return lines
}
