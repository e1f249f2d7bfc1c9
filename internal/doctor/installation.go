package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"coroner/internal/topology"
	"coroner/triage"
)

// checkPlan looks at what keeps Coroner from doing what its settings ask.
func (e *exam) checkPlan() {
	if e.plan == nil {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(e.plan.Refused)) {
		e.find(Warning, DLQRefused, &topology.Queue{Name: name}, "The settings name it, and Coroner does not drain it.", e.plan.Refused[name]).
			advise("Correct the queue, or take it out of the settings.")
	}
	rights := e.Rights
	for _, q := range e.Queues {
		if !e.isDrained(q) || !e.plan.Unreadable[q.Name] && (rights == nil || rights.CanRead(q.Name)) {
			continue
		}
		f := e.find(Warning, Rights, q, "Coroner's user may not consume it.", "that needs read permission on the queue")
		if rights == nil {
			f.advise("Add the queue to that user's read pattern. With an administrator's login in the management URL, the command is shown here.")
		} else {
			e.fix(f, change{rights: e.neededRights()}, "Add the DLQs to the user's permissions.")
		}
	}
	if rights == nil {
		if e.IsLive {
			e.unchecked = append(e.unchecked, fmt.Sprintf("Coroner's rights to re-publish in the vhost %q, since only an administrator can read its permissions.", e.Name))
		}
		return
	}
	if barred := e.barredOrigins(); len(barred) > 0 {
		f := e.find(warningIf(e.plan.Republishes, Hint), Rights, &topology.Queue{},
			fmt.Sprintf("Coroner's user may not send letters back to %s.", triage.Plural(len(barred), "origin")),
			fmt.Sprintf("such as %q", barred[:min(len(barred), maxExamples)]),
			"that needs configure, write and read permission on coroner.replay.*, and write permission on the origin")
		needed := e.neededRights()
		for _, pattern := range []*string{&needed.Configure, &needed.Write, &needed.Read} {
			*pattern = widen(*pattern, `^coroner\.replay\.`)
		}
		needed.Write = widen(needed.Write, exactly(barred...))
		e.fix(f, change{rights: needed}, "Add them to the user's permissions, unless Coroner is only to drain.")
	}
}

// neededRights is what the user has, and the right to read every drained queue, so that any one fix grants all of that.
func (e *exam) neededRights() *topology.Permissions {
	if e.readable == nil {
		var unreadable []string
		for _, q := range e.Queues {
			if e.isDrained(q) && !e.Rights.CanRead(q.Name) {
				unreadable = append(unreadable, q.Name)
			}
		}
		if e.readable = new(e.Rights.Permissions); len(unreadable) > 0 {
			e.readable.Read = widen(e.readable.Read, exactly(unreadable...))
		}
	}
	return new(*e.readable)
}

func widen(pattern, more string) string {
	if pattern == "" || pattern == "^$" {
		return more
	}
	return "(?:" + pattern + ")|" + more
}

// barredOrigins returns the origins of drained queues that Coroner's user cannot publish to.
func (e *exam) barredOrigins() (names []string) {
	drained := map[*topology.Route]bool{}
	for _, route := range e.Routes {
		drained[route] = slices.ContainsFunc(route.Queues, e.isDrained)
	}
	for _, q := range e.Queues {
		if q.Role != topology.Origin || isTemporary(q) || !slices.ContainsFunc(q.Paths, func(p topology.Path) bool { return drained[p.Route] }) {
			continue
		}
		x := triage.ReplayExchange(q.Name)
		canBind := e.Rights.CanConfigure(x) && e.Rights.CanRead(x) && e.Rights.CanWrite(q.Name)
		if !e.Rights.CanWrite(x) || !canBind && e.Exchange(x) == nil {
			names = append(names, q.Name)
		}
	}
	return names
}

func checkNodes(nodes []topology.Node) (findings []Finding) {
	size := func(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
	add := func(check Check, node topology.Node, isRaised bool, evidence, advice string) {
		summary := fmt.Sprintf("The node %s is near its %s alarm, which would block every publisher.", node.Name, check)
		if isRaised {
			summary = fmt.Sprintf("The node %s has raised its %s alarm, which blocks every publisher.", node.Name, check)
		}
		findings = append(findings, Finding{Severity: Warning, Check: check, Summary: summary, Evidence: []string{evidence}, Fixes: []Fix{{Summary: advice}}})
	}
	for _, n := range nodes {
		if n.MemoryAlarm || n.MemoryLimit > 0 && n.MemoryUsed >= n.MemoryLimit/5*4 {
			add(MemoryAlarm, n, n.MemoryAlarm, fmt.Sprintf("it uses %s, and the alarm is at %s", size(n.MemoryUsed), size(n.MemoryLimit)),
				"Drain the longest queues, or give the node more memory.")
		}
		if n.DiskAlarm || n.DiskFree > 0 && n.DiskFree/2 < n.DiskLimit {
			add(DiskAlarm, n, n.DiskAlarm, fmt.Sprintf("it has %s free, and the alarm is at %s", size(n.DiskFree), size(n.DiskLimit)),
				"Drain the longest queues, or give the node more disk.")
		}
	}
	return findings
}

func checkDatabase(unsafe []string) []Finding {
	if len(unsafe) == 0 {
		return nil
	}
	f := Finding{Severity: Loss, Check: DatabaseUndurable, Summary: "PostgreSQL can lose committed letters if its machine fails, and the broker no longer has them."}
	var statements []string
	for _, name := range unsafe {
		f.Evidence, statements = append(f.Evidence, name+" is off"), append(statements, "ALTER SYSTEM SET "+name+" = on;")
	}
	f.advise("As a superuser, run: %s SELECT pg_reload_conf();", strings.Join(statements, " "))
	return []Finding{f}
}
