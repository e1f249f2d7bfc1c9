package chaos

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"coroner/triage"
)

// Violation is a kind of broken promise.
type Violation string

// The violations.
const (
	Lost         Violation = "lost"             // a confirmed message, or its second death, has no letter
	Invented     Violation = "invented"         // a letter, re-publish or post that nothing accounts for
	Altered      Violation = "altered"          // a body is not as it was published
	Misrouted    Violation = "misrouted"        // a letter has the wrong DLQ, verdict or route
	Unfinished   Violation = "unfinished"       // a letter is not in the state that its route ends in
	NotResent    Violation = "not re-published" // the application never got what it should have
	NotPosted    Violation = "not posted"       // nor did the each_letter webhook
	NotAlerted   Violation = "not alerted"      // no alert has told of all of a group's open letters
	Miscounted   Violation = "miscounted"       // a group's totals are not those of its letters
	Misbehaved   Violation = "misbehaved"       // a replica ended by itself, or logged a secret or a body
	Growing      Violation = "growing"          // memory or goroutines rose during a soak
	keptExamples           = 5
)

// Finding is how often a violation occurred.
type Finding struct {
	Count    int
	Examples []string
}

// Findings is empty if every promise was kept.
type Findings map[Violation]Finding

func (f Findings) add(v Violation, format string, args ...any) {
	finding := f[v]
	if finding.Count++; finding.Count <= keptExamples {
		finding.Examples = append(finding.Examples, fmt.Sprintf(format, args...))
	}
	f[v] = finding
}

func (f Findings) total() (n int) {
	for _, finding := range f {
		n += finding.Count
	}
	return n
}

// String has a line for each violation.
func (f Findings) String() string {
	var lines []string
	for _, v := range slices.Sorted(maps.Keys(f)) {
		lines = append(lines, fmt.Sprintf("%s: %d, such as %s", v, f[v].Count, strings.Join(f[v].Examples, "; ")))
	}
	return strings.Join(lines, "\n")
}

// Tally counts what happened within the promises.
type Tally struct {
	Confirmed, Unconfirmed int // messages
	Letters                int
	SecondDeaths           int // letters with a parent
	Republished, Posted    int // letters
	// Copies beyond the first: of a death in the database, of a re-publish at the application, and of a post.
	StoredAgain, ResentAgain, PostedAgain int
}

// letter is a row of coroner.dead_letters.
type letter struct {
	ID, ParentID, GroupID  int64
	MessageID, DLQ, Origin string
	Reason                 triage.Reason
	Route                  string
	State                  triage.State
	LastError              string
	Body                   []byte
}

// totals are a group's.
type totals struct{ Letters, Open, Scheduled, ByMinute int64 }

// checker compares the database with an account. Give it every letter, and then call finish.
type checker struct {
	account
	findings Findings
	tally    Tally

	stored    []bool            // by message
	routed    map[int64]message // the letters that something may be sent for
	children  map[int64]message // by parent
	groups    map[int64]totals
	unwatched map[int64]int64 // the letters that only an alert tells of, by group
}

func newChecker(a account) *checker {
	return &checker{
		account: a, findings: Findings{}, tally: Tally{Confirmed: a.owed, Unconfirmed: len(a.confirmed) - a.owed},
		stored: make([]bool, len(a.confirmed)), routed: map[int64]message{}, children: map[int64]message{},
		groups: map[int64]totals{}, unwatched: map[int64]int64{},
	}
}

func (c *checker) see(l letter) {
	c.count(l)
	m, known, intact := c.published(l.MessageID, l.Body)
	if !known {
		c.findings.add(Invented, "letter %d has the id %q", l.ID, l.MessageID)
		return
	}
	if !intact {
		c.findings.add(Altered, "letter %d", l.ID)
	}
	c.seeDeath(l, m)

	s := m.stream()
	switch isSpareCopy := l.ParentID != 0 && l.State == triage.SameSend.State && l.LastError == triage.SameSend.Why; {
	case l.DLQ != s.dlq || l.Origin != s.origin || l.Reason != s.reason || l.Route != s.route:
		c.findings.add(Misrouted, "%s was %s in %q, came from %q and took the route %q", l.MessageID, l.Reason, l.Origin, l.DLQ, l.Route)
	case l.State != s.state && !isSpareCopy:
		c.findings.add(Unfinished, "letter %d is %s (%s)", l.ID, l.State, l.LastError)
	case l.State == triage.Republished && c.resent[l.ID].copies == 0:
		c.findings.add(NotResent, "letter %d", l.ID)
	case s == payments && c.posted[l.ID].copies == 0:
		c.findings.add(NotPosted, "letter %d", l.ID)
	case s == audits:
		c.unwatched[l.GroupID]++
	}
	if s == orders || s == payments {
		c.routed[l.ID] = m
	}
}

func (c *checker) count(l letter) {
	c.tally.Letters++
	t := c.groups[l.GroupID]
	t.Letters++
	t.ByMinute++
	switch l.State {
	case triage.Open:
		t.Open++
	case triage.Scheduled:
		t.Scheduled++
	}
	c.groups[l.GroupID] = t
}

func (c *checker) seeDeath(l letter, m message) {
	isCopy := c.stored[m]
	if l.ParentID == 0 {
		c.stored[m] = true
	} else {
		if r := c.resent[l.ParentID]; !r.rejected || r.message != m {
			c.findings.add(Invented, "letter %d is a second death of %d, which had none", l.ID, l.ParentID)
		}
		_, isCopy = c.children[l.ParentID]
		c.children[l.ParentID] = m
		c.tally.SecondDeaths++
	}
	if isCopy {
		c.tally.StoredAgain++
	}
}

// finish takes the totals that Coroner has for each group.
func (c *checker) finish(groups map[int64]totals) (Tally, Findings) {
	for i, confirmed := range c.confirmed {
		if m := message(i); confirmed && !c.stored[m] {
			c.findings.add(Lost, "%s", m.id())
		} else if c.stored[m] && m.stream() == orders && !c.recovered[m] {
			c.findings.add(NotResent, "%s was never accepted", m.id())
		}
	}
	c.checkResends()
	c.checkPosts()
	for id := range groups {
		if _, hasLetters := c.groups[id]; !hasLetters {
			c.groups[id] = totals{}
		}
	}
	for id, counted := range c.groups {
		if groups[id] != counted {
			c.findings.add(Miscounted, "group %d has %+v, and its letters make %+v", id, groups[id], counted)
		}
	}
	return c.tally, c.findings
}

func (c *checker) checkResends() {
	for _, id := range c.garbled {
		c.findings.add(Altered, "a re-publish with the id %q", id)
	}
	for id, r := range c.resent {
		c.tally.Republished++
		c.tally.ResentAgain += r.copies - 1
		if m, found := c.routed[id]; !found || m != r.message {
			c.findings.add(Invented, "%s was re-published as letter %d", r.message.id(), id)
		}
		if _, found := c.children[id]; r.rejected && !found {
			c.findings.add(Lost, "the second death of %s", r.message.id())
		}
	}
}

func (c *checker) checkPosts() {
	for id, p := range c.posted {
		c.tally.Posted++
		c.tally.PostedAgain += p.copies - 1
		if m, found := c.routed[id]; !found || m.stream() != payments || m.id() != p.messageID {
			c.findings.add(Invented, "%s was posted as letter %d", p.messageID, id)
		}
	}
	for id, open := range c.unwatched {
		if c.alerted[id] < open {
			c.findings.add(NotAlerted, "group %d has %d open, and alerts told of %d", id, open, c.alerted[id])
		}
	}
}
