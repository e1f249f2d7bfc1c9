package doctor

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"coroner/internal/topology"
)

// change is what a fix does to a vhost. It deletes nothing.
type change struct {
	exchanges []string // fanouts
	queues    []queue
	bindings  []binding
	// shields keep existing policies off new queues, so they are set first, and the other policies last.
	shields, policies []policy
	rights            *topology.Permissions
	// keys are for the policy of the queue in hand. A nil value removes one.
	keys topology.Table
}

type queue struct {
	Name      string
	Arguments topology.Table
}

type binding struct {
	Exchange, Queue, Key string
	Arguments            topology.Table
}

type policy struct {
	Name       string         `json:"-"`
	Pattern    string         `json:"pattern"`
	ApplyTo    string         `json:"apply-to"`
	Priority   int64          `json:"priority"`
	Definition topology.Table `json:"definition"`
}

func (e *exam) fix(f *Finding, c change, format string, args ...any) {
	f.Fixes = append(f.Fixes, e.script.write(c, fmt.Sprintf(format, args...)))
}

// fixByPolicy mends the latest finding by the policy of its queue. Only one
// policy applies to a queue, so all such fixes of a queue get the same commands.
func (e *exam) fixByPolicy(keys topology.Table, format string, args ...any) {
	e.setKeys(keys)
	e.sharing = append(e.sharing, len(e.findings)-1)
	e.findings[len(e.findings)-1].advise(format, args...)
}

func (e *exam) setKeys(keys topology.Table) {
	if e.own.keys == nil {
		e.own.keys = topology.Table{}
	}
	maps.Copy(e.own.keys, keys)
}

func (e *exam) shareFixes(q *topology.Queue) {
	if len(e.sharing) == 0 {
		return
	}
	p := e.policyFor("queues", q.Name, q.Policy, e.own.keys)
	if len(p.Definition) == 0 { // a policy must say something
		p.Definition["overflow"] = topology.DropHead
		if q.Overflow.IsSet() {
			p.Definition["overflow"] = q.Overflow.Value
		}
	}
	var note string
	if q.Policy != nil && q.Policy.Name != p.Name {
		note = fmt.Sprintf(" The new policy takes the place of %q for this queue alone, and keeps its other keys.", q.Policy.Name)
	}
	if len(e.sharing) > 1 {
		note += " Its other findings share these commands."
	}
	e.own.policies = append(e.own.policies, p)
	for _, at := range e.sharing {
		fix := &e.findings[at].Fixes[0]
		*fix = e.script.write(e.own, fix.Summary+note)
	}
}

var unsafeInName = regexp.MustCompile(`[^\w.-]+`)

// policyFor returns one for a single queue or exchange, which outranks the present one and keeps its other keys.
func (e *exam) policyFor(applyTo, name string, present *topology.Policy, keys topology.Table) policy {
	p := policy{Name: "coroner-" + applyTo[:1] + "-" + name, Pattern: exactly(name), ApplyTo: applyTo, Definition: topology.Table{}}
	if unsafeInName.MatchString(name) || len(name) > 100 {
		safe := unsafeInName.ReplaceAllString(p.Name, "_")
		p.Name = fmt.Sprintf("%.100s-%08x", safe, uint32(xxh3.HashString(name)))
	}
	top, _ := e.TopPriority(name)
	p.Priority = top + 1
	if present != nil {
		maps.Copy(p.Definition, present.Definition)
	}
	maps.Copy(p.Definition, keys)
	maps.DeleteFunc(p.Definition, func(_ string, value any) bool { return value == nil })
	return p
}

// exactly returns a pattern, in printable ASCII, that matches only the names.
func exactly(names ...string) string {
	var b strings.Builder
	for i, name := range names {
		if i > 0 {
			b.WriteByte('|')
		}
		b.WriteByte('^')
		for _, c := range []byte(regexp.QuoteMeta(name)) {
			if c < ' ' || c > '~' {
				fmt.Fprintf(&b, `\x%02x`, c)
			} else {
				b.WriteByte(c)
			}
		}
		b.WriteByte('$')
	}
	return b.String()
}

// lift mends the latest finding by taking limits off its queue.
func (e *exam) lift(q *topology.Queue, limits []limit) {
	var names []string
	for _, l := range limits {
		names = append(names, l.key)
	}
	if keys, liftable := lifting(q, limits); liftable {
		e.fixByPolicy(keys, "Lift its %s.", strings.Join(names, " and "))
	} else if keys := imposed(q, limits); len(keys) > 0 {
		e.findings[len(e.findings)-1].advise("Narrow the pattern of the operator policy %q, now %q, so that its %s does not reach this queue. "+
			"No policy can overrule it, and on a managed broker the provider may have to.", q.OperatorPolicy.Name, q.OperatorPolicy.Pattern, strings.Join(keys, " and "))
	} else {
		e.findings[len(e.findings)-1].advise("%s without %s.", redeclare, strings.Join(names, " and "))
	}
}

// giveDLX mends the latest finding with a new DLX and DLQ for its queue.
func (e *exam) giveDLX(q *topology.Queue) {
	e.fixByPolicy(nil, "Give it a DLX that leads to the DLQ %q, and have Coroner drain that.", e.addDLX(q))
}

// addDLX returns the name of the DLQ.
func (e *exam) addDLX(q *topology.Queue) string {
	if e.own.keys["dead-letter-exchange"] == nil {
		dlx, dlq := e.freeExchange(q.Name, ".dlx"), e.newDLQ(&e.own, q.Name)
		e.own.exchanges, e.own.bindings = append(e.own.exchanges, dlx), append(e.own.bindings, binding{dlx, dlq, "", nil})
		e.setKeys(topology.Table{"dead-letter-exchange": dlx})
	}
	return e.own.bindings[len(e.own.bindings)-1].Queue
}

// derive returns a name that the broker allows and taken does not refuse.
func derive(base, suffix string, taken func(string) bool) string {
	const maxBase = 220
	if strings.HasPrefix(base, "amq.") { // reserved
		base = "amq-" + base[len("amq."):]
	}
	if len(base) > maxBase {
		base = fmt.Sprintf("%s-%08x", strings.ToValidUTF8(base[:maxBase], ""), uint32(xxh3.HashString(base)))
	}
	name := base + suffix
	for n := 2; taken(name); n++ {
		name = base + "." + strconv.Itoa(n) + suffix
	}
	return name
}

func (e *exam) freeExchange(base, suffix string) string {
	return derive(base, suffix, func(name string) bool { return e.Exchange(name) != nil })
}

// newDLQ names a DLQ after base, and adds it to c. One of that name that is fit to keep letters is used as it is.
func (e *exam) newDLQ(c *change, base string) string {
	name := derive(base, ".dlq", func(name string) bool {
		q := e.Queue(name)
		return q != nil && (q.DLX.IsSet() || isTemporary(q) || !q.Durable || q.Type == topology.Stream)
	})
	if e.Queue(name) == nil {
		e.declareDLQ(c, name)
	}
	return name
}

// declareDLQ adds a quorum queue, which keeps even transient messages through a restart.
func (e *exam) declareDLQ(c *change, name string) {
	if slices.ContainsFunc(c.queues, func(q queue) bool { return q.Name == name }) {
		return
	}
	c.queues = append(c.queues, queue{name, topology.Table{"x-queue-type": topology.Quorum, "x-delivery-limit": liftedLimit}})
	if _, matched := e.TopPriority(name); matched {
		c.shields = append(c.shields, e.policyFor("queues", name, nil, topology.Table{"delivery-limit": liftedLimit}))
	}
}
