package e2e

import (
	"testing"

	"coroner/internal/harness"
	"coroner/internal/rig/rigtest"
	"coroner/triage"
)

func TestDrainingAndRepublishingMoveToTheNextAddress(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Quorum)
	first, second := rigtest.Proxy(t, s.Vhost.URL), rigtest.Proxy(t, s.Vhost.URL)
	s.Settings.AMQPURL = first.URL + "," + second.URL
	s.retryAll("delay: 0s, rate: 0")
	s.must(s.Client.DeclareOrigin("orders", harness.Classic, dlq, nil))
	s.consume("orders", acceptResent)

	second.Down()
	s.serve()
	s.must(s.Client.Send(t.Context(), "orders", 100, harness.Orders("before", 200)))
	s.awaitState(triage.Republished, 100)

	second.Restore()
	first.Down()
	s.must(s.Client.Send(t.Context(), "orders", 100, harness.Orders("after", 200)))
	s.awaitState(triage.Republished, 200)
}
