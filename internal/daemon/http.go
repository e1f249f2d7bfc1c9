package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"coroner/internal/web"
	"coroner/internal/web/desk"
	"coroner/internal/web/front"
)

// serveHTTP answers until ctx ends.
func (d *daemon) serveHTTP(ctx context.Context, metrics prometheus.Gatherer) error {
	store, err := d.Store.Aside(desk.Connections)
	if err != nil {
		return err
	}
	defer store.Close()
	server := web.NewServer(d.health, metrics, front.New(desk.NewOffice(store, d.settings.Load, d.checkups, d.Log)), d.Log)
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(d.Listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve HTTP: %w", err)
	}
	return nil
}

func (d *daemon) checkups() (checkups []desk.Checkup) {
	for _, r := range d.reports() {
		c := desk.Checkup{Source: r.Source, At: r.At, Report: r.Doctor}
		if r.Err != nil {
			c.Problem = r.Err.Error()
		}
		checkups = append(checkups, c)
	}
	return checkups
}
