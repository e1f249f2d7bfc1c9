package doctor

import (
	"fmt"
	"strings"
	"time"

	"coroner/internal/topology"
)

// The bounds of a copy. When it is full, its oldest letters go.
const (
	shadowLength = 10_000
	shadowBytes  = 64 << 20
	shadowExpiry = 7 * 24 * time.Hour // without a consumer
)

const shadowPolicy = "coroner-shadow"

// Shadow is how to get copies of a vhost's dead letters without taking any.
type Shadow struct {
	Queues []string // the copies
	Make   Fix
	// Missed has a sentence for each DLQ of which some or all cannot be copied.
	Missed []string
}

// PlanShadow gives each DLQ a bounded twin with the same bindings. A wider
// binding would keep letters from an alternate exchange, and so from a real DLQ.
func PlanShadow(v *topology.Vhost, api string) Shadow {
	s, c, write := Shadow{}, change{}, script{api, v.Name}
	byName := map[*topology.Queue]bool{}
	for _, route := range v.Routes {
		if route.Exchange != nil && route.Exchange.Name == "" && len(route.Queues) > 0 {
			byName[route.Queues[0]] = true
		}
	}
	var priority int64
	for _, q := range v.Queues {
		if q.Role != topology.DLQ || q.Doubt != "" && !q.OriginIsIdle || isTemporary(q) || q.IsShadow() {
			continue
		}
		if len(q.Bindings) == 0 || byName[q] {
			s.Missed = append(s.Missed, fmt.Sprintf("Letters reach %q through the default exchange, to which no copy can be bound.", q.Name))
		}
		name := derive(topology.ShadowPrefix+q.Name, "", func(string) bool { return false })
		before := len(c.bindings)
		for _, b := range q.Bindings {
			if b.Source.HasKnownType() {
				c.bindings = append(c.bindings, binding{b.Source.Name, name, b.Key, b.Arguments})
			} else {
				s.Missed = append(s.Missed, fmt.Sprintf("%q is bound to a plugin's exchange, where a second binding might take letters from it.", q.Name))
			}
		}
		if len(c.bindings) == before {
			continue
		}
		top, _ := v.TopPriority(name)
		s.Queues, priority = append(s.Queues, name), max(priority, top+1)
		c.queues = append(c.queues, queue{name, topology.Table{
			"x-queue-type": topology.Classic, "x-overflow": topology.DropHead,
			"x-max-length": shadowLength, "x-max-length-bytes": shadowBytes, "x-expires": shadowExpiry.Milliseconds(),
		}})
	}
	if len(s.Queues) == 0 {
		return s
	}
	// Under a wide policy with a DLX, the copies that overflow would go back among the real letters.
	shield := policy{shadowPolicy, strings.TrimSuffix(exactly(topology.ShadowPrefix), "$"), "queues", priority, topology.Table{"max-length": shadowLength}}
	c.shields = []policy{shield}
	s.Make = write.write(c, "These commands make the copies. Each keeps its newest 10,000 letters, up to 64 MiB, and is deleted after 7 days with no consumer.")
	return s
}

// RemoveShadow deletes the copies that there are, and their policy.
func RemoveShadow(v *topology.Vhost, api string) Fix {
	f, write := Fix{Summary: "These commands remove the copies, with the letters that they hold."}, script{api, v.Name}
	for _, q := range v.Queues {
		if q.IsShadow() {
			f.Rabbitmqctl, f.HTTP = append(f.Rabbitmqctl, write.control("delete_queue", q.Name)), append(f.HTTP, write.call("DELETE", "", "queues", q.Name))
		}
	}
	f.Rabbitmqctl, f.HTTP = append(f.Rabbitmqctl, write.control("clear_policy", shadowPolicy)), append(f.HTTP, write.call("DELETE", "", "policies", shadowPolicy))
	return f
}
