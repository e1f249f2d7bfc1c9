package triage

import (
	"strconv"
	"strings"
	"time"
)

// SendID identifies one re-publish of a letter. The message carries it, so that
// a second death can be traced to the first. The nonce is random and positive.
type SendID struct {
	LetterID int64
	Nonce    int64
}

// String returns the value of the header.
func (id SendID) String() string {
	return strconv.FormatInt(id.LetterID, 10) + "-" + strconv.FormatInt(id.Nonce, 16)
}

// ParseSendID returns the zero value unless text is what String gives.
func ParseSendID(text string) SendID {
	letter, nonce, _ := strings.Cut(text, "-")
	var id SendID
	id.LetterID, _ = strconv.ParseInt(letter, 10, 64)
	id.Nonce, _ = strconv.ParseInt(nonce, 16, 64)
	if id.LetterID <= 0 || id.Nonce <= 0 || id.String() != text {
		return SendID{}
	}
	return id
}

// Lineage places a letter among the deaths of one message. It is zero for the first.
type Lineage struct {
	ParentID  int64
	Attempt   int
	FirstDied time.Time
	// Followed says that another letter from the same send has been scheduled.
	Followed bool
}

// Parent is what the store knows of the send that a letter came from.
type Parent struct {
	Lineage     // of its children
	Exchange    string
	HasExchange bool
}

// Adopt links a letter to its parent. The exchange that it was re-published
// through gives way to the one that its publisher used.
func (l *Letter) Adopt(parent Parent) {
	l.Lineage = parent.Lineage
	if strings.HasPrefix(l.Exchange, replayPrefix) {
		l.Exchange, l.HasExchange = parent.Exchange, parent.HasExchange
	}
}

// Send is a re-publish that has no outcome yet.
type Send struct {
	SendID
	Route      string
	DueAt      time.Time
	BodySize   int
	HeaderSize int
	Tries      int // that the broker refused
	Pace

	Expired   bool // past its max_age
	Withdrawn bool // no running replica has a route of its name that re-publishes
	DiedAgain bool // a try whose result was not recorded has come back as a letter
}

// defaultMaxDepth is far below the length limit of most queues that have one.
const defaultMaxDepth = 1000

// Room returns the depth below which the target must be for the letter to be
// sent. A queue that has overflowed has a length limit, and with that unknown,
// only an empty one is sure to take a message without dropping another.
func (p Pace) Room(hasOverflowed bool) int {
	switch {
	case p.MaxDepth > 0:
		return p.MaxDepth
	case hasOverflowed:
		return 1
	default:
		return defaultMaxDepth
	}
}

// Outcome is how a send ended. The values are stored.
type Outcome string

// After the first two the letter is republished, and after the others it is open.
const (
	Confirmed Outcome = "confirmed"
	DiedAgain Outcome = "died_again" // with no confirm on record
	Failed    Outcome = "failed"     // the broker cannot or will not take it
	Skipped   Outcome = "skipped"    // it was no longer to be sent
)

// Outcomes lists every Outcome.
var Outcomes = []Outcome{Confirmed, DiedAgain, Failed, Skipped}

// State returns the state in which the outcome leaves the letter.
func (o Outcome) State() State {
	if o == Confirmed || o == DiedAgain {
		return Republished
	}
	return Open
}

// Result is what became of one try. Without an outcome, the send is due again after Retry.
type Result struct {
	SendID
	Outcome Outcome
	Error   string
	Retry   time.Duration
}

// Dismissal returns the result of a send that is no longer to be made. problem is what held its lane up, if anything.
func (s *Send) Dismissal(problem string) (Result, bool) {
	result := Result{SendID: s.SendID, Outcome: Skipped}
	switch {
	case s.DiedAgain:
		result.Outcome = DiedAgain
	case s.Withdrawn:
		result.Error = "not re-published: the route " + strconv.Quote(s.Route) + " is gone, or no longer re-publishes"
	case s.Expired && problem != "":
		result.Error = "not re-published: it passed max_age while it waited: " + problem
	case s.Expired:
		result.Error = "not re-published: it passed max_age before its turn came"
	default:
		return Result{}, false
	}
	return result, true
}
