package doctor

import (
	"fmt"
	"slices"
	"strings"

	"coroner/internal/topology"
)

// maxLabels is how many routing keys an edge names.
const maxLabels = 3

// drawing adds one vhost to a graph.
type drawing struct {
	*exam
	graph *Graph
	nodes map[nodeKey]int
	edges map[[2]int]int
	keys  map[int][]string // by edge
}

type nodeKey struct {
	kind NodeKind
	name string
}

func (e *exam) draw(g *Graph) {
	d := drawing{e, g, map[nodeKey]int{}, map[[2]int]int{}, map[int][]string{}}
	for _, q := range e.Queues {
		if q.DLX.IsSet() {
			d.edge(d.queue(q), d.exchange(q.DLX.Value), q.DeadLetterKey.Value)
		} else if e.isDLQ(q) {
			d.queue(q)
		}
	}
	for _, route := range e.Routes {
		d.route(route)
	}
	for _, f := range e.findings {
		q := e.Queue(f.Queue)
		if q == nil {
			continue
		}
		if f.Severity == Loss {
			d.edge(d.queue(q), d.node(LostNode, "lost", ""), string(f.Check))
		}
		if at, drawn := d.nodes[nodeKey{d.kind(q), q.Name}]; drawn {
			if node := &g.Nodes[at]; node.Severity == "" || f.Severity.rank() < node.Severity.rank() {
				node.Severity = f.Severity
			}
		}
	}
	for at, keys := range d.keys {
		g.Edges[at].Label = strings.Join(keys, ", ")
	}
}

func (d *drawing) route(route *topology.Route) {
	if x := route.Exchange; x != nil && x.Name == "" && len(route.Queues) > 0 {
		d.edge(d.exchange(""), d.queue(route.Queues[0]), route.Queues[0].Name)
	}
	for _, b := range route.Bindings {
		key := b.Key
		if b.Source.Type == topology.Fanout || b.Source.Type == topology.Headers {
			key = ""
		}
		if b.Queue != nil {
			d.edge(d.exchange(b.Source.Name), d.queue(b.Queue), key)
		} else {
			d.edge(d.exchange(b.Source.Name), d.exchange(b.Exchange.Name), key)
		}
	}
	for _, x := range route.Alternates {
		d.edge(d.exchange(x.Name), d.exchange(x.Alternate.Value), "alternate")
	}
}

func (d *drawing) kind(q *topology.Queue) NodeKind {
	switch {
	case d.isDLQ(q):
		return DLQNode
	case q.Role == topology.Delay:
		return DelayNode
	}
	return OriginNode
}

func (d *drawing) queue(q *topology.Queue) int {
	if at, drawn := d.nodes[nodeKey{d.kind(q), q.Name}]; drawn {
		return at
	}
	detail := string(q.Type)
	for _, l := range killers(q) {
		detail += ", " + l.text
	}
	return d.node(d.kind(q), q.Name, detail)
}

func (d *drawing) exchange(name string) int {
	switch x := d.Exchange(name); {
	case name == "":
		return d.node(ExchangeNode, "amq.default", "the default exchange")
	case x == nil:
		return d.node(ExchangeNode, name, "does not exist")
	default:
		return d.node(ExchangeNode, name, x.Type)
	}
}

func (d *drawing) node(kind NodeKind, name, detail string) int {
	at, drawn := d.nodes[nodeKey{kind, name}]
	if !drawn {
		at = len(d.graph.Nodes)
		d.nodes[nodeKey{kind, name}], d.graph.Nodes = at, append(d.graph.Nodes, Node{Kind: kind, Vhost: d.Name, Name: name, Detail: detail})
	}
	return at
}

func (d *drawing) edge(from, to int, label string) {
	at, drawn := d.edges[[2]int{from, to}]
	if !drawn {
		at = len(d.graph.Edges)
		d.edges[[2]int{from, to}], d.graph.Edges = at, append(d.graph.Edges, Edge{From: from, To: to})
	}
	switch keys := d.keys[at]; {
	case label == "" || slices.Contains(keys, label) || len(keys) > maxLabels:
	case len(keys) == maxLabels:
		d.keys[at] = append(keys, "...")
	default:
		d.keys[at] = append(keys, label)
	}
}

var shapes = map[NodeKind][2]string{
	OriginNode: {"[", "]"}, DelayNode: {"([", "])"}, DLQNode: {"[(", ")]"}, ExchangeNode: {"{{", "}}"}, LostNode: {"((", "))"},
}

// Mermaid draws the graph as a flowchart, with a box for each vhost.
func (g Graph) Mermaid() string {
	var b strings.Builder
	b.WriteString("flowchart LR\n")
	apart := func(i, j int) bool {
		return j < 0 || j == len(g.Nodes) || g.Nodes[i].Vhost != g.Nodes[j].Vhost || g.Nodes[i].Source != g.Nodes[j].Source
	}
	for i, n := range g.Nodes {
		if apart(i, i-1) {
			fmt.Fprintf(&b, "  subgraph v%d[\"%s\"]\n", i, mermaidText(strings.TrimSpace(n.Source+" vhost "+n.Vhost)))
		}
		label, class := mermaidText(n.Name), ""
		if n.Detail != "" {
			label += "<br>" + mermaidText(n.Detail)
		}
		if n.Kind == LostNode || n.Severity == Loss {
			class = ":::loss"
		} else if n.Severity == Warning {
			class = ":::warning"
		}
		fmt.Fprintf(&b, "    n%d%s\"%s\"%s%s\n", i, shapes[n.Kind][0], label, shapes[n.Kind][1], class)
		if apart(i, i+1) {
			b.WriteString("  end\n")
		}
	}
	for _, e := range g.Edges {
		arrow := "-->"
		if g.Nodes[e.To].Kind == LostNode {
			arrow = "-.->"
		}
		if e.Label != "" {
			arrow += `|"` + mermaidText(e.Label) + `"|`
		}
		fmt.Fprintf(&b, "  n%d %s n%d\n", e.From, arrow, e.To)
	}
	b.WriteString("  classDef loss stroke:#c62828,stroke-width:3px\n  classDef warning stroke:#ef8f00,stroke-width:3px\n")
	return b.String()
}

// mermaidText spells as an entity all that Mermaid, Markdown or HTML could act on.
func mermaidText(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || strings.ContainsRune(" .,-/_", r) {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, "#%d;", r)
		}
	}
	return b.String()
}
