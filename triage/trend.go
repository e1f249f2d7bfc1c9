package triage

import "time"

// A trend compares the last RecentMinutes, the current one included, with the hour before them.
const (
	RecentMinutes = 5
	TrendMinutes  = RecentMinutes + 60

	// Fewer letters than this are chance.
	leastForTrend = 20
	spikeFactor   = 3
	dominantShare = 0.6
)

// Trend is when a group's letters died.
type Trend struct {
	Now         time.Time
	Minutes     [TrendMinutes]int64 // letters, by how many minutes ago
	First, Last time.Time           // to the minute
	// Recent and Before count the letters of all groups with the same origin, by reason.
	Recent, Before map[Reason]int64
}

// span returns the letters in minutes from up to to, and how many of those minutes have passed since the first letter.
func (t *Trend) span(from, to int) (letters int64, minutes float64) {
	oldest := len(t.Minutes) - 1
	for oldest > 0 && t.Minutes[oldest] == 0 {
		oldest--
	}
	for ago := from; ago < to && ago <= oldest; ago++ {
		letters += t.Minutes[ago]
		if minutes++; ago == 0 {
			minutes = float64(t.Now.Second()) / 60
		}
	}
	return letters, minutes
}

// PerMinute is the recent rate.
func (t *Trend) PerMinute() float64 {
	letters, minutes := t.span(0, RecentMinutes)
	return float64(letters) / max(minutes, 1)
}

// Live reports whether letters are dying now, as opposed to being an old backlog.
func (t *Trend) Live() bool { return t.PerMinute() > 0 }

// Spike returns the earlier rate, and whether the recent one is far above it.
func (t *Trend) Spike() (baseline float64, isSpike bool) {
	recent, _ := t.span(0, RecentMinutes)
	letters, minutes := t.span(RecentMinutes, TrendMinutes)
	if minutes < RecentMinutes {
		return 0, false
	}
	baseline = float64(letters) / minutes
	return baseline, recent >= leastForTrend && t.PerMinute() >= spikeFactor*baseline
}

// ShiftTo returns the reason that dominated the origin before, if reason has taken its place, or else "".
func (t *Trend) ShiftTo(reason Reason) Reason {
	if before := dominant(t.Before); dominant(t.Recent) == reason && before != reason {
		return before
	}
	return ""
}

func dominant(letters map[Reason]int64) Reason {
	var total int64
	for _, n := range letters {
		total += n
	}
	for reason, n := range letters {
		if n >= leastForTrend && float64(n) >= dominantShare*float64(total) {
			return reason
		}
	}
	return ""
}
