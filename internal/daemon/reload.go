package daemon

import (
	"context"
	"strings"

	"coroner/internal/broker"
)

func (d *daemon) configure() {
	c := d.settings.Load()
	for _, warning := range c.Warnings {
		d.Log.Warn("the config file may not do what was meant", "warning", warning)
	}
	endpoints := map[string]broker.Endpoint{}
	for _, source := range c.Sources {
		endpoints[source.Name] = source.Endpoint
		d.Log.Info("source", "name", source.Name, "broker", source.Endpoint.String(), "vhost", source.Endpoint.Vhost(),
			"dlqs", len(source.Queues))
	}
	d.republisher.Configure(endpoints, c.Rules)
	d.webhooks.Configure(c.Webhooks, c.Rules)
	d.registered = false
	d.scout.Configure(c.Sources, c.Rules)
	d.drain.Configure(d.scout.Sources(), c.Rules)
}

// reload keeps the config in force if the file is refused.
func (d *daemon) reload(ctx context.Context) {
	c, err := d.Reload()
	d.reloadFailed.Store(err != nil)
	if err != nil {
		for problem := range strings.SplitSeq(err.Error(), "\n") {
			d.Log.Error("the config file is refused, and the one before stays in force", "problem", problem)
		}
		return
	}
	// Other replicas learn of a route before any letter can take it, or they would think it gone.
	d.presence.Renew(ctx, c.Duties(), func(context.Context) error { return nil })
	d.settings.Store(c)
	d.configure()
	d.Log.Info("reloaded the config file", "routes", len(c.Rules.Routes), "owners", len(c.Rules.Owners), "webhooks", len(c.Webhooks))
}
