package topology

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxDocumentBytes bounds an export, and an answer of the API. 10,000 queues with 30,000 bindings take about 7 MB.
const maxDocumentBytes = 256 << 20

// assumedVersion is for an export that names none.
const assumedVersion = "4.2"

// Assume gives what an export may not say.
type Assume struct {
	// Version, if set, replaces the export's own.
	Version Version
	// Vhost names the export of one vhost, or chooses one from that of a whole broker.
	Vhost string
}

// export is what matters of a definitions file. That of one vhost has its name and metadata at the top, or nowhere.
type export struct {
	RabbitVersion   lenient[string] `json:"rabbit_version"`
	RabbitMQVersion lenient[string] `json:"rabbitmq_version"`
	OriginalVhost   string          `json:"original_vhost_name"`
	exportedVhost
	Vhosts    []exportedVhost
	Queues    []exportedQueue
	Exchanges []struct {
		Vhost, Name, Type string
		Durable           *lenient[bool]
		AutoDelete        lenient[bool] `json:"auto_delete"`
		Arguments         Table
	}
	Bindings []struct {
		Vhost, Source, Destination string
		DestinationType            string          `json:"destination_type"`
		RoutingKey                 lenient[string] `json:"routing_key"`
		Arguments                  Table
	}
	Policies         []exportedPolicy
	OperatorPolicies []exportedPolicy `json:"operator_policies"`
	Parameters       []struct {
		Vhost, Name, Component string
		Value                  json.RawMessage
	}

	listed   map[*Vhost]bool // under vhosts
	dangling []string        // the destinations of bindings that lead to nothing
}

type exportedVhost struct {
	Name             string
	DefaultQueueType string `json:"default_queue_type"`
	Metadata         Table
}

type exportedQueue struct {
	Vhost, Name, Type string
	Durable           *lenient[bool]
	AutoDelete        lenient[bool] `json:"auto_delete"`
	Arguments         Table
}

type exportedPolicy struct {
	Vhost, Name string
	Pattern     *string
	ApplyTo     string `json:"apply-to"`
	Priority    lenient[float64]
	Definition  Table
}

// lenient is a value that an editor may have put in quotes, or taken out of them.
type lenient[T string | bool | float64] struct{ value T }

func (l *lenient[T]) UnmarshalJSON(data []byte) error {
	err := json.Unmarshal(data, &l.value)
	if err != nil && (json.Unmarshal(bytes.ToLower(bytes.Trim(data, `"`)), &l.value) == nil ||
		json.Unmarshal([]byte(strconv.Quote(string(data))), &l.value) == nil) {
		return nil
	}
	return err
}

// UnmarshalJSON also takes the list of pairs that Erlang makes of a table, above all of an empty one.
func (t *Table) UnmarshalJSON(data []byte) error {
	var pairs [][2]any
	if data[0] != '[' || json.Unmarshal(data, &pairs) != nil {
		return json.Unmarshal(data, (*map[string]any)(t))
	}
	*t = Table{}
	for _, pair := range pairs {
		(*t)[fmt.Sprint(pair[0])] = pair[1]
	}
	return nil
}

// ReadDefinitions reads what `rabbitmqctl export_definitions`, the management UI or its API exports.
func ReadDefinitions(r io.Reader, assume Assume) (*Broker, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxDocumentBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxDocumentBytes {
		return nil, fmt.Errorf("it is over %d MiB; export one vhost at a time", maxDocumentBytes>>20)
	}
	if !utf8.Valid(data) { // names that differ would be read as one
		return nil, errors.New("it is not UTF-8; save it as that")
	}
	var e export
	if err := json.Unmarshal(data, &e); err != nil {
		return nil, explainJSON(data, err)
	}
	if e.Queues == nil && e.Exchanges == nil && e.Policies == nil && e.Vhosts == nil && e.RabbitVersion.value+e.RabbitMQVersion.value == "" {
		return nil, errors.New("it has no queues, exchanges, policies or vhosts; " + howToExport)
	}
	b := &Broker{Version: assume.Version}
	if b.Version.Text == "" {
		if b.Version, err = ParseVersion(cmp.Or(e.RabbitMQVersion.value, e.RabbitVersion.value)); err != nil {
			b.Version, _ = ParseVersion(assumedVersion)
			b.Unseen = append(b.Unseen, "The export names no version of RabbitMQ, so "+assumedVersion+" is assumed. Give it with --rabbitmq-version.")
		}
	}
	vhosts, err := e.build(b.Version, cmp.Or(assume.Vhost, e.OriginalVhost, e.Name, "/"))
	if err != nil {
		return nil, err
	}
	if len(e.dangling) > 0 {
		b.Unseen = append(b.Unseen, fmt.Sprintf("The bindings to what the export does not define in their vhost: %d, such as one to %q.", len(e.dangling), e.dangling[0]))
	}
	names := slices.Sorted(maps.Keys(vhosts))
	for _, name := range names {
		if len(e.Vhosts) > 0 && e.Vhosts[0].Name != "" && !e.listed[vhosts[name]] {
			b.Unseen = append(b.Unseen, fmt.Sprintf("The default queue type of the vhost %q, which is not among the export's vhosts.", name))
		}
	}
	if assume.Vhost != "" && vhosts[assume.Vhost] == nil {
		return nil, fmt.Errorf("it has no vhost %q, only %q", assume.Vhost, names)
	}
	for _, name := range names {
		if assume.Vhost == "" || assume.Vhost == name {
			if err := vhosts[name].resolve(); err != nil {
				return nil, err
			}
			b.Vhosts = append(b.Vhosts, vhosts[name])
		}
	}
	return b, nil
}

const howToExport = "make one with `rabbitmqctl export_definitions FILE`, or save the answer to GET /api/definitions"

func explainJSON(data []byte, err error) error {
	if len(bytes.TrimSpace(data)) == 0 {
		return errors.New("it is empty; " + howToExport)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(data[:max(syntax.Offset-1, 0)], []byte("\n"))
		return fmt.Errorf("line %d is not JSON: %w; RabbitMQ would refuse it too, as it does comments and a comma after the last item", line, err)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be a JSON %s; correct it, or %s", cmp.Or(strings.ToLower(mismatch.Field), "the whole"), mismatch.Value, howToExport)
	}
	return err
}

// build puts what names no vhost in unnamed.
func (e *export) build(version Version, unnamed string) (map[string]*Vhost, error) {
	if len(e.Vhosts) == 1 {
		unnamed = cmp.Or(e.Vhosts[0].Name, unnamed)
	}
	vhosts := map[string]*Vhost{}
	in := func(name string) *Vhost {
		if name = cmp.Or(name, unnamed); vhosts[name] == nil {
			vhosts[name] = newVhost(name, version)
		}
		return vhosts[name]
	}
	if len(e.Vhosts) == 0 && !slices.ContainsFunc(e.Queues, func(q exportedQueue) bool { return q.Vhost != "" }) {
		e.Vhosts = append(e.Vhosts, e.exportedVhost)
	}
	defaultTypes := map[*Vhost]string{}
	e.listed = map[*Vhost]bool{}
	for _, v := range e.Vhosts {
		inMetadata, _ := v.Metadata.text("default_queue_type")
		defaultTypes[in(v.Name)], e.listed[in(v.Name)] = cmp.Or(v.DefaultQueueType, inMetadata), true
	}
	for i, q := range e.Queues {
		v := in(q.Vhost)
		queue, err := q.build(defaultTypes[v])
		if err != nil {
			return nil, fmt.Errorf("queues[%d] %w", i, err)
		}
		v.queues[q.Name] = cmp.Or(v.queues[q.Name], queue) // an import keeps the first
	}
	for _, x := range e.Exchanges {
		if v := in(x.Vhost); v.exchanges[x.Name] == nil {
			v.exchanges[x.Name] = &Exchange{
				Name: x.Name, Type: tidy(x.Type), Arguments: x.Arguments, Transient: x.Durable != nil && !x.Durable.value, AutoDelete: x.AutoDelete.value,
			}
		}
	}
	for i, b := range e.Bindings {
		if b.Destination == "" {
			return nil, fmt.Errorf("bindings[%d] has no destination; give it one", i)
		}
		kind := cmp.Or(tidy(b.DestinationType), "queue")
		if kind != "queue" && kind != "exchange" {
			return nil, fmt.Errorf("bindings[%d] has the destination_type %.40q; write queue or exchange", i, b.DestinationType)
		}
		if !in(b.Vhost).bind(b.Source, b.Destination, kind == "exchange", b.RoutingKey.value, b.Arguments) {
			e.dangling = append(e.dangling, b.Destination)
		}
	}
	for i, parameter := range e.Parameters {
		if parameter.Component != "operator_policy" {
			continue
		}
		p, value := exportedPolicy{Vhost: parameter.Vhost, Name: parameter.Name}, Table{}
		err := json.Unmarshal(parameter.Value, &value)
		if object, _ := json.Marshal(value); err != nil || json.Unmarshal(object, &p) != nil {
			return nil, fmt.Errorf("parameters[%d] is not an operator policy; give its value a pattern, a definition and a numeric priority", i)
		}
		e.OperatorPolicies = append(e.OperatorPolicies, p)
	}
	for i, p := range slices.Concat(e.Policies, e.OperatorPolicies) {
		policy, err := p.build()
		if err != nil {
			return nil, fmt.Errorf("the policy %q %w", p.Name, err)
		}
		if i < len(e.Policies) {
			in(p.Vhost).policies.add(policy)
		} else {
			in(p.Vhost).operatorPolicies.add(policy)
		}
	}
	return vhosts, nil
}

func tidy(word string) string { return strings.ToLower(strings.TrimSpace(word)) }

// queueType takes the first of the names that says anything.
func queueType(names ...string) QueueType {
	for _, name := range names {
		if name = strings.TrimSuffix(strings.TrimPrefix(tidy(name), "rabbit_"), "_queue"); name != "" && name != "undefined" {
			return QueueType(name)
		}
	}
	return Classic
}

func (e exportedQueue) build(defaultType string) (*Queue, error) {
	if e.Name == "" {
		return nil, errors.New("has no name; give it one")
	}
	q := &Queue{Name: e.Name, Durable: e.Durable == nil || e.Durable.value, AutoDelete: e.AutoDelete.value, Arguments: e.Arguments}
	if !q.Durable || q.AutoDelete { // no other type can be
		defaultType = ""
	}
	declared, _ := e.Arguments.text("x-queue-type")
	q.Type = queueType(declared, e.Type, defaultType)
	return q, e.Arguments.check("x-")
}

func (e exportedPolicy) build() (*Policy, error) {
	if e.Pattern == nil {
		return nil, errors.New("has no pattern; give it one")
	}
	return &Policy{Name: e.Name, Pattern: *e.Pattern, ApplyTo: tidy(e.ApplyTo), Priority: int64(e.Priority.value), Definition: e.Definition}, e.Definition.check("")
}

// check refuses a setting that would otherwise be taken for none.
func (t Table) check(prefix string) error {
	for _, key := range []string{"message-ttl", "expires", "max-length", "max-length-bytes", "delivery-limit"} {
		if _, ok := t.number(prefix + key); !ok && t[prefix+key] != nil {
			return fmt.Errorf("has %.40q for %s; write a whole number, in digits alone", fmt.Sprint(t[prefix+key]), prefix+key)
		}
	}
	for _, key := range []string{"dead-letter-exchange", "dead-letter-routing-key", "overflow", "dead-letter-strategy"} {
		if _, ok := t.text(prefix + key); !ok && t[prefix+key] != nil {
			return fmt.Errorf("has %.40q for %s; write a string, in quotes", fmt.Sprint(t[prefix+key]), prefix+key)
		}
	}
	return nil
}
