package console

import (
	"cmp"
	"fmt"
	"slices"

	"coroner/internal/doctor"
	"coroner/triage"
)

// A picture's sizes, in pixels.
const (
	boxWidth, boxHeight = 200, 46
	columnGap, rowGap   = 110, 16
	pictureMargin       = 8

	// maxBoxes is about what a person can follow.
	maxBoxes = 80
)

// picture is a dead-letter graph laid out from left to right.
type picture struct {
	Width, Height int
	Boxes         []box
	Arrows        []arrow
	LeftOut       int64
}

type box struct {
	doctor.Node
	Label, Caption string
	X, Y           int
}

type arrow struct {
	Path, Label, Title string
	X, Y               int // of the label
	Class              string
}

// layout has what is known of each node, by its index.
type layout struct {
	doctor.Graph
	from   [][]int // the nodes that each leads to
	seen   []bool
	order  []int // those that are drawn; each comes after all that it leads to, cycles aside
	column []int
}

func draw(g doctor.Graph) picture {
	l := &layout{Graph: g, from: make([][]int, len(g.Nodes)), seen: make([]bool, len(g.Nodes)), column: make([]int, len(g.Nodes))}
	for _, e := range g.Edges {
		l.from[e.From] = append(l.from[e.From], e.To)
	}
	for _, start := range l.starts() {
		if len(l.order) < maxBoxes {
			l.walk(start, 0)
		}
	}
	l.setColumns()
	p := picture{LeftOut: int64(len(g.Nodes) - len(l.order))}
	boxes := l.place(&p)
	for _, e := range g.Edges {
		if l.seen[e.From] && l.seen[e.To] {
			p.Arrows = append(p.Arrows, newArrow(boxes[e.From], boxes[e.To], e.Label))
		}
	}
	return p
}

// starts returns all nodes: origins first, and of those the ones with the worst findings.
func (l *layout) starts() []int {
	starts := make([]int, len(l.Nodes))
	for i := range starts {
		starts[i] = i
	}
	rank := func(i int) int {
		n := slices.Index(append(slices.Clone(doctor.Severities), ""), l.Nodes[i].Severity)
		if l.Nodes[i].Kind != doctor.OriginNode {
			n += 10
		}
		return n
	}
	slices.SortStableFunc(starts, func(a, b int) int { return cmp.Compare(rank(a), rank(b)) })
	return starts
}

func (l *layout) walk(node, depth int) {
	if l.seen[node] || len(l.order)+depth >= 2*maxBoxes {
		return
	}
	l.seen[node] = true
	for _, next := range l.from[node] {
		l.walk(next, depth+1)
	}
	l.order = append(l.order, node)
}

// setColumns puts each node to the right of all that lead to it, but for the edge that closes a cycle. Where paths end is the last column.
func (l *layout) setColumns() {
	last := 0
	for at, node := range slices.Backward(l.order) {
		last = max(last, l.column[node])
		for _, next := range l.from[node] {
			if slices.Contains(l.order[:at], next) {
				l.column[next] = max(l.column[next], l.column[node]+1)
			}
		}
	}
	for _, node := range l.order {
		if len(l.from[node]) == 0 && l.Nodes[node].Kind != doctor.OriginNode {
			l.column[node] = last
		}
	}
}

// place puts each node level with those that lead to it, as far as there is room.
func (l *layout) place(p *picture) map[int]box {
	boxes, above := map[int]box{}, map[int][]int{}
	wanted := func(node int) (y int) {
		for _, each := range above[node] {
			y += each
		}
		return y / max(len(above[node]), 1)
	}
	for column := 0; len(boxes) < len(l.order); column++ {
		nodes := slices.DeleteFunc(slices.Clone(l.order), func(node int) bool { return l.column[node] != column })
		slices.SortStableFunc(nodes, func(a, b int) int {
			return cmp.Or(cmp.Compare(wanted(a), wanted(b)), slices.Compare(l.from[a], l.from[b])) // side by side if they go the same way
		})
		free := pictureMargin
		for _, node := range nodes {
			n := l.Nodes[node]
			if n.Kind == doctor.LostNode {
				n.Detail = cmp.Or(n.Detail, "dropped by the broker")
			}
			b := box{n, triage.Clip(triage.Inert(cmp.Or(n.Name, "(default)")), 24), triage.Clip(triage.Inert(cmp.Or(n.Detail, string(n.Kind))), 30),
				pictureMargin + column*(boxWidth+columnGap), max(free, wanted(node))}
			boxes[node], p.Boxes, free = b, append(p.Boxes, b), b.Y+boxHeight+rowGap
			p.Width, p.Height = b.X+boxWidth+pictureMargin, max(p.Height, free+rowGap)
			for _, next := range l.from[node] {
				above[next] = append(above[next], b.Y)
			}
		}
	}
	return boxes
}

func newArrow(from, to box, label string) arrow {
	a := arrow{Label: triage.Clip(triage.Inert(label), 17), Title: label}
	if to.Kind == doctor.LostNode {
		a.Class = "lost"
	}
	if to.X <= from.X { // it goes back, under both
		x1, y1, x2, y2 := from.X+boxWidth/2, from.Y+boxHeight, to.X+boxWidth/2+20, to.Y+boxHeight
		low := max(y1, y2) + 2*rowGap
		a.Path, a.X, a.Y, a.Class = fmt.Sprintf("M%d %dC%d %d %d %d %d %d", x1, y1, x1, low, x2, low, x2, y2+2), (x1+x2)/2, low-rowGap, "back"
		return a
	}
	// It keeps its height until the last gap, so that its label is beside where it starts.
	x1, y1, x2, y2 := from.X+boxWidth, from.Y+boxHeight/2, to.X-2, to.Y+boxHeight/2
	bend := x2 - columnGap/2
	a.Path, a.X, a.Y = fmt.Sprintf("M%d %dH%dC%d %d %d %d %d %d", x1, y1, x2-columnGap+2, bend+20, y1, bend, y2, x2, y2), x1+6, y1-6
	return a
}
