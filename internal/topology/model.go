// Package topology is a model of a broker's queues, exchanges and policies, and of where
// its dead letters go. It is read from the management API or from a definitions export.
package topology

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Broker is all that was read. Nothing in it may be changed.
type Broker struct {
	Version Version
	Vhosts  []*Vhost
	Nodes   []Node // none in an export
	// Unseen has a sentence for each thing that could not be read, or had to be assumed.
	Unseen []string
}

// Version is a release of RabbitMQ.
type Version struct {
	Text         string
	major, minor int
}

// ParseVersion reads one such as 4, 3.13 or 4.2.5. Its error completes a sentence about the text.
func ParseVersion(text string) (Version, error) {
	v := Version{Text: strings.TrimSpace(text)}
	major, rest, hasMinor := strings.Cut(strings.TrimPrefix(v.Text, "v"), ".")
	var err error
	if v.major, err = strconv.Atoi(major); err != nil || v.major < 2 {
		return v, errors.New("is not a version of RabbitMQ; write it as 3.13 or 4.2.5")
	}
	if _, err := fmt.Sscanf(rest, "%d", &v.minor); !hasMinor || err != nil {
		v.minor = 99 // the last of its series
	}
	return v, nil
}

// AtLeast compares with a release series.
func (v Version) AtLeast(major, minor int) bool {
	return cmp.Or(cmp.Compare(v.major, major), cmp.Compare(v.minor, minor)) >= 0
}

// Node is how near a member of the cluster is to its alarms, in bytes.
type Node struct {
	Name                    string
	MemoryUsed, MemoryLimit int64
	DiskFree, DiskLimit     int64
	MemoryAlarm, DiskAlarm  bool
}

// Vhost is one virtual host.
type Vhost struct {
	Name   string
	Queues []*Queue // by name
	// Routes are all that dead letters take.
	Routes []*Route
	IsLive bool
	// Rights are those of the AMQP user, or nil if they cannot be read.
	Rights *Rights

	version                    Version
	queues                     map[string]*Queue
	exchanges                  map[string]*Exchange
	policies, operatorPolicies policySet
	routes                     map[routeKey]*Route
	steps                      int // of routing
}

// Queue returns nil if there is none of that name.
func (v *Vhost) Queue(name string) *Queue { return v.queues[name] }

// Exchange returns nil if there is none of that name.
func (v *Vhost) Exchange(name string) *Exchange { return v.exchanges[name] }

// QueueType is how a queue is built. Plugins add types of their own.
type QueueType string

// The types that RabbitMQ itself has.
const (
	Classic QueueType = "classic"
	Quorum  QueueType = "quorum"
	Stream  QueueType = "stream"
)

// Queue is a queue as declared, and what follows from that.
type Queue struct {
	Name                           string
	Type                           QueueType
	Durable, AutoDelete, Exclusive bool
	Arguments                      Table
	Bindings                       []*Binding // that lead to it, apart from the default exchange's
	Load                           *Load      // nil in an export

	// Policy and OperatorPolicy are those that apply, if any.
	Policy, OperatorPolicy *Policy
	// Rival matches with Policy's priority, so the broker may choose it instead.
	Rival *Policy
	// Passed would be its policy, but for a key that its type does not support.
	Passed *Policy
	Settings

	Paths []Path // that its dead letters take
	Cycle *Cycle // nil unless they can come back
	// IsTarget is true if another queue dead-letters to it.
	IsTarget bool
	Role     Role
	// Why gives the ground for a role other than Origin, to follow "because".
	Why string
	// Doubt, unless empty, says why a DLQ may be something else.
	Doubt string
	// OriginIsIdle is true if a consumer of its origin would end the doubt.
	OriginIsIdle bool

	reportedPolicy string // by a live broker
	nameKind       *nameKind
}

// Load is what a queue was doing a few seconds ago.
type Load struct {
	Ready, Unacked, ReadyBytes int64
	Consumers                  int
	// Ours is how many of the consumers are Coroner's, and Others names the rest.
	Ours                   int
	Others                 []string
	RedeliverRate, AckRate float64
}

// HasOtherConsumers is false where that is not known.
func (q *Queue) HasOtherConsumers() bool { return q.Load != nil && len(q.Load.Others) > 0 }

// The types of exchange whose routing is known.
const (
	Direct  = "direct"
	Fanout  = "fanout"
	Topic   = "topic"
	Headers = "headers"
)

// Exchange is an exchange with its bindings. The default one has no name.
type Exchange struct {
	Name      string
	Type      string // empty if an export only mentions it in a binding
	Arguments Table
	Bindings  []*Binding // that lead from it
	Policy    *Policy
	Alternate Setting[string]
	// Transient is the opposite of durable.
	Transient, AutoDelete bool

	inbound     []*Binding
	index       *bindingIndex
	carriesDead bool
}

// HasKnownType is false for a plugin's exchange.
func (x *Exchange) HasKnownType() bool {
	return x.Type == Direct || x.Type == Fanout || x.Type == Topic || x.Type == Headers
}

// Binding leads to either a queue or an exchange.
type Binding struct {
	Source    *Exchange
	Queue     *Queue
	Exchange  *Exchange
	Key       string
	Arguments Table

	pattern     Key
	headers     *headerTest
	carriesDead bool
}

// CarriesDead reports whether dead letters can pass through it.
func (b *Binding) CarriesDead() bool { return b.carriesDead }

// Table is arguments or a policy's definition, as JSON has them.
type Table map[string]any

// number accepts the quotes that an editor may have added.
func (t Table) number(key string) (int64, bool) {
	switch value := t[key].(type) {
	case float64:
		return int64(min(value, 1<<62)), true
	case string:
		n, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
		return n, err == nil
	}
	return 0, false
}

func (t Table) text(key string) (string, bool) {
	text, ok := t[key].(string)
	return text, ok
}

var builtInExchanges = map[string]string{
	"": Direct, "amq.direct": Direct, "amq.fanout": Fanout, "amq.topic": Topic, "amq.headers": Headers, "amq.match": Headers,
}

func newVhost(name string, version Version) *Vhost {
	v := &Vhost{
		Name: name, version: version,
		queues: map[string]*Queue{}, exchanges: map[string]*Exchange{}, routes: map[routeKey]*Route{},
	}
	for name, kind := range builtInExchanges {
		v.exchanges[name] = &Exchange{Name: name, Type: kind}
	}
	return v
}

// bind must follow the queues and exchanges. It reports false for a binding that leads to nothing.
func (v *Vhost) bind(source, destination string, toExchange bool, key string, arguments Table) bool {
	b := &Binding{Key: key, Arguments: arguments}
	if toExchange {
		b.Exchange = v.exchanges[destination]
	} else {
		b.Queue = v.queues[destination]
	}
	if source == "" || b.Exchange == nil && b.Queue == nil {
		return source == ""
	}
	if v.exchanges[source] == nil {
		v.exchanges[source] = &Exchange{Name: source}
	}
	b.Source = v.exchanges[source]
	b.Source.Bindings = append(b.Source.Bindings, b)
	if toExchange {
		b.Exchange.inbound = append(b.Exchange.inbound, b)
	} else {
		b.Queue.Bindings = append(b.Queue.Bindings, b)
	}
	switch b.pattern = anyKey; b.Source.Type {
	case Direct:
		b.pattern = Key(key)
	case Topic:
		b.pattern = topicKey(key)
	case Headers:
		b.headers = newHeaderTest(arguments)
	}
	return true
}

// resolve works out all that follows from what was declared.
func (v *Vhost) resolve() error {
	v.Queues = slices.SortedFunc(maps.Values(v.queues), func(a, b *Queue) int { return cmp.Compare(a.Name, b.Name) })
	err := v.applyPolicies()
	if err == nil {
		err = v.trace()
	}
	if err != nil {
		return fmt.Errorf("in the vhost %q, %w", v.Name, err)
	}
	v.findCycles()
	v.assignRoles()
	v.markAssumed()
	return nil
}
