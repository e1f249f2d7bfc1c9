// Package doctor finds where a broker loses dead letters, and says how to stop it. It does no I/O.
package doctor

import "slices"

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	Loss    Severity = "loss"    // dead letters can be lost
	Warning Severity = "warning" // something does not work as meant, or cannot be judged
	Hint    Severity = "hint"    // worth knowing, and often meant
)

// Severities lists them, the worst first.
var Severities = []Severity{Loss, Warning, Hint}

// Report is the result of an examination. Its JSON form is public. Every text
// in it can hold names from the broker, and is not escaped for any markup.
type Report struct {
	Version  string    `json:"rabbitmq_version"`
	Vhosts   []string  `json:"vhosts"`
	Queues   int       `json:"queues"`
	Findings []Finding `json:"findings"` // the worst first
	// Unchecked has a sentence for each thing that could not be looked at, or had to be assumed.
	Unchecked []string `json:"unchecked"`
	Graph     Graph    `json:"graph"`
}

// Count returns how many findings have a severity.
func (r *Report) Count(severity Severity) (n int) {
	for i := range r.Findings {
		if r.Findings[i].Severity == severity {
			n++
		}
	}
	return n
}

// Finding is one thing that is wrong. One about a node or the database has no vhost, queue or exchange.
type Finding struct {
	Severity Severity `json:"severity"`
	Check    Check    `json:"check"`
	Source   string   `json:"source,omitzero"` // only in a report of several
	Vhost    string   `json:"vhost,omitzero"`
	Queue    string   `json:"queue,omitzero"`
	Exchange string   `json:"exchange,omitzero"`
	Summary  string   `json:"summary"` // one sentence
	Evidence []string `json:"evidence"`
	Fixes    []Fix    `json:"fixes"` // alternatives, the best first
}

// Check names a kind of finding. docs/doctor.md lists them.
type Check string

// Fix is one way to end a finding. Rabbitmqctl and HTTP do the same, each as
// lines for a POSIX shell. Both are empty where no command can do it.
type Fix struct {
	Summary     string   `json:"summary"`
	Rabbitmqctl []string `json:"rabbitmqctl,omitzero"`
	HTTP        []string `json:"http,omitzero"`
}

func (s Severity) rank() int { return slices.Index(Severities, s) }

// Graph is the paths that dead letters take. It can have cycles.
type Graph struct {
	Nodes []Node `json:"nodes"`
	Edges []Edge `json:"edges"`
}

// NodeKind is what a node stands for.
type NodeKind string

// The kinds of node.
const (
	OriginNode   NodeKind = "origin" // a queue that applications consume
	DelayNode    NodeKind = "delay"  // a queue where messages wait to be tried again
	DLQNode      NodeKind = "dlq"
	ExchangeNode NodeKind = "exchange"
	LostNode     NodeKind = "lost" // where a vhost's lost letters end
)

// Node is a queue, an exchange, or nowhere.
type Node struct {
	Kind     NodeKind `json:"kind"`
	Source   string   `json:"source,omitzero"` // only in a report of several
	Vhost    string   `json:"vhost"`
	Name     string   `json:"name"`
	Detail   string   `json:"detail,omitzero"`   // as "quorum, TTL 30s" or "topic"
	Severity Severity `json:"severity,omitzero"` // of its worst finding
}

// Edge is a step that dead letters take. From and To are indexes of Graph.Nodes.
type Edge struct {
	From  int    `json:"from"`
	To    int    `json:"to"`
	Label string `json:"label,omitzero"` // a routing key, or why letters are lost
}
