package e2e

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/internal/doctor"
	"coroner/internal/harness"
	"coroner/internal/rig/rigtest"
	"coroner/internal/topology"
)

var topologies = flag.Int("topologies", 6, "how many seeded topologies to compare with the broker")

var (
	sampleKeys     = []string{"", "a", "b", "a.b", "b.a", "a.b.c", "a.*", "a..b", "z"}
	samplePatterns = []string{"", "a", "a.b", "#", "*", "a.*", "a.#", "#.b", "*.*", "*.#.c", "#.a.#", "a.*.b"}
	sampleHeaders  = []amqp.Table{{}, {"x-match": "all", "h": "1"}, {"h": "1", "i": "2"}, {"x-match": "any", "h": "1", "i": "2"}, {"x-match": "any"}}
	exchangeTypes  = []string{topology.Direct, topology.Topic, topology.Topic, topology.Fanout, topology.Headers}
)

// maze is a random topology on the broker.
type maze struct {
	*site
	*rand.Rand
	sinks, origins []string
}

func pick[T any](m *maze, from ...T) T { return from[m.IntN(len(from))] }

func (m *maze) sometimes(t amqp.Table, oneIn int, key string, value any) {
	if m.IntN(oneIn) == 0 {
		t[key] = value
	}
}

func onEachMaze(t *testing.T, test func(*maze)) {
	t.Parallel()
	for seed := range *topologies {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			test(&maze{site: newSite(t), Rand: rand.New(rand.NewPCG(uint64(seed), 1))})
		})
	}
}

func (m *maze) binding(kind string) (key string, arguments amqp.Table) {
	switch kind {
	case topology.Topic:
		return pick(m, samplePatterns...), nil
	case topology.Headers:
		return "", pick(m, sampleHeaders...)
	}
	return pick(m, sampleKeys...), nil
}

func (m *maze) build() {
	m.sinks = []string{"s0.dlq", "s1.dlq", "s2.dlq", "a"}
	exchanges := []string{"x0", "x1", "x2", "x3", "x4"}
	anyExchange := func() string { return pick(m, append(exchanges, "", "missing")...) }
	anyKey := func() string { return pick(m, append(sampleKeys, m.sinks...)...) }
	applyTo := []string{"all", "queues", "queues", "exchanges"}
	if m.lookAtTopology().Version.AtLeast(3, 12) {
		applyTo = append(applyTo, "classic_queues", "quorum_queues")
	}
	for i, priority := range m.Perm(5) {
		definition := amqp.Table{"dead-letter-exchange": anyExchange()}
		m.sometimes(definition, 3, "dead-letter-routing-key", anyKey())
		m.sometimes(definition, 4, "delivery-limit", 50)
		m.sometimes(definition, 5, "queue-mode", "lazy")
		m.sometimes(definition, 6, "queue-leader-locator", "balanced")
		m.sometimes(definition, 6, "max-in-memory-length", 9)
		pattern := pick(m, `^o`, `^o[0-2]`, `^o(?![0-3])`, `^o\d\.é`, `o\d\.\xc3`, `^o\d\..$`, `(?i)^O[135]`, `^(o1|o4)`)
		m.setPolicy("policies", fmt.Sprint("p", i), brokerPolicy{pattern, pick(m, applyTo...), priority - 2, definition})
	}
	m.setPolicy("policies", "alternate", brokerPolicy{`^x[01]`, pick(m, applyTo...), 9, amqp.Table{"alternate-exchange": pick(m, exchanges...)}})
	for _, sink := range m.sinks {
		m.declareQueue(sink, harness.Classic)
	}
	types := map[string]string{}
	for _, x := range exchanges {
		arguments := amqp.Table{}
		m.sometimes(arguments, 3, "alternate-exchange", pick(m, append(exchanges, "missing")...))
		types[x] = pick(m, exchangeTypes...)
		m.addExchange(x, types[x], arguments)
	}
	for range 12 {
		x := pick(m, exchanges...)
		if key, arguments := m.binding(types[x]); m.IntN(4) == 0 {
			m.must(m.Client.ExchangeBind(pick(m, exchanges...), key, x, false, arguments))
		} else {
			m.must(m.Client.QueueBind(pick(m, m.sinks...), key, x, false, arguments))
		}
	}
	for i := range 8 {
		name, arguments := fmt.Sprint("o", i, pick(m, "", ".é")), amqp.Table{}
		if m.IntN(2) == 0 {
			arguments["x-dead-letter-exchange"] = pick(m, append(exchanges, "missing")...)
			m.sometimes(arguments, 3, "x-dead-letter-routing-key", anyKey())
		}
		m.must(m.Client.Declare(name, pick(m, harness.Classic, harness.Classic, harness.Quorum), arguments))
		kind := pick(m, exchangeTypes...)
		m.addExchange("in."+name, kind, nil)
		key, headers := m.binding(kind)
		m.must(m.Client.QueueBind(name, key, "in."+name, false, headers))
		m.origins = append(m.origins, name)
	}
}

func (m *maze) publish(exchange, key string, message amqp.Publishing) {
	confirm, err := m.Client.PublishWithDeferredConfirm(exchange, key, false, false, message)
	m.must(err)
	confirm.Wait()
}

func (m *maze) get(queue string, autoAck bool) (amqp.Delivery, bool) {
	delivery, found, err := m.Client.Get(queue, autoAck)
	m.must(err)
	return delivery, found
}

// reject sends a message towards an origin, kills it there, and returns where it lands.
func (m *maze) reject(origin, key string, headers amqp.Table) (landed []string, entered bool) {
	m.publish("in."+origin, key, amqp.Publishing{Headers: headers})
	delivery, entered := m.get(origin, false)
	if !entered {
		return nil, false
	}
	m.must(delivery.Reject(false))
	for range 2 { // a queue dead-letters before it answers a later call, and a quorum queue may answer the first early
		m.get(origin, true)
	}
	for _, sink := range m.sinks {
		if _, found := m.get(sink, true); found {
			landed = append(landed, sink)
		}
	}
	return landed, true
}

// leastHeaders returns each least set of headers that passes a binding.
func leastHeaders(b *topology.Binding) (sets []amqp.Table) {
	all := amqp.Table{}
	for _, name := range []string{"h", "i"} {
		if value := b.Arguments[name]; value != nil {
			all[name], sets = value, append(sets, amqp.Table{name: value})
		}
	}
	if b.Arguments["x-match"] != "any" {
		return []amqp.Table{all}
	}
	return sets
}

func TestDeadLettersLandWhereTheDoctorSays(t *testing.T) {
	onEachMaze(t, func(m *maze) {
		m.build()
		b := m.lookAtTopology()
		report := doctor.Examine(b, doctor.Setup{})
		for _, origin := range m.origins {
			m.compare(b.Vhosts[0], b.Vhosts[0].Queue(origin), report)
		}
		for _, path := range []string{"/api/definitions", "/api/definitions/" + m.Vhost.Name} {
			var export json.RawMessage
			m.must(rigtest.Broker(m.t).API(m.t.Context(), http.MethodGet, path, nil, &export))
			offline, err := topology.ReadDefinitions(bytes.NewReader(export), topology.Assume{Vhost: m.Vhost.Name})
			m.must(err)
			assert.Equal(m.t, ailments(*report), ailments(*doctor.Examine(offline, doctor.Setup{})), path)
		}
	})
}

func (m *maze) compare(v *topology.Vhost, q *topology.Queue, report *doctor.Report) {
	saysLoss := slices.ContainsFunc(report.Findings, func(f doctor.Finding) bool {
		return f.Queue == q.Name && f.Severity == doctor.Loss && strings.HasPrefix(string(f.Check), "dlx-")
	})
	keys := slices.Clone(sampleKeys)
	for _, path := range q.Paths {
		if path.Loses {
			keys = append(keys, path.LostKey.String(), path.Traffic.Key.String())
		}
	}
	if binding := q.Bindings[0]; binding.Source.Type == topology.Topic {
		keys = append(keys, strings.NewReplacer("*", "z", "#", "z").Replace(binding.Key))
	}
	died, lost := false, false
	for i, headers := range leastHeaders(q.Bindings[0]) {
		for _, key := range keys {
			landed, entered := m.reject(q.Name, key, headers)
			if !entered {
				continue
			}
			died, lost = true, lost || len(landed) == 0
			about := fmt.Sprintf("%s, key %q, headers %v, DLX %+v, landed in %v", q.Name, key, headers, q.DLX, landed)
			if !q.DLX.IsSet() {
				require.Empty(m.t, landed, about)
				continue
			}
			path := q.Paths[i]
			if !path.ByName {
				require.Subset(m.t, queueNames(path.Route), landed, about)
			}
			if path.Traffic.Key = topology.Key(key); q.DeadLetterKey.IsSet() {
				path.Traffic.Key = topology.Key(q.DeadLetterKey.Value)
			}
			exact := v.Route(q.DLX.Value, path.Traffic)
			require.Equal(m.t, exact.Loses, len(landed) == 0, about)
			if !slices.ContainsFunc(exact.Bindings, func(b *topology.Binding) bool { return b.Source.Type == topology.Headers }) {
				require.ElementsMatch(m.t, queueNames(exact), landed, about)
			}
		}
	}
	if died && q.DLX.IsSet() {
		require.Equal(m.t, lost, saysLoss, q.Name)
	}
}

func queueNames(route *topology.Route) (names []string) {
	for _, q := range route.Queues {
		names = append(names, q.Name)
	}
	return names
}

func TestLimitsInForceAreThoseThatTheDoctorWorksOut(t *testing.T) {
	onEachMaze(t, func(m *maze) {
		limits := []int{1, 2, 3}
		if m.lookAtTopology().Version.AtLeast(4, 0) {
			limits = append(limits, -1)
		}
		settings := func(prefix string, kind harness.QueueType, overflows ...string) amqp.Table {
			t := amqp.Table{prefix + "expires": 3_600_000}
			m.sometimes(t, 2, prefix+"max-length", 1+m.IntN(4))
			if len(overflows) > 0 {
				m.sometimes(t, 2, prefix+"overflow", pick(m, overflows...))
			}
			if kind == harness.Quorum {
				m.sometimes(t, 2, prefix+"delivery-limit", pick(m, limits...))
			}
			return t
		}
		overflows := []string{topology.DropHead, topology.RejectPublish, topology.RejectPublishDLX}
		var operatorOverflows []string
		if m.lookAtTopology().Version.AtLeast(3, 13) {
			operatorOverflows = overflows
		}
		for i := range 4 {
			name, kind := fmt.Sprint("q", i), []harness.QueueType{harness.Classic, harness.Quorum}[i%2]
			m.setPolicy("policies", name, brokerPolicy{name, "queues", 0, settings("", pick(m, kind, kind, harness.Quorum), overflows...)})
			m.setPolicy("operator-policies", name, brokerPolicy{name, "queues", 0, settings("", pick(m, kind, kind, harness.Quorum), operatorOverflows...)})
			m.must(m.Client.Declare(name, kind, settings("x-", kind, overflows...)))
		}
		for _, q := range m.lookAtTopology().Vhosts[0].Queues {
			about := fmt.Sprintf("%s %+v\narguments %v\npolicy %+v\noperator policy %+v", q.Type, q.Settings, q.Arguments, q.Policy, q.OperatorPolicy)
			m.compareDeliveries(q, about)
			m.compareLength(q, about)
		}
	})
}

func (m *maze) compareDeliveries(q *topology.Queue, about string) {
	const most = 23
	m.publish("", q.Name, amqp.Publishing{})
	deliveries := 0
	for delivery, found := m.get(q.Name, false); found; delivery, found = m.get(q.Name, false) {
		if deliveries++; deliveries == most {
			m.must(delivery.Ack(false))
		} else {
			m.must(delivery.Reject(true))
		}
	}
	want := most
	if q.DeliveryLimit.IsSet() {
		want = int(q.DeliveryLimit.Value) + 1
	}
	assert.Equal(m.t, want, deliveries, about)
}

func (m *maze) compareLength(q *topology.Queue, about string) {
	const sent = 8
	for i := range sent {
		m.publish("", q.Name, amqp.Publishing{MessageId: strconv.Itoa(i)})
	}
	head, _ := m.get(q.Name, true)
	refuses := q.Overflow.Value == topology.RejectPublish || q.Overflow.Value == topology.RejectPublishDLX && q.Type == topology.Classic
	want := 0
	if q.MaxLength.IsSet() && !refuses {
		want = sent - int(q.MaxLength.Value)
	}
	assert.Equal(m.t, strconv.Itoa(want), head.MessageId, about)
	assert.Equal(m.t, q.MaxLength.IsSet(), head.MessageCount < sent-1, about)
}

func TestRetryLoopDropsWhatDiesByALimitAsTheDoctorSays(t *testing.T) {
	t.Parallel()
	m := &maze{site: newSite(t)}
	m.must(m.Client.DeclareOrigin("work", harness.Quorum, "later", amqp.Table{"x-delivery-limit": 0}))
	m.must(m.Client.DeclareOrigin("later", harness.Classic, "work", amqp.Table{"x-message-ttl": 1}))
	assert.Equal(t, []string{"loss cycle work"}, ailments(*doctor.Examine(m.lookAtTopology(), doctor.Setup{})))

	for _, id := range []string{"returned", "rejected"} {
		m.publish("", "work", amqp.Publishing{MessageId: id})
		delivery, found := m.get("work", false)
		require.True(t, found)
		require.Equal(t, id, delivery.MessageId)
		m.must(delivery.Reject(id == "returned"))
	}
	m.awaitDepth("work", 1)
	back, _ := m.get("work", true)
	assert.Equal(t, "rejected", back.MessageId, "the other went first, and would be ahead")
}
