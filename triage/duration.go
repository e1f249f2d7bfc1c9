package triage

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	day         = 24 * time.Hour
	maxDuration = 100 * 365 * day
)

var (
	durationPart  = regexp.MustCompile(`^(\d+(?:\.\d*)?|\.\d+) *([a-zA-Z]+) *`)
	durationUnits = map[time.Duration]string{
		time.Millisecond: " ms millisecond milliseconds ",
		time.Second:      " s sec secs second seconds ",
		time.Minute:      " m min mins minute minutes ",
		time.Hour:        " h hr hrs hour hours ",
		day:              " d day days ",
		7 * day:          " w week weeks ",
	}
)

// ParseDuration reads a length of time such as 30s, 1h30m or 7 days. Its errors
// complete a sentence about the text.
func ParseDuration(text string) (time.Duration, error) {
	const examples = "write it as 500ms, 30s, 5m, 6h or 7d"
	text = strings.TrimSpace(text)
	if n, err := strconv.ParseFloat(text, 64); err == nil && n == 0 {
		return 0, nil
	} else if err == nil {
		return 0, errors.New("has no unit; " + examples)
	}
	total := 0.0
	for more := true; more; more = text != "" {
		part := durationPart.FindStringSubmatch(text)
		if part == nil {
			return 0, errors.New("is not a duration; " + examples)
		}
		if part[2] == "M" {
			return 0, errors.New("could be minutes or months; write m for minutes, or give days, as 30d")
		}
		unit := ParseUnit(part[2])
		if unit == 0 {
			return 0, errors.New("has an unknown unit; " + examples)
		}
		n, _ := strconv.ParseFloat(part[1], 64)
		total, text = total+n*float64(unit), text[len(part[0]):]
	}
	if total > float64(maxDuration) {
		return 0, errors.New("is over 100 years; shorten it")
	}
	return time.Duration(total).Round(time.Microsecond), nil
}

// ParseUnit returns the length of a unit such as s or hour, or zero.
func ParseUnit(name string) time.Duration {
	for unit, names := range durationUnits {
		if !strings.Contains(name, " ") && strings.Contains(names, " "+strings.ToLower(name)+" ") {
			return unit
		}
	}
	return 0
}

// FormatDuration writes a length of time as a person would, and as ParseDuration reads it.
func FormatDuration(d time.Duration) string {
	var text string
	for _, unit := range []time.Duration{day, time.Hour, time.Minute, time.Second, time.Millisecond} {
		if d >= unit {
			text += strconv.FormatInt(int64(d/unit), 10) + strings.Fields(durationUnits[unit])[0]
			d %= unit
		}
	}
	if text == "" {
		return "0s"
	}
	return text
}

var timeLayouts = []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04Z07:00", "2006-01-02T15:04", "2006-01-02T15:04:05Z07", time.DateOnly}

// ParseMoment reads a time, in now's zone unless it names one, or a duration,
// which is that long before now. Its errors complete a sentence about the text.
func ParseMoment(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	for _, layout := range timeLayouts {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return t, nil
		}
	}
	ago, err := ParseDuration(strings.TrimSuffix(text, "ago"))
	if err != nil {
		return time.Time{}, errors.New("is not a time; write how long ago, as 30m or 7d, or a date, as 2027-01-31 or 2027-01-31T14:00:00Z")
	}
	return now.Add(-ago), nil
}
