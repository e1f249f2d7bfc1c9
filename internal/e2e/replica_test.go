package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"coroner/consumer"
	"coroner/internal/harness"
	"coroner/internal/rig"
)

func (s *site) serveAnother() *harness.Process {
	s.must(s.NextReplica())
	return s.serve()
}

func TestOneReplicaDrainsAndAnotherTakesOverWhenItDies(t *testing.T) {
	t.Parallel()
	s := newSite(t) // unmigrated, so the replicas race for that too
	s.must(s.AddDLQ(dlq, harness.Quorum))
	holder, standby := s.serve(), s.serveAnother()
	s.await("one to drain and one to stand by", func() bool {
		holder, standby = standby, holder
		return health(holder, dlq).Status == consumer.Draining && health(standby, dlq).Status == consumer.Standby
	})
	assert.Equal(t, 1, s.look(dlq).Consumers)
	assert.Equal(t, 1, value[int](s, `SELECT epoch FROM coroner.dlq`))
	assert.True(t, standby.Readiness().Ready)

	s.kill(dlq, 5000, harness.Orders("m", 200))
	holder.Kill()
	assert.True(t, value[bool](s, `SELECT max(expires_at) < now() + interval '13 seconds' FROM coroner.replica`),
		"the lease must run out in time for a takeover within 15 s")
	s.awaitStored(5000)
	s.requireEachOnce(standby, 5000)
}

func TestRestartedProcessRetakesItsLeaseAtOnce(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	first := s.serve()
	s.awaitStatus(first, dlq, consumer.Draining)
	first.Kill()
	s.exec(`UPDATE coroner.replica SET expires_at = now() + interval '1 day'`)
	s.fill(10)
	s.requireEachOnce(s.serve(), 10)
}

// The first replica freezes in the middle of writing a batch, with its
// transaction open, and wakes when the second has stored that batch too.
func TestFrozenReplicaThatWakesStoresNothingTwice(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Quorum)
	s.fill(outageBacklog)
	direct := s.Settings
	broker, database := s.proxyBroker(), s.proxyDatabase()
	writing := database.FreezeAfter(rig.ToServer, midBatch)
	frozen := s.serve()
	s.awaitClosed("the batch", writing)
	frozen.Signal(syscall.SIGSTOP)
	database.Restore()
	broker.Cut() // as the broker would when the heartbeats stop

	s.Settings = direct
	second := s.serveAnother()
	s.awaitStored(outageBacklog)
	frozen.Signal(syscall.SIGCONT)
	s.awaitStatus(frozen, dlq, consumer.Standby)
	assert.Contains(t, frozen.Output(), "another replica has taken over")
	s.must(frozen.Stop())
	s.requireEachOnce(second, outageBacklog)
}

func TestReplicaThatLosesItsLeaseStopsConsuming(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	direct := s.Settings
	database := s.proxyDatabase()
	first := s.serve()
	s.awaitStatus(first, dlq, consumer.Draining)
	database.Down()
	s.await("a failed renewal", func() bool { return strings.Contains(first.Output(), "cannot renew leases") })
	s.exec(`UPDATE coroner.replica SET expires_at = now()`)

	s.Settings = direct
	second := s.serveAnother()
	s.awaitStatus(second, dlq, consumer.Draining)
	s.kill(dlq, 100, harness.Orders("m", 200)) // some go to the first, which cannot store them
	database.Restore()
	s.awaitStatus(first, dlq, consumer.Standby)
	s.must(first.Stop())
	s.requireEachOnce(second, 100)
}
