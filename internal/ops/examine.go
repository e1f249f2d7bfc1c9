package ops

import (
	"context"
	"fmt"
	"strings"

	"coroner/consumer"
	"coroner/internal/doctor"
	"coroner/internal/scout"
	"coroner/triage"
)

// Patient is a broker for the doctor to look at.
type Patient struct {
	Source         consumer.Source // with a management URL
	HasEndpoint    bool
	Vhost          string // or "" for all
	Rules          *triage.Rules
	UnsafeSettings []string // of the database
}

// Examine reads the management API, and tries each drained queue over AMQP. It takes no message.
func (p Patient) Examine(ctx context.Context) (*doctor.Report, error) {
	b, err := p.Source.Management.Look(ctx, p.Vhost)
	if err != nil {
		return nil, err
	}
	setup := doctor.Setup{API: p.Source.Management.String(), Plans: map[string]*doctor.Plan{}, UnsafeSettings: p.UnsafeSettings}
	for _, v := range b.Vhosts {
		if !p.HasEndpoint || v.Name != p.Source.Endpoint.Vhost() || len(p.Source.Queues)+len(p.Source.Discover) == 0 {
			continue
		}
		verdicts := scout.Choose(p.Source, v)
		plan := scout.Plan(verdicts, p.Rules)
		setup.Plans[v.Name] = plan
		findings, err := inspect(ctx, scout.Apply(p.Source, verdicts), nil)
		if err != nil {
			b.Unseen = append(b.Unseen, fmt.Sprintf("Whether Coroner may consume its DLQs: %s.", err))
		}
		for _, f := range findings {
			plan.Unreadable[f.Status.Queue] = f.Refusal != nil && strings.Contains(f.Refusal.Error(), "ACCESS_REFUSED") && !strings.Contains(f.Refusal.Error(), "exclusive use")
		}
	}
	return doctor.Examine(b, setup), nil
}
