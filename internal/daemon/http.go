package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"coroner/internal/web"
)

// serveHTTP answers until ctx ends.
func (d *daemon) serveHTTP(ctx context.Context, metrics prometheus.Gatherer) error {
	server := web.NewServer(d.health, metrics)
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(d.Listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve HTTP: %w", err)
	}
	return nil
}
