package console

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"coroner/internal/web/desk"
	"coroner/triage"
)

// A chart is as wide as its place, so x is in percent. y is in pixels.
const (
	plotTop    = 10
	plotHeight = 170
)

type chart struct {
	desk.Series
	Step   string
	Bars   []bar
	Levels []level
	Marks  []mark
	Legend []share
	Ranges []choice
	// IgnoresState says that the page selects by state, and the chart does not.
	IgnoresState bool
}

type bar struct {
	X, Width string
	At       time.Time
	Counts   string
	Parts    []barPart
}

type barPart struct {
	Reason    triage.Reason
	Y, Height string
}

type level struct {
	Y     int
	Label string
}

// mark is a time on the axis.
type mark struct {
	X, Label string
	At       time.Time
	IsDay    bool
	IsMinor  bool // a phone has no room for it
}

type share struct {
	Reason  triage.Reason
	Letters int64
	Link    string
}

func percent(x float64) string { return fmt.Sprintf("%.2f%%", 100*x) }

// roundUp returns a round number that holds n, and whose half is whole.
func roundUp(n int64) int64 {
	for unit := int64(1); ; unit *= 10 {
		for _, digit := range []int64{2, 3, 4, 6, 8, 10, 15} {
			if top := digit * unit; top >= n && top%2 == 0 {
				return top
			}
		}
	}
}

func newChart(s desk.Series, f filter) chart {
	step := time.Duration(s.StepSeconds) * time.Second
	c := chart{Series: s, Step: triage.FormatDuration(step), Ranges: f.ranges(s.Range)}
	totals := make([]int64, len(s.ByReason[triage.Unknown]))
	for _, reason := range triage.Reasons {
		var sum int64
		for i, n := range s.ByReason[reason] {
			totals[i], sum = totals[i]+n, sum+n
		}
		if sum > 0 {
			c.Legend = append(c.Legend, share{reason, sum, f.With("reason", string(reason))})
		}
	}
	top, slot := roundUp(slices.Max(totals)), 1/float64(len(totals))
	for half := range 3 {
		value, prefix := humanize.ComputeSI(float64(top * int64(half) / 2))
		c.Levels = append(c.Levels, level{plotTop + plotHeight - half*plotHeight/2, humanize.Ftoa(value) + prefix})
	}
	every := len(totals) / 6
	for i, total := range totals {
		at := s.From.Add(time.Duration(i) * step)
		if total > 0 {
			c.Bars = append(c.Bars, newBar(s, i, top, bar{X: percent((float64(i) + 0.12) * slot), Width: percent(0.76 * slot), At: at}))
		}
		if n := at.Unix() / int64(s.StepSeconds); n%int64(every) == 0 && i > 0 && i < len(totals)-1 {
			m := mark{X: percent((float64(i) + 0.5) * slot), At: at, Label: at.Format("15:04"), IsMinor: n/int64(every)%2 == 1}
			if m.IsDay = step > time.Hour; m.IsDay {
				m.Label = at.Format("Jan 2")
			}
			c.Marks = append(c.Marks, m)
		}
	}
	return c
}

func newBar(s desk.Series, i int, top int64, b bar) bar {
	y := float64(plotTop + plotHeight)
	var counts []string
	for _, reason := range triage.Reasons {
		if n := s.ByReason[reason][i]; n > 0 {
			height := math.Max(float64(n)/float64(top)*plotHeight, 1.5) // a lone death must show
			y -= height
			b.Parts = append(b.Parts, barPart{reason, fmt.Sprintf("%.1f", y), fmt.Sprintf("%.1f", height)})
			counts = append(counts, triage.FormatCount(n)+" "+string(reason))
		}
	}
	b.Counts = strings.Join(counts, ", ")
	return b
}

// sparkline returns the path of a group's last hour, in a box of 96 by 28.
func sparkline(counts [12]int64) string {
	var path strings.Builder
	most := max(slices.Max(counts[:]), 1)
	for i, n := range counts {
		if n > 0 {
			fmt.Fprintf(&path, "M%d 28h6v-%dh-6z", 8*i+1, 2+26*n/most)
		}
	}
	return path.String()
}
