package chaos

import "slices"

// gauge is a metric that must stay flat.
type gauge struct {
	name, metric string
	unit         float64
	// It may rise by slack, in units, and a further share of where it was.
	slack, share float64
}

const mebibyte = 1 << 20

var gauges = []gauge{
	{"resident MiB", "process_resident_memory_bytes ", mebibyte, 2, 0.05},
	// The collector's goal follows the live heap, without the sawtooth of what is allocated.
	{"heap goal MiB", "go_memstats_next_gc_bytes ", mebibyte, 2, 0.05},
	{"goroutines", "go_goroutines ", 1, 4, 0},
}

// minSamples leaves a few for each quarter.
const minSamples = 12

// Trend is the median of a gauge in each quarter of a soak. The first is for warming up, and is not judged.
type Trend struct {
	Name     string
	Quarters [4]float64
}

func (g gauge) judge(samples []float64, findings Findings) Trend {
	t := Trend{Name: g.name}
	for i := range t.Quarters {
		quarter := slices.Sorted(slices.Values(samples[i*len(samples)/4 : (i+1)*len(samples)/4]))
		t.Quarters[i] = quarter[len(quarter)/2] / g.unit
	}
	if early, late := t.Quarters[1], t.Quarters[3]; late > early*(1+g.share)+g.slack {
		findings.add(Growing, "%s went from %.1f to %.1f", g.name, early, late)
	}
	return t
}
