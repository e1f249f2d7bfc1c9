package framework

import (
	"time"

	"coroner/triage/wire"
)

// clockSkew is how far a consumer's clock is taken to be from the broker's, at most.
const clockSkew = time.Minute

// death is an entry of x-death, or "" for none.
type death wire.Table

func (d death) queue() string   { return textIn(wire.Table(d), "queue") }
func (d death) rejected() bool  { return textIn(wire.Table(d), "reason") == "rejected" }
func (d death) expired() bool   { return textIn(wire.Table(d), "reason") == "expired" }
func (d death) time() time.Time { return moment(wire.Table(d).Get("time")) }

// repeated says that time is that of the first of several such deaths.
func (d death) repeated() bool {
	count, _ := integer(wire.Table(d).Get("count"))
	return count > 1
}

// latestDeath returns the most recent entry that wanted reports.
func latestDeath(headers wire.Table, wanted func(death) bool) death {
	for entry := range headers.Get("x-death").Elements() {
		if table, _ := entry.Table(); death(table).queue() != "" && wanted(death(table)) {
			return death(table)
		}
	}
	return ""
}

func (m *Message) lastDeath() death {
	return latestDeath(m.Header.Headers, func(death) bool { return true })
}

// follows reports whether d came after the framework's move. Where the clocks
// cannot tell, only an expiry outside the origin is taken to have come before:
// that is how a retry delay ends.
func (d death) follows(r *Report) bool {
	if died := d.time(); !died.IsZero() && !r.FailedAt.IsZero() {
		switch gap := died.Sub(r.FailedAt); {
		case gap > clockSkew:
			return true
		case gap < -clockSkew && !d.repeated():
			return false
		}
	}
	return !d.expired() || d.queue() == r.Origin
}

// reconcile gives the broker the last word if it had it. It reports false if the
// message has since died in another queue, to which it should go back as it is.
func (r *Report) reconcile(last death) bool {
	switch {
	case !r.Moved || last == "" || !last.follows(r):
		return true
	case last.queue() != r.Origin:
		return false
	case !last.rejected(): // the error is not why it died
		*r = Report{Framework: r.Framework, MessageType: r.MessageType, Caveat: r.Caveat, Sent: r.Sent}
	case last.time().After(r.FailedAt):
		r.FailedAt = last.time()
	}
	return true
}
