// Package metrics holds a worker's Prometheus metrics.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/eksflow/eksflow/internal/buildinfo"
)

// Registry is also the meter of the worker's AWS calls.
type Registry struct {
	*prometheus.Registry
	calls  *prometheus.CounterVec
	waited prometheus.Histogram
}

// New returns a registry with the metrics of the process and of AWS calls.
func New() *Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(registry)
	add.NewGauge(prometheus.GaugeOpts{
		Name: "eksflow_build_info", Help: "The worker's version.", ConstLabels: prometheus.Labels{"version": buildinfo.Version()},
	}).Set(1)
	return &Registry{
		Registry: registry,
		calls: add.NewCounterVec(prometheus.CounterOpts{
			Name: "eksflow_aws_calls_total", Help: "Calls to AWS, counting each try.",
		}, []string{"service", "operation", "result"}),
		waited: add.NewHistogram(prometheus.HistogramOpts{
			Name: "eksflow_aws_rate_wait_seconds", Help: "How long each call to AWS waited for the rate budget.", Buckets: []float64{.01, .1, .5, 1, 5, 15, 60},
		}),
	}
}

// Called implements cloud.Meter.
func (r *Registry) Called(service, operation, result string) {
	r.calls.WithLabelValues(service, operation, result).Inc()
}

// Waited implements cloud.Meter.
func (r *Registry) Waited(d time.Duration) { r.waited.Observe(d.Seconds()) }

// Handler serves the metrics.
func (r *Registry) Handler() http.Handler { return promhttp.HandlerFor(r, promhttp.HandlerOpts{}) }
