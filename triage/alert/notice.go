package alert

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"coroner/triage"
)

// Notice is a post in words. What came from messages has been made inert.
type Notice struct {
	Headline string // Coroner's words alone
	Title    string // one line
	head     []string
	rows     []string // as many are shown as fit
	foot     []string
}

// The most bytes of each kind of text. With them, all but the rows and a link is under 1,800 bytes.
const (
	nameBytes    = 130
	errorBytes   = 280
	problemBytes = 800
)

var disarm = strings.NewReplacer("<", "‹", ">", "›", "`", "ˋ", "@", "@\u200b", "://", ":\u200b//", "](", "]\u200b(")

var bareLink = regexp.MustCompile(`(?i)(www)\.`)

// Inert returns text, in at most that many bytes, that no chat service takes for a mention, a link or the end of a code block.
func Inert(text string, bytes int) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) {
			return ' '
		} else if !unicode.IsPrint(r) {
			return -1
		}
		return r
	}, triage.Clip(text, 2*bytes))
	return triage.Clip(bareLink.ReplaceAllString(disarm.Replace(text), "$1\u200b."), bytes)
}

// Text returns all below the title, in at most that many bytes.
func (n *Notice) Text(bytes int) string {
	const more = "… and %d more"
	lines := slices.Clone(n.head)
	room := bytes - len(strings.Join(slices.Concat(n.head, n.foot), "\n")) - len(more) - 16
	for i, row := range n.rows {
		if room -= len(row) + 1; room < 0 || i == maxRows {
			lines = append(lines, fmt.Sprintf(more, len(n.rows)-i))
			break
		}
		lines = append(lines, row)
	}
	return triage.Clip(strings.Join(append(lines, n.foot...), "\n"), bytes)
}

const maxRows = 15

// Notice puts the post into words.
func (p *Post) Notice() *Notice {
	if len(p.Alerts) == 1 {
		return p.Alerts[0].Notice()
	}
	return digest(p.Alerts)
}

var headlines = map[Event]string{
	DLQ: "DLQ not drained", Database: "Database down", Replay: "Replay paused itself", Size: "Over budget",
	New: "New dead letters", Returned: "Dead letters again", Spike: "Spike",
	Shift: "New main reason", Looping: "Looping letters", GaveUp: "Re-publishing gave up", Summary: "Still failing",
	Reminder: "Still open", Quiet: "Gone quiet", Cleared: "Cleared", Test: "Test alert",
}

// Notice puts one alert into words.
func (a *Alert) Notice() *Notice {
	n := &Notice{Headline: headlines[a.Events[0]]}
	n.Title = n.Headline + ": " + a.subject()
	switch {
	case a.Deaths != nil:
		n.head = a.facts()
	case a.IsResolved() && a.Store:
		n.head = []string{"It is within its size budget, or no longer has one."}
	case a.IsResolved() && a.ReplayID != 0:
		n.head = []string{"It has been resumed or cancelled."}
	case a.IsResolved() && a.DLQ != "":
		n.head = []string{"It is being drained again, unless it was taken out of the settings."}
	case a.IsResolved():
		n.head = []string{"Coroner is storing dead letters again."}
	default:
		n.head = []string{"Cause: " + Inert(a.Problem, problemBytes)}
	}
	if a.Advice != "" && a.Deaths != nil {
		n.foot = append(n.foot, "Check first: "+a.Advice)
	} else if a.Advice != "" {
		n.foot = append(n.foot, a.Advice)
	}
	if a.Command != "" {
		n.foot = append(n.foot, "Run: "+a.Command)
	}
	return n
}

func (a *Alert) subject() string {
	switch {
	case a.Store:
		return "the store"
	case a.ReplayID != 0:
		return fmt.Sprint("replay ", a.ReplayID)
	case a.Replica != "":
		return "replica " + Inert(a.Replica, nameBytes)
	case a.Deaths == nil && a.Held:
		return a.place(a.DLQ) + " is held"
	case a.Deaths == nil:
		return a.place(a.DLQ)
	}
	return a.deaths(a.Letters)
}

func (a *Alert) deaths(letters int64) string {
	return fmt.Sprintf("%s %s in %s", triage.FormatCount(letters), a.Reason, a.place(cmp.Or(a.Origin, "an unknown queue")))
}

func (a *Alert) place(queue string) string {
	if queue = Inert(queue, nameBytes); a.Source == "default" {
		return queue
	}
	return queue + " (" + Inert(a.Source, nameBytes) + ")"
}

func (a *Alert) facts() (lines []string) {
	add := func(when bool, format string, args ...any) {
		if when {
			lines = append(lines, fmt.Sprintf(format, args...))
		}
	}
	count := triage.FormatCount
	add(a.IsResolved() && !a.Reassigned, "Nothing is left open.")
	add(a.Reassigned, "The letters that are still open are not this webhook's to hear of.")
	add(!a.IsResolved(), "%s.", capitalise(a.pace()))
	add(a.NewLetters > 0 && a.NewLetters < a.Letters, "%s more since the last alert.", count(a.NewLetters))
	add(a.Has(Spike), "It reached %s a minute, up from %s.", triage.FormatRate(a.Peak), triage.FormatRate(a.Baseline))
	add(a.Has(Shift), "Most letters from this queue were %s before, and are now %s.", a.PreviousReason, a.Reason)
	add(a.Looping > 0, "Looping: %s", count(a.Looping))
	add(a.GaveUp > 0, "Left open by their route: %s; last_error says why.", count(a.GaveUp))
	add(!a.IsResolved(), "Open: %s", count(a.Open))
	add(a.MessageType != "", "Type: %s", Inert(a.MessageType, nameBytes))
	add(a.Overflow, "Type: any past the first %s kinds", count(triage.MaxGroups))
	add(a.Error != "", "Error: %s", Inert(a.Error, errorBytes))
	add(a.Owner != "", "Owner: %s", Inert(a.Owner, nameBytes))
	add(a.OriginFacts != nil, "Queue now: %s", a.OriginFacts)
	return lines
}

func capitalise(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

// pace says how fast, since when, and whether it is live.
func (a *Alert) pace() string {
	at := func(t time.Time) string { return t.Format("2006-01-02 15:04") }
	switch {
	case a.Events[0] == Quiet || !a.Live && !a.Has(New) && !a.Has(Returned):
		return fmt.Sprintf("none since %s UTC", at(a.Last))
	case a.Live:
		return fmt.Sprintf("live failure: %s a minute, since %s UTC", triage.FormatRate(a.PerMinute), at(a.Since))
	}
	return fmt.Sprintf("old backlog, not live: they died from %s to %s UTC", at(a.Since), at(a.Last))
}

// digest has a row for each event, origin and reason, and for each DLQ.
func digest(alerts []*Alert) *Notice {
	type key struct {
		event               Event
		source, origin, dlq string
		reason              triage.Reason
		replay              int64
	}
	type row struct {
		Alert
		groups int
	}
	var rows []*row
	index := map[key]*row{}
	var groups, dlqs, letters int64
	for _, a := range alerts {
		k := key{event: a.Events[0], source: a.Source, dlq: a.DLQ, replay: a.ReplayID}
		if dlqs++; a.Deaths != nil {
			k.origin, k.reason = a.Origin, a.Reason
			dlqs, groups, letters = dlqs-1, groups+1, letters+a.Letters
		}
		r := index[k]
		if r == nil {
			r = &row{Alert: *a}
			if index[k], rows = r, append(rows, r); a.Deaths != nil {
				r.Deaths = new(*a.Deaths)
			}
		} else if a.Deaths != nil {
			r.add(a.Deaths)
		}
		r.groups++
	}
	slices.SortStableFunc(rows, func(a, b *row) int { return a.compare(&b.Alert) })

	n := &Notice{Headline: headlines[alerts[0].Events[0]]}
	var about []string
	command := "coroner groups"
	if dlqs > 0 {
		about, command = append(about, triage.Plural(dlqs, "problem")), "coroner status"
	}
	if groups > 0 {
		about = append(about, triage.Plural(letters, "letter")+" in "+triage.Plural(groups, "group"))
	}
	n.Title = n.Headline + ": " + strings.Join(about, ", and ")
	for _, r := range rows {
		n.rows = append(n.rows, r.row(r.groups))
		if advice := "Check first: " + r.Advice; r.Advice != "" && len(n.foot) < 3 && !slices.Contains(n.foot, advice) {
			n.foot = append(n.foot, advice)
		}
	}
	n.foot = append(n.foot, "Run: "+command)
	return n
}

func (d *Deaths) add(other *Deaths) {
	d.Letters, d.NewLetters, d.Open = d.Letters+other.Letters, d.NewLetters+other.NewLetters, d.Open+other.Open
	d.PerMinute, d.Live, d.Last = d.PerMinute+other.PerMinute, d.Live || other.Live, later(d.Last, other.Last)
	if other.Since.Before(d.Since) {
		d.Since = other.Since
	}
}

func (a *Alert) row(groups int) string {
	text := "• " + headlines[a.Events[0]] + ": " + a.subject()
	switch {
	case a.Deaths == nil && !a.IsResolved():
		return text + "; " + Inert(a.Problem, nameBytes)
	case a.Deaths == nil || a.IsResolved():
		return text
	case groups > 1:
		return fmt.Sprintf("%s, in %s; %s", text, triage.Plural(int64(groups), "group"), a.pace())
	case a.Error != "" || a.MessageType != "":
		text += "; " + Inert(cmp.Or(a.Error, a.MessageType), nameBytes)
	}
	return fmt.Sprintf("%s; %s; group %d", text, a.pace(), a.GroupID)
}
