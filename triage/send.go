package triage

import (
	"encoding/binary"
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

// Key identifies the send among causes.
func (id SendID) Key() (key Digest) {
	binary.BigEndian.PutUint64(key[:], uint64(id.LetterID))
	binary.BigEndian.PutUint64(key[8:], uint64(id.Nonce))
	return key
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
	// Superseded says that it died on a try that failed, and that a later try did not.
	Superseded bool
	// If the send was a replay's, these say which, and its place there.
	ReplayID, FlowID, Position int64
}

// Parent is what the store knows of the send that a letter says it came from.
type Parent struct {
	Lineage        // of its children
	Source, Target string
	MessageID      string
	BodySize       int
	Exchange       string
	HasExchange    bool
	// Retried says that the send was refused, and later confirmed.
	Retried bool
}

// IsParentOf is false for a new message that a consumer made with the headers of the one it was given.
func (p *Parent) IsParentOf(source string, l *Letter) bool {
	isSame := l.MessageID == p.MessageID && (l.MessageID != "" || len(l.Message.Body) == p.BodySize)
	return source == p.Source && (isSame || l.Origin == p.Target || l.Origin == "")
}

// Adopt links a letter to its parent. The exchange that it was re-published
// through gives way to the one that its publisher used.
func (l *Letter) Adopt(parent Parent) {
	l.Lineage, l.Superseded = parent.Lineage, parent.Retried && l.Reason == Maxlen
	if strings.HasPrefix(l.Exchange, replayPrefix) {
		l.Exchange, l.HasExchange = parent.Exchange, parent.HasExchange
	}
}

// Send is a re-publish that has no outcome yet.
type Send struct {
	SendID
	DueAt      time.Time
	BodySize   int
	HeaderSize int
	Tries      int // that the broker refused

	Expired   bool // past its max_age
	Closed    bool // it is a replay's, and its letter is no longer open
	DiedAgain bool // a try whose result was not recorded has come back as a letter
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
	FlowID  int64
	Outcome Outcome
	Error   string
	Retry   time.Duration
}

// Dismissal returns the result of a send of the flow that is no longer to be made.
func (s *Send) Dismissal(flow *Flow) (Result, bool) {
	result := Result{SendID: s.SendID, FlowID: flow.ID, Outcome: Skipped}
	switch {
	case s.DiedAgain:
		result.Outcome = DiedAgain
	case s.Closed:
		result.Error = "it was no longer open"
	case flow.Replay != nil && flow.Replay.State == Cancelled:
		result.Error = "its replay was cancelled"
	case flow.Withdrawn:
		result.Error = "not re-published: the route " + strconv.Quote(flow.Route) + " is gone, or no longer re-publishes"
	case s.Expired && flow.Problem != "":
		result.Error = "not re-published: it passed max_age while it waited: " + flow.Problem
	case s.Expired:
		result.Error = "not re-published: it passed max_age before its turn came"
	default:
		return Result{}, false
	}
	return result, true
}

// Flow is the sends of one route, or one replay, to one queue.
type Flow struct {
	ID      int64
	Route   string
	Replay  *Replay
	SentAt  time.Time // when its last window went, by this process's clock
	Sent    int       // the size of that window
	Problem string    // what holds it up

	Withdrawn bool // no running replica has a route of its name that re-publishes
	Capacity       // of the queue
}

// FlowID identifies a flow in the store.
func FlowID(lane Lane, route string) int64 {
	return fingerprint(string(lane.Kind), lane.Source, lane.Vhost, lane.Name, route).id()
}

// ReplayFlowID is FlowID for a replay.
func ReplayFlowID(lane Lane, replayID int64) int64 {
	return FlowID(lane, "\x00"+strconv.FormatInt(replayID, 10))
}
