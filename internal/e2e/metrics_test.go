package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"

	"coroner/consumer"
	"coroner/internal/harness"
	"coroner/triage"
)

func TestGaugesShowWhatIsWaiting(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Quorum)
	s.configure(`
owners: [{name: billing, match: {origin: invoices}}, {name: idle, match: {origin: nothing}}]
routes: [{name: retry, match: {origin: orders}, republish: {delay: 0s}}]`)
	s.rejected("invoices", harness.Classic, 3, harness.Orders("m", 100))
	s.rejected("orders", harness.Classic, 2, harness.Orders("n", 100))
	p := s.serve()
	s.awaitStored(5)
	s.age("1 hour")
	s.run(0, "pause", dlq)
	s.fill(7)
	for series, least := range map[string]float64{
		`coroner_letters_total{dlq="orders.dlq",origin="invoices",reason="rejected",source="default"} 3`: 3,
		`coroner_dlq_depth{dlq="orders.dlq",source="default"} 7`:                                         7,
		`coroner_open_letters{owner="billing"} 3`:                                                        3,
		`coroner_oldest_open_letter_age_seconds{owner="billing"} 3`:                                      3600,
		`coroner_overdue_seconds{kind="republish"}`:                                                      0.1,
	} {
		s.await(series, func() bool { return p.Metric(series) >= least })
	}
	_, metrics, err := p.Get("/metrics")
	s.must(err)
	assert.Subset(t, strings.Split(metrics, "\n"), []string{`coroner_open_letters{owner="idle"} 0`, `coroner_overdue_seconds{kind="alert"} 0`})
}

func TestForgedOriginsCannotMultiplySeries(t *testing.T) {
	t.Parallel()
	s := newSiteWithDLQ(t, harness.Classic)
	s.must(s.Client.Send(t.Context(), dlq, 2100, func(i int) amqp.Publishing { return died(death(fmt.Sprint("q\"\n", i), triage.Expired, 1, time.Now())) }))
	p := s.serve()
	s.awaitStatus(p, dlq, consumer.Draining)
	s.await("every letter to be counted", func() bool { return p.Metric("coroner_letters_total") == 2100 })
	assert.InDelta(t, 100, p.Metric(`coroner_letters_total{dlq="orders.dlq",origin="(other)"`), 0)
}
