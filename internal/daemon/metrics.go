package daemon

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"coroner/internal/retention"
)

func (d *daemon) registerMetrics(registry prometheus.Registerer) {
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(sampleDepths(d.drain.NewGauge()), &sampler{take: d.sampleStore})
	d.database.retention = retention.New(d.Store, registry, d.Log)
	promauto.With(registry).NewGauge(prometheus.GaugeOpts{
		Name: "coroner_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": d.Version},
	}).Set(1)
	flag := func(name, help string, isSet func() bool) {
		promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 {
			if isSet() {
				return 1
			}
			return 0
		})
	}
	flag("coroner_ready", "1 if /readyz would answer 200.", func() bool {
		_, err := d.health()
		return err == nil
	})
	flag("coroner_config_reload_failed", "1 if the config file was refused at the last reload.", d.reloadFailed.Load)
}
