package doctor

import (
	"fmt"

	"coroner/internal/topology"
)

// The checks.
const (
	NoDLX             Check = "no-dlx"
	DLXMissing        Check = "dlx-missing"
	DLXUnbound        Check = "dlx-unbound"
	DLXUnrouted       Check = "dlx-unrouted"
	DLXNameUnrouted   Check = "dlx-name-unrouted"
	DLXTransient      Check = "dlx-transient"
	TargetRefuses     Check = "target-refuses"
	TargetTransient   Check = "target-transient"
	CannotTell        Check = "cannot-tell"
	Cycle             Check = "cycle"
	RetryLoop         Check = "retry-loop"
	DLQDiscards       Check = "dlq-discards"
	DLQTransient      Check = "dlq-transient"
	DLQStream         Check = "dlq-stream"
	DLQOverrun        Check = "dlq-overrun"
	DLQUnbounded      Check = "dlq-unbounded"
	DLQUndrained      Check = "dlq-undrained"
	DLQShared         Check = "dlq-shared"
	DLQRefused        Check = "dlq-refused"
	OverflowIgnored   Check = "overflow-ignored"
	AtLeastOnceOff    Check = "at-least-once-off"
	NegativeLimit     Check = "negative-delivery-limit"
	NoDeliveryLimit   Check = "no-delivery-limit"
	PolicyIgnored     Check = "policy-ignored"
	PolicyTie         Check = "policy-tie"
	OriginExpires     Check = "origin-expires"
	OriginFull        Check = "origin-full"
	OriginUnconsumed  Check = "origin-unconsumed"
	OriginRedelivers  Check = "origin-redelivers"
	MemoryAlarm       Check = "memory"
	DiskAlarm         Check = "disk"
	Rights            Check = "rights"
	DatabaseUndurable Check = "database-not-durable"
)

// Setup is what is known of Coroner's own installation. All of it is optional.
type Setup struct {
	// API is the management URL without a login, for the fixes.
	API string
	// Plans has an entry for each vhost that is a source's.
	Plans map[string]*Plan
	// UnsafeSettings names those of PostgreSQL that are off and must be on.
	UnsafeSettings []string
}

// Plan is what the settings make of one vhost.
type Plan struct {
	Drained map[string]bool
	// Refused says why a queue that the settings ask for is not drained.
	Refused map[string]string
	// Unreadable is the drained queues that the broker has refused to let Coroner's user consume.
	Unreadable map[string]bool
	// Republishes is true if a route sends letters back.
	Republishes bool
}

// Examine judges a broker.
func Examine(b *topology.Broker, setup Setup) *Report {
	r := newReport(b.Version.Text)
	r.Unchecked = append(r.Unchecked, b.Unseen...)
	for _, v := range b.Vhosts {
		e := newExam(v, b.Version, setup)
		e.run()
		r.Vhosts, r.Queues, r.Findings = append(r.Vhosts, v.Name), r.Queues+len(v.Queues), append(r.Findings, e.findings...)
		r.Unchecked = append(r.Unchecked, e.unchecked...)
		e.draw(&r.Graph)
	}
	r.Findings = append(append(r.Findings, checkNodes(b.Nodes)...), checkDatabase(setup.UnsafeSettings)...)
	r.sort()
	return r
}

// exam is the examination of one vhost.
type exam struct {
	*topology.Vhost
	version   topology.Version
	plan      *Plan // nil if it is no source's
	script    script
	findings  []Finding
	unchecked []string

	// own gathers the changes to the queue in hand, and sharing the findings that ask for them.
	own     change
	sharing []int

	cycles   map[*topology.Cycle]cycleMembers
	circular map[cycleRoute]bool
	soleDLQs map[*topology.Exchange]*topology.Queue
	readable *topology.Permissions
	intakes  map[*topology.Queue]intake
}

func newExam(v *topology.Vhost, version topology.Version, setup Setup) *exam {
	e := &exam{
		Vhost: v, version: version, plan: setup.Plans[v.Name], script: script{setup.API, v.Name},
		cycles: map[*topology.Cycle]cycleMembers{}, circular: map[cycleRoute]bool{},
		soleDLQs: map[*topology.Exchange]*topology.Queue{}, intakes: map[*topology.Queue]intake{},
	}
	e.findIntakes()
	return e
}

func (e *exam) run() {
	for _, q := range e.Queues {
		if q.IsShadow() { // it is meant to drop its copies
			continue
		}
		e.own, e.sharing = change{}, nil
		e.checkCycle(q)
		e.checkRouting(q)
		e.checkExchanges(q)
		switch {
		case e.isDLQ(q):
			e.checkDLQ(q)
		case q.Role == topology.Delay:
			e.checkRefusal(q)
			e.checkDelayLifetime(q)
		default:
			e.checkOrigin(q)
			e.checkRefusal(q)
			e.checkTargetLifetime(q)
			e.checkLoad(q)
		}
		e.checkQuorum(q)
		e.checkPolicies(q)
		e.shareFixes(q)
	}
	e.checkPlan()
}

func (e *exam) isDrained(q *topology.Queue) bool { return e.plan != nil && e.plan.Drained[q.Name] }

func (e *exam) isDLQ(q *topology.Queue) bool {
	return q.Role == topology.DLQ || q.Role == topology.Origin && e.isDrained(q)
}

// find adds a finding about a queue. The result is valid until the next call.
func (e *exam) find(severity Severity, check Check, q *topology.Queue, summary string, evidence ...string) *Finding {
	e.findings = append(e.findings, Finding{
		Severity: severity, Check: check, Vhost: e.Name, Queue: q.Name, Summary: summary, Evidence: append([]string{}, evidence...), Fixes: []Fix{},
	})
	return &e.findings[len(e.findings)-1]
}

// advise adds a fix that no command can carry out.
func (f *Finding) advise(format string, args ...any) {
	f.Fixes = append(f.Fixes, Fix{Summary: fmt.Sprintf(format, args...)})
}

func warningIf(condition bool, otherwise Severity) Severity {
	if condition {
		return Warning
	}
	return otherwise
}
