package triage

import "slices"

// Shadows returns the indexes of the earlier rules that between them take every
// letter that this one would, or nil. It can miss a case, and is never wrong.
func (r *Rule) Shadows(earlier []*Rule) []int {
	reasons, origins := r.Match.Reasons, []Globs{nil}
	if len(reasons) == 0 {
		reasons = Reasons
	}
	if len(r.Match.Origin) > 0 {
		origins = slices.Collect(slices.Chunk(r.Match.Origin, 1))
	}
	var shadows []int
	for _, reason := range reasons {
		for _, origin := range origins {
			part := r.Match
			part.Reasons, part.Origin = []Reason{reason}, origin
			at := slices.IndexFunc(earlier, func(e *Rule) bool {
				return (e.When == nil || r.When != nil && e.When.source == r.When.source) && e.Match.covers(&part)
			})
			if at < 0 {
				return nil
			}
			shadows = append(shadows, at)
		}
	}
	slices.Sort(shadows)
	return slices.Compact(shadows)
}

// covers is true only if m matches all that other, which has one reason, does.
func (m *Match) covers(other *Match) bool {
	for _, h := range m.Headers {
		if !slices.ContainsFunc(other.Headers, func(o HeaderMatch) bool { return o.Name == h.Name && h.Values.cover(o.Values) }) {
			return false
		}
	}
	return (len(m.Reasons) == 0 || slices.Contains(m.Reasons, other.Reasons[0])) &&
		m.Origin.cover(other.Origin) && m.Source.cover(other.Source) && m.DLQ.cover(other.DLQ) &&
		m.Exchange.cover(other.Exchange) && m.RoutingKey.cover(other.RoutingKey) &&
		m.Type.cover(other.Type) && m.Error.cover(other.Error)
}

var anything = Globs{{pattern: "*", pieces: []string{"", ""}}}

func (g Globs) cover(others Globs) bool {
	if len(others) == 0 {
		others = anything
	}
	return len(g) == 0 || !slices.ContainsFunc(others, func(other Glob) bool {
		return !slices.ContainsFunc(g, func(glob Glob) bool { return glob.covers(other) })
	})
}
