package metrics

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.temporal.io/sdk/client"
)

// sdkLabels are the tags that are kept. The SDK varies a metric's tags, which
// the Prometheus client forbids, so every metric has all. An empty one counts as absent.
var sdkLabels = []string{
	"namespace", "task_queue", "workflow_type", "activity_type", "worker_type", "poller_type", "operation", "status_code", "failure_reason",
}

// sdkBuckets reach from one request to a node group's roll.
var sdkBuckets = []float64{.01, .05, .25, 1, 5, 30, 300, 3600, 12 * 3600}

const sdkHelp = "A metric of the Temporal SDK."

// SDK takes the Temporal SDK's metrics, under the names that its other Prometheus adapters give them.
func (r *Registry) SDK() client.MetricsHandler {
	return sdkHandler{registry: r, vecs: &sync.Map{}, values: make([]string, len(sdkLabels))}
}

type sdkHandler struct {
	registry prometheus.Registerer
	vecs     *sync.Map
	values   []string
}

func (h sdkHandler) WithTags(tags map[string]string) client.MetricsHandler {
	h.values = slices.Clone(h.values)
	for i, label := range sdkLabels {
		if value, ok := tags[label]; ok {
			h.values[i] = value
		}
	}
	return h
}

func (h sdkHandler) Counter(name string) client.MetricsCounter {
	vec := shared(h, name, func() *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name + "_total", Help: sdkHelp}, sdkLabels)
	})
	return counter{vec.WithLabelValues(h.values...)}
}

func (h sdkHandler) Gauge(name string) client.MetricsGauge {
	vec := shared(h, name, func() *prometheus.GaugeVec {
		return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: sdkHelp}, sdkLabels)
	})
	return gauge{vec.WithLabelValues(h.values...)}
}

func (h sdkHandler) Timer(name string) client.MetricsTimer {
	vec := shared(h, name, func() *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name + "_seconds", Help: sdkHelp, Buckets: sdkBuckets}, sdkLabels)
	})
	return timer{vec.WithLabelValues(h.values...)}
}

type vecKey[Vec any] string

// shared returns the one vector of a name and kind. The SDK asks for it anew on every request.
func shared[Vec prometheus.Collector](h sdkHandler, name string, create func() Vec) Vec {
	vec, found := h.vecs.Load(vecKey[Vec](name))
	if !found {
		if vec, found = h.vecs.LoadOrStore(vecKey[Vec](name), create()); !found {
			_ = h.registry.Register(vec.(Vec)) // A name that clashes costs that metric, not the worker.
		}
	}
	return vec.(Vec)
}

type (
	counter struct{ to prometheus.Counter }
	gauge   struct{ to prometheus.Gauge }
	timer   struct{ to prometheus.Observer }
)

func (c counter) Inc(n int64)          { c.to.Add(float64(max(n, 0))) }
func (g gauge) Update(value float64)   { g.to.Set(value) }
func (t timer) Record(d time.Duration) { t.to.Observe(d.Seconds()) }
