package doctor

import (
	"cmp"
	"slices"
	"strings"
)

// Merge makes one report of those of several sources. It may change them.
func Merge(sources []string, reports []*Report) *Report {
	if len(reports) == 1 {
		return reports[0]
	}
	all := newReport("")
	var versions []string
	for i, r := range reports {
		versions, all.Queues = append(versions, r.Version), all.Queues+r.Queues
		all.Vhosts = append(all.Vhosts, r.Vhosts...)
		for _, f := range r.Findings {
			f.Source = sources[i]
			all.Findings = append(all.Findings, f)
		}
		for _, sentence := range r.Unchecked {
			all.Unchecked = append(all.Unchecked, sentence+" (source "+sources[i]+")")
		}
		first := len(all.Graph.Nodes)
		for _, e := range r.Graph.Edges {
			all.Graph.Edges = append(all.Graph.Edges, Edge{first + e.From, first + e.To, e.Label})
		}
		for _, n := range r.Graph.Nodes {
			n.Source = sources[i]
			all.Graph.Nodes = append(all.Graph.Nodes, n)
		}
	}
	slices.Sort(versions)
	all.Version = strings.Join(slices.Compact(versions), ", ")
	all.sort()
	return all
}

func newReport(version string) *Report {
	return &Report{Version: version, Vhosts: []string{}, Findings: []Finding{}, Unchecked: []string{}, Graph: Graph{Nodes: []Node{}, Edges: []Edge{}}}
}

func (r *Report) sort() {
	slices.SortStableFunc(r.Findings, func(a, b Finding) int { return cmp.Compare(a.Severity.rank(), b.Severity.rank()) })
}
