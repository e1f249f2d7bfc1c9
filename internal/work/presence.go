package work

import (
	"context"
	"log/slog"
	"time"

	"coroner/internal/outage"
	"coroner/triage"
)

// Another replica takes over at most leaseTTL + RenewInterval after the last renewal.
const (
	leaseTTL      = 10 * time.Second
	RenewInterval = time.Second
	renewTimeout  = 5 * time.Second
)

// Registry is where replicas are kept. archive.Store documents each method.
type Registry interface {
	Join(ctx context.Context, replica triage.Replica) error
	Renew(ctx context.Context, replica triage.Replica, ttl time.Duration, duties triage.Duties) error
	Leave(ctx context.Context, replica triage.Replica) error
}

// Presence keeps all of a replica's leases alive, on DLQs and on lanes.
type Presence struct {
	registry Registry
	replica  triage.Replica
	outage   *outage.Log
	joined   bool
}

// NewPresence prepares one.
func NewPresence(registry Registry, replica triage.Replica, log *slog.Logger) *Presence {
	return &Presence{registry: registry, replica: replica, outage: outage.New(log, "cannot renew leases; retrying", "leases are renewed again")}
}

// Renew extends the leases, and if that succeeds calls then.
func (p *Presence) Renew(ctx context.Context, duties triage.Duties, then func(context.Context) error) {
	bounded, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	var err error
	if !p.joined {
		err = p.registry.Join(bounded, p.replica)
		p.joined = err == nil
	}
	if err == nil {
		err = p.registry.Renew(bounded, p.replica, leaseTTL, duties)
	}
	if err == nil {
		err = then(bounded)
	}
	if ctx.Err() == nil {
		p.outage.Report(err)
	}
}

// Err returns the result of the last renewal. It may be called concurrently.
func (p *Presence) Err() error { return p.outage.Err() }

// Leave ends the leases now, if it can. Otherwise they expire.
func (p *Presence) Leave() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = p.registry.Leave(ctx, p.replica)
}
