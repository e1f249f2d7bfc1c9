package republish

import (
	"context"
	"time"

	"coroner/triage"
)

// keep holds results until the next record.
func (s *sender) keep(f *flow, results []triage.Result) {
	for _, result := range results {
		result.FlowID = f.ID
		s.results = append(s.results, result)
		if f.Replay != nil && result.Outcome.State() == triage.Republished {
			f.Replay.Sent++
		}
	}
}

// record commits the results in hand, however long the database takes to come back.
func (s *sender) record() error {
	var flows []triage.Flow
	for _, f := range s.flows {
		if !f.recorded {
			flows = append(flows, f.Flow)
		}
	}
	if len(s.results)+len(flows) == 0 && !s.news {
		return nil
	}
	if err := s.Persist(func(ctx context.Context) error { return s.worker.store.RecordSends(ctx, s.Lease, flows, s.results) }); err != nil {
		return err
	}
	for _, f := range flows {
		s.flows[f.ID].recorded = true
	}
	counts := map[triage.Outcome]float64{}
	for _, result := range s.results {
		counts[result.Outcome]++
	}
	delete(counts, "")
	for outcome, n := range counts {
		s.worker.outcomes.WithLabelValues(s.Source, string(outcome)).Add(n)
	}
	s.results, s.news = s.results[:0], false
	return nil
}

// giveUp ends the due sends that are no longer to be made, and with a cause all
// the others too, for as long as that cause is fresh.
func (s *sender) giveUp(cause error) error {
	for started := time.Now(); time.Since(started) < freshFor; {
		f := s.nextFlow()
		if f == nil {
			s.Rest = freshFor // so that a trickle of letters does not make a connection each
			break
		}
		f.want, f.rewoundAt = maxWindow, time.Time{}
		w, err := s.readNext(f)
		if err != nil {
			return err
		}
		if f.due = w.full && cause != nil; cause != nil {
			for _, send := range w.sends {
				s.keep(f, []triage.Result{failed(send, cause)})
			}
		}
		if f.Replay != nil && f.Replay.Pending == 0 {
			if err := s.finish(f); err != nil {
				return err
			}
		}
	}
	return s.record()
}

func failed(send triage.Send, cause error) triage.Result {
	return triage.Result{SendID: send.SendID, Outcome: triage.Failed, Error: "not re-published: " + cause.Error()}
}
