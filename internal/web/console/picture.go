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
	HasTip             bool
}

// layout has what is known of each node, by its index.
type layout struct {
	nodes  []doctor.Node // and then bends, which have no kind
	from   [][]int       // the nodes that each leads to
	order  []int         // those that are drawn; each comes after all that it leads to, cycles aside
	column map[int]int   // of those
	legs   []leg
}

// leg is an edge, or a part of one, that goes to the next column or back.
type leg struct {
	doctor.Edge
	isLoss bool
}

func draw(g doctor.Graph) picture {
	l := &layout{nodes: slices.Clone(g.Nodes), from: make([][]int, len(g.Nodes)), column: map[int]int{}}
	for _, e := range g.Edges {
		l.from[e.From] = append(l.from[e.From], e.To)
	}
	for _, start := range l.starts() {
		if len(l.order) < maxBoxes {
			l.walk(start)
		}
	}
	p := picture{LeftOut: int64(len(g.Nodes) - len(l.order))}
	l.setColumns()
	l.divide(g.Edges)
	boxes := l.place(&p)
	for _, leg := range l.legs {
		p.Arrows = append(p.Arrows, newArrow(boxes[leg.From], boxes[leg.To], leg))
	}
	return p
}

// starts returns all nodes: origins first, and of those the ones with the worst findings.
func (l *layout) starts() []int {
	starts, ranks := make([]int, len(l.nodes)), make([]int, len(l.nodes))
	severities := append(slices.Clone(doctor.Severities), "")
	for i, n := range l.nodes {
		if starts[i], ranks[i] = i, slices.Index(severities, n.Severity); n.Kind != doctor.OriginNode {
			ranks[i] += len(severities)
		}
	}
	slices.SortStableFunc(starts, func(a, b int) int { return cmp.Compare(ranks[a], ranks[b]) })
	return starts
}

func (l *layout) walk(node int) {
	if _, seen := l.column[node]; seen || len(l.column) >= 2*maxBoxes {
		return
	}
	l.column[node] = 0
	for _, next := range l.from[node] {
		l.walk(next)
	}
	l.order = append(l.order, node)
}

// setColumns puts each node to the right of all that lead to it, but for the edge that closes a cycle.
func (l *layout) setColumns() {
	for at, node := range slices.Backward(l.order) {
		for _, next := range l.from[node] {
			if slices.Contains(l.order[:at], next) {
				l.column[next] = max(l.column[next], l.column[node]+1)
			}
		}
	}
}

// divide gives an edge a bend in each column that it crosses, so that it cannot pass behind a box and
// seem to lead there. Edges to the same node share their bends.
func (l *layout) divide(edges []doctor.Edge) {
	bends := map[[2]int]int{}
	for _, e := range edges {
		from, hasFrom := l.column[e.From]
		to, hasTo := l.column[e.To]
		isLoss, end, isNew := l.nodes[e.To].Kind == doctor.LostNode, e.To, hasFrom && hasTo
		for column := from + 1; isNew; column++ {
			if e.To = end; column >= to {
				l.legs = append(l.legs, leg{e, isLoss})
				break
			}
			bend, found := bends[[2]int{end, column}]
			if isNew = !found; isNew {
				bend, l.nodes, l.from = len(l.nodes), append(l.nodes, doctor.Node{}), append(l.from, []int{end})
				bends[[2]int{end, column}], l.column[bend], l.order = bend, column, append(l.order, bend)
			}
			e.To = bend
			l.legs, e = append(l.legs, leg{e, isLoss}), doctor.Edge{From: bend}
		}
	}
}

// place puts each node level with those that lead to it, as far as there is room.
func (l *layout) place(p *picture) map[int]box {
	boxes, into, columns := map[int]box{}, map[int][]int{}, map[int][]int{}
	for _, leg := range l.legs {
		if l.column[leg.From] < l.column[leg.To] {
			into[leg.To] = append(into[leg.To], leg.From)
		}
	}
	for _, node := range l.order {
		columns[l.column[node]] = append(columns[l.column[node]], node)
	}
	wanted := func(node int) (y int) {
		for _, from := range into[node] {
			y += boxes[from].Y
		}
		return y / max(len(into[node]), 1)
	}
	for column := range len(columns) {
		slices.SortStableFunc(columns[column], func(a, b int) int {
			return cmp.Or(cmp.Compare(wanted(a), wanted(b)), slices.Compare(l.from[a], l.from[b])) // side by side if they go the same way
		})
		free := pictureMargin
		for _, node := range columns[column] {
			b := newBox(l.nodes[node], pictureMargin+column*(boxWidth+columnGap), max(free, wanted(node)))
			boxes[node], free = b, b.Y+boxHeight+rowGap
			if p.Width, p.Height = b.X+boxWidth+pictureMargin, max(p.Height, free+rowGap); b.Kind != "" {
				p.Boxes = append(p.Boxes, b)
			}
		}
	}
	return boxes
}

func newBox(n doctor.Node, x, y int) box {
	if n.Kind == doctor.LostNode {
		n.Detail = cmp.Or(n.Detail, "dropped by the broker")
	}
	return box{n, triage.Clip(triage.Inert(n.Name), 24), triage.Clip(triage.Inert(cmp.Or(n.Detail, string(n.Kind))), 30), x, y}
}

func newArrow(from, to box, leg leg) arrow {
	a := arrow{Label: triage.Clip(triage.Inert(leg.Label), 17), Title: leg.Label, HasTip: to.Kind != ""}
	if to.X <= from.X { // it goes back, under both
		x1, y1, x2, y2 := from.X+boxWidth/2, from.Y+boxHeight, to.X+boxWidth/2+20, to.Y+boxHeight
		low := max(y1, y2) + 2*rowGap
		a.Path, a.X, a.Y, a.Class = fmt.Sprintf("M%d %dC%d %d %d %d %d %d", x1, y1, x1, low, x2, low, x2, y2+2), (x1+x2)/2, low-rowGap, "back"
		return a
	}
	x1, y1, x2, y2 := from.X+boxWidth, from.Y+boxHeight/2, to.X, to.Y+boxHeight/2
	if a.Path = fmt.Sprintf("M%d %dC%d %[2]d %[3]d %[4]d %[5]d %[4]d", x1, y1, (x1+x2)/2, y2, x2); !a.HasTip {
		a.Path += fmt.Sprint("h", boxWidth)
	}
	// Edges part at an exchange and meet at one, so the label goes at the other end.
	if a.X, a.Y = x1+6, beside(y1, y2); from.Kind == doctor.ExchangeNode {
		a.X, a.Y, a.Class = x2-10, beside(y2, y1), "ending"
	}
	if leg.isLoss {
		a.Class += " lost"
	}
	return a
}

// beside returns the baseline of a label at one end of a curve, on the side that the curve does not take.
func beside(y, other int) int {
	if other < y {
		return y + 14
	}
	return y - 6
}
