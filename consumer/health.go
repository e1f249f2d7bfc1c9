package consumer

import (
	"errors"
	"fmt"
)

// Status is what this replica is doing about a DLQ.
type Status string

// The statuses. The last three are retried.
const (
	Starting    Status = "starting"
	Draining    Status = "draining"
	Standby     Status = "standby" // another replica has the lease
	Paused      Status = "paused"
	Held        Status = "held"
	Failing     Status = "failing"     // something is wrong with this queue or its connection
	Unreachable Status = "unreachable" // the broker cannot be reached
	Stalled     Status = "stalled"     // the database cannot be written
)

var statuses = []Status{Starting, Draining, Standby, Paused, Held, Failing, Unreachable, Stalled}

// Health is the status of one DLQ.
type Health struct {
	Source  string `json:"source"`
	DLQ     string `json:"dlq"`
	Status  Status `json:"status"`
	Problem string `json:"problem,omitempty"`
}

// Health returns every DLQ's status, and an error unless the replica has tried
// each DLQ and can reach a broker. A problem with a queue is not such an error.
func (s *Service) Health() ([]Health, error) {
	all := s.dlqHealth()
	example := map[Status]*Health{}
	for i := range all {
		example[all[i].Status] = &all[i]
	}
	switch {
	case example[Unreachable] != nil && example[Draining] == nil:
		return all, errors.New(example[Unreachable].Problem)
	case example[Starting] != nil:
		return all, fmt.Errorf("DLQ %q has not been tried yet", example[Starting].DLQ)
	}
	return all, nil
}

// Stalled returns an error if the letters of any DLQ cannot be written to the database.
func (s *Service) Stalled() error {
	for _, h := range s.dlqHealth() {
		if h.Status == Stalled {
			return errors.New(h.Problem)
		}
	}
	return nil
}

func (s *Service) dlqHealth() []Health {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := make([]Health, 0, len(s.drainers))
	for _, source := range s.sources {
		for _, queue := range source.Queues {
			all = append(all, s.drainers[source.DLQ(queue)].reporter.current())
		}
	}
	return all
}
