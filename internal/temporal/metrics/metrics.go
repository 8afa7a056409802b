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

// Registry is the worker's Prometheus registry. It also counts the worker's AWS calls.
type Registry struct {
	*prometheus.Registry
	awsCalls     *prometheus.CounterVec
	awsRateWaits prometheus.Histogram
}

// New returns a registry with the metrics of the process and of AWS calls.
func New() *Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	factory.NewGauge(prometheus.GaugeOpts{
		Name: "eksflow_build_info", Help: "The worker's version.",
		ConstLabels: prometheus.Labels{"version": buildinfo.Version()},
	}).Set(1)
	return &Registry{
		Registry: registry,
		awsCalls: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "eksflow_aws_calls_total", Help: "Calls to AWS, counting each attempt.",
		}, []string{"service", "operation", "result"}),
		awsRateWaits: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "eksflow_aws_rate_wait_seconds", Help: "How long each call to AWS waited for the rate limiter.",
			Buckets: []float64{.01, .1, .5, 1, 5, 15, 60},
		}),
	}
}

// Called counts one attempt at an AWS call.
func (r *Registry) Called(service, operation, result string) {
	r.awsCalls.WithLabelValues(service, operation, result).Inc()
}

// Waited records how long an AWS call waited for the rate limiter.
func (r *Registry) Waited(d time.Duration) { r.awsRateWaits.Observe(d.Seconds()) }

// Handler returns the handler for /metrics.
func (r *Registry) Handler() http.Handler { return promhttp.HandlerFor(r, promhttp.HandlerOpts{}) }
