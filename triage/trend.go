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
	Mix         Mix
}

// Mix is the letters of all groups with one origin, by reason.
type Mix []Share

// Share counts the letters with one reason lately, and in the hour before.
type Share struct {
	Reason         Reason
	Recent, Before int64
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

// Spike looks at each run of RecentMinutes that has ended since a time. It returns
// the highest rate that is far above the one before it, and that one, or else zeros.
func (t *Trend) Spike(since time.Time) (peak, baseline float64) {
	for ago := range min(int(min(t.Now.Sub(since), time.Hour).Minutes())+1, TrendMinutes) {
		recent, recentMinutes := t.span(ago, ago+RecentMinutes)
		letters, minutes := t.span(ago+RecentMinutes, TrendMinutes)
		rate, before := float64(recent)/max(recentMinutes, 1), float64(letters)/max(minutes, 1)
		if minutes >= RecentMinutes && recent >= leastForTrend && rate >= spikeFactor*before && rate > peak {
			peak, baseline = rate, before
		}
	}
	return peak, baseline
}

// ShiftTo returns the reason that dominated the origin before, if reason has taken its place, or else "".
func (m Mix) ShiftTo(reason Reason) Reason {
	before := m.dominant(func(s Share) int64 { return s.Before })
	if before != reason && m.dominant(func(s Share) int64 { return s.Recent }) == reason {
		return before
	}
	return ""
}

func (m Mix) dominant(letters func(Share) int64) Reason {
	var total int64
	for _, share := range m {
		total += letters(share)
	}
	for _, share := range m {
		if n := letters(share); n >= leastForTrend && float64(n) >= dominantShare*float64(total) {
			return share.Reason
		}
	}
	return ""
}
