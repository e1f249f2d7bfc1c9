package console

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"coroner/internal/doctor"
)

func TestAnyGraphIsDrawnWithoutOverlapAndWithItsWorstOrigin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		kinds := rapid.SliceOfN(rapid.SampledFrom([]doctor.NodeKind{doctor.OriginNode, doctor.ExchangeNode, doctor.DLQNode}), 0, 400).Draw(t, "kinds")
		var g doctor.Graph
		for i, kind := range kinds {
			g.Nodes = append(g.Nodes, doctor.Node{Kind: kind, Name: fmt.Sprint(i)})
		}
		g.Nodes = append(g.Nodes, doctor.Node{Kind: doctor.OriginNode, Name: "worst", Severity: doctor.Loss})
		for range 2 * len(kinds) {
			g.Edges = append(g.Edges, doctor.Edge{From: rapid.IntRange(0, len(kinds)).Draw(t, "from"), To: rapid.IntRange(0, len(kinds)).Draw(t, "to")})
		}
		p := draw(g)
		assert.Len(t, p.Boxes, len(g.Nodes)-int(p.LeftOut))
		assert.LessOrEqual(t, len(p.Boxes), 2*maxBoxes)
		var names []string
		for i, a := range p.Boxes {
			names = append(names, a.Name)
			assert.True(t, a.X+boxWidth <= p.Width && a.Y+boxHeight <= p.Height)
			for _, b := range p.Boxes[:i] {
				assert.True(t, a.X != b.X || max(a.Y-b.Y, b.Y-a.Y) > boxHeight)
			}
		}
		assert.Contains(t, names, "worst")
	})
}

func TestAnEdgeGoesRoundTheBoxesInItsWay(t *testing.T) {
	p := draw(doctor.Graph{
		Nodes: []doctor.Node{{Kind: doctor.OriginNode}, {Kind: doctor.DLQNode}, {Kind: doctor.LostNode}},
		Edges: []doctor.Edge{{From: 0, To: 1}, {From: 1, To: 2}, {From: 0, To: 2}},
	})
	assert.Equal(t, [2]int{318, 8}, [2]int{p.Boxes[1].X, p.Boxes[1].Y})
	assert.Equal(t, "M208 31C263 31 263 93 318 93h200", p.Arrows[2].Path, "under the DLQ")
	assert.Len(t, p.Arrows, 4)
}
