package topology

import (
	"cmp"
	"slices"
)

// Cycle is queues whose dead letters can each reach all the others. One alone dead-letters to itself.
type Cycle struct {
	Queues []*Queue // by name
}

// vertex is a queue or a route.
type vertex struct {
	queue *Queue
	route *Route
}

// findCycles is Tarjan's algorithm. Routes are vertices too, since many queues can share one that reaches many.
func (v *Vhost) findCycles() {
	const finished = 1 << 62
	order := map[vertex]int{}
	var stack []vertex
	var visit func(vertex) int
	visit = func(at vertex) (lowest int) {
		if n, seen := order[at]; seen {
			return n
		}
		own, depth := len(order), len(stack)
		order[at], lowest, stack = own, own, append(stack, at)
		if at.queue != nil {
			for _, path := range at.queue.Paths {
				lowest = min(lowest, visit(vertex{route: path.Route}))
			}
		} else {
			for _, q := range at.route.Queues {
				lowest = min(lowest, visit(vertex{queue: q}))
			}
		}
		if lowest < own {
			return lowest
		}
		cycle := &Cycle{}
		for _, member := range stack[depth:] {
			if order[member] = finished; member.queue != nil && len(stack) > depth+1 {
				member.queue.Cycle, cycle.Queues = cycle, append(cycle.Queues, member.queue)
			}
		}
		slices.SortFunc(cycle.Queues, func(a, b *Queue) int { return cmp.Compare(a.Name, b.Name) })
		stack = stack[:depth]
		return finished
	}
	for _, q := range v.Queues {
		visit(vertex{queue: q})
	}
}

// circles reports whether the queue's dead letters can come back by way of another.
func (q *Queue) circles() bool { return q.Cycle != nil && len(q.Cycle.Queues) > 1 }
