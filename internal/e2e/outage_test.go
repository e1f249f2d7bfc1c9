package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coroner/consumer"
	"coroner/internal/harness"
	"coroner/internal/rig"
	"coroner/internal/rig/rigtest"
)

const outageBacklog = 10_000

// midBatch is the id of a letter that is in the middle of a large batch.
var midBatch = []byte("m-3000")

// recovers requires p, unrestarted, to store the whole backlog.
func (s *site) recovers(p *harness.Process) {
	s.t.Helper()
	s.awaitStored(outageBacklog)
	s.await("readiness", func() bool { return p.Readiness().Ready })
	s.requireEachOnce(p, outageBacklog)
}

func TestPostgresKilledMidBatch(t *testing.T) {
	t.Parallel()
	postgres := rigtest.OwnPostgres(t)
	s := newSiteOn(t, rigtest.Broker(t), postgres).withDLQ(harness.Quorum)
	s.fill(outageBacklog)
	// A crash forgets the latest commits unless Coroner overrides this.
	s.exec(`DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET synchronous_commit = off', current_database()); END $$`)
	s.exec(`CHECKPOINT`)
	proxy := s.proxyDatabase()
	writing := proxy.FreezeAt(rig.ToServer, midBatch)
	p := s.serve()
	s.awaitClosed("the batch", writing)
	s.must(postgres.Kill())
	proxy.Cut()

	s.awaitStatus(p, dlq, consumer.Stalled)
	assert.False(t, p.Readiness().Ready)
	s.must(postgres.Restart(t.Context()))
	s.recovers(p)
	s.requireNoneWasReturned()
}

func TestBrokerKilledMidBatch(t *testing.T) {
	t.Parallel()
	broker := rigtest.OwnBroker(t)
	sites := []*site{
		newSiteOn(t, broker, rigtest.Postgres(t)).withDLQ(harness.Classic),
		newSiteOn(t, broker, rigtest.Postgres(t)).withDLQ(harness.Quorum),
	}
	restart := func() {
		require.NoError(t, broker.Restart(t.Context()))
		for _, s := range sites {
			var err error
			s.Client, err = harness.Dial(s.Vhost.URL)
			s.must(err)
		}
	}
	restart() // a quorum queue does not survive a kill in its first second

	var proxies []*rig.Proxy
	for _, s := range sites {
		// Published directly, because only a confirm shows that a message is on the broker's disk.
		s.must(s.Client.Send(t.Context(), dlq, outageBacklog, harness.Orders("m", 200)))
		proxies = append(proxies, s.proxyBroker())
	}
	var processes []*harness.Process
	for i, s := range sites {
		delivering := proxies[i].FreezeAt(rig.ToClient, midBatch)
		processes = append(processes, s.serve())
		s.awaitClosed("the batch", delivering)
	}
	require.NoError(t, broker.Kill())
	for i, s := range sites {
		proxies[i].Cut()
		s.awaitStatus(processes[i], dlq, consumer.Unreachable)
		assert.False(t, processes[i].Readiness().Ready)
	}
	restart()
	for i, s := range sites {
		s.recovers(processes[i])
	}
}

func TestConnectionBrokenMidBatch(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct {
		proxy     func(*site) *rig.Proxy
		direction rig.Direction
		frozen    bool // left silent until Coroner notices, and not cut
	}{
		"broker cut":      {(*site).proxyBroker, rig.ToClient, false},
		"broker frozen":   {(*site).proxyBroker, rig.ToClient, true},
		"database cut":    {(*site).proxyDatabase, rig.ToServer, false},
		"database frozen": {(*site).proxyDatabase, rig.ToServer, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSiteWithDLQ(t, harness.Quorum)
			s.fill(outageBacklog)
			proxy := fault.proxy(s)
			broken := proxy.FreezeAt(fault.direction, midBatch)
			p := s.serve()
			s.awaitClosed("the batch", broken)
			if fault.frozen {
				s.await("the silence to be noticed", func() bool { return health(p, dlq).Problem != "" })
				proxy.Restore()
			} else {
				proxy.Cut()
			}
			s.recovers(p)
		})
	}
}

func TestSIGTERMDuringAnOutageExitsInTimeAndLosesNothing(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Quorum)
	s.fill(outageBacklog)
	proxy := s.proxyDatabase()
	writing := proxy.FreezeAt(rig.ToServer, midBatch)
	p := s.serve()
	s.awaitClosed("the batch", writing)
	s.must(p.Stop())
	require.Contains(t, p.Output(), "what was not acknowledged stays in the DLQ")
	proxy.Cut()
	s.recovers(s.serve())
}
