package scout

import (
	"slices"

	"coroner/internal/topology"
	"coroner/triage"
)

// fewQueues is a vhost in which it costs little to record every queue.
const fewQueues = 2000

// facts describes each queue that letters can come from. That is one with a DLX, and
// any lasting one if a drained queue is filled by applications, which can fail anywhere.
func facts(v *topology.Vhost, verdicts []Verdict) (all []triage.QueueFacts) {
	anyQueue := len(v.Queues) <= fewQueues || slices.ContainsFunc(verdicts, func(verdict Verdict) bool {
		q := v.Queue(verdict.Queue)
		return verdict.Taken && q != nil && (!q.IsTarget || q.IsPublishedTo())
	})
	for _, q := range v.Queues {
		if q.Load == nil || !q.DLX.IsSet() && (!anyQueue || q.Role == topology.DLQ || q.Exclusive) {
			continue
		}
		all = append(all, triage.QueueFacts{
			Queue: q.Name, Type: string(q.Type),
			TTLMillis: valueOf(q.TTL), MaxLength: valueOf(q.MaxLength), MaxLengthBytes: valueOf(q.MaxBytes), DeliveryLimit: valueOf(q.DeliveryLimit),
			Ready: q.Load.Ready, Unacked: q.Load.Unacked, Consumers: int64(q.Load.Consumers), RedeliverRate: q.Load.RedeliverRate, AckRate: q.Load.AckRate,
		})
	}
	return all
}

func valueOf(s topology.Setting[int64]) *int64 {
	if !s.IsSet() {
		return nil
	}
	return &s.Value
}
