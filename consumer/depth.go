package consumer

import (
	"context"
	"slices"
	"sync"

	"coroner/internal/broker"
	"coroner/triage"
)

// Gauge reads the depths of DLQs. It has a connection of its own to each source, since a
// drainer's is gone or busy just when the depth matters. It is not safe for concurrent use.
type Gauge struct {
	service *Service
	probes  map[string]*probe // by source
}

type probe struct {
	endpoint broker.Endpoint
	conn     *broker.Conn
	detach   func() bool
}

// NewGauge returns one that connects when it is first read.
func (s *Service) NewGauge() *Gauge { return &Gauge{service: s} }

// Depths returns the ready messages of the DLQs that can be seen and that no other replica drains.
func (g *Gauge) Depths(ctx context.Context) map[triage.DLQ]int {
	old := g.probes
	g.probes = map[string]*probe{}
	depths := map[triage.DLQ]int{}
	var mu sync.Mutex
	var looks sync.WaitGroup
	for source, queues := range g.service.visibleQueues() {
		p := &probe{endpoint: source.Endpoint}
		if kept := old[source.Name]; kept != nil && kept.endpoint.Equal(source.Endpoint) {
			p = kept
			delete(old, source.Name)
		}
		g.probes[source.Name] = p
		looks.Go(func() {
			for _, queue := range queues {
				if depth, err := p.look(ctx, g.service, queue); err == nil {
					mu.Lock()
					depths[source.DLQ(queue)] = depth.Ready
					mu.Unlock()
				}
			}
		})
	}
	for _, p := range old {
		p.close()
	}
	looks.Wait()
	return depths
}

func (s *Service) visibleQueues() map[*source][]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	queues := map[*source][]string{}
	for _, source := range s.sources {
		for _, queue := range source.Queues {
			if !slices.Contains([]Status{Standby, Failing, Unreachable}, s.drainers[source.DLQ(queue)].reporter.current().Status) {
				queues[source] = append(queues[source], queue)
			}
		}
	}
	return queues
}

func (p *probe) look(ctx context.Context, s *Service, queue string) (depth broker.Depth, err error) {
	if p.conn == nil || p.conn.Err() != nil {
		p.close()
		conn, err := broker.Dial(ctx, p.endpoint, "coroner "+s.Replica.Name+": metrics", nil)
		if err != nil {
			return depth, err
		}
		p.conn, p.detach = conn, context.AfterFunc(s.ctx, func() { conn.Close() })
	}
	conn := p.conn
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if depth, err = conn.Depth(queue); err != nil {
		p.close()
	}
	return depth, err
}

func (p *probe) close() {
	if p.conn != nil {
		p.detach()
		p.conn.Close()
		p.conn = nil
	}
}
