package metrics

import (
	"fmt"
	"log/slog"

	"github.com/prometheus/otlptranslator"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/opentelemetry"
)

// temporalLabels are the SDK tags that become labels. Other tags are dropped.
var temporalLabels = attribute.NewAllowKeysFilter(
	"namespace", "task_queue", "workflow_type", "activity_type", "worker_type", "poller_type", "operation",
	"status_code", "failure_reason",
)

// temporalBuckets, in seconds, cover everything from one request to a node group's roll.
var temporalBuckets = []float64{.01, .05, .25, 1, 5, 30, 300, 3600, 12 * 3600}

// NewTemporalHandler returns a handler that adds the Temporal SDK's metrics to the registry. Call it once per registry.
func (r *Registry) NewTemporalHandler(logger *slog.Logger) (client.MetricsHandler, error) {
	exporter, err := prometheus.New(prometheus.WithRegisterer(r), prometheus.WithoutScopeInfo(),
		prometheus.WithoutTargetInfo(),
		prometheus.WithTranslationStrategy(otlptranslator.UnderscoreEscapingWithoutSuffixes))
	if err != nil {
		return nil, fmt.Errorf("export the Temporal SDK's metrics: %w", err)
	}
	provider := metric.NewMeterProvider(metric.WithReader(exporter), metric.WithView(temporalView))
	return opentelemetry.NewMetricsHandler(opentelemetry.MetricsHandlerOptions{
		Meter:                provider.Meter("temporal-sdk-go"),
		UseMonotonicCounters: true,
		// The default panics. A bad metric should not stop the worker.
		OnError: func(err error) { logger.Warn("Could not create a metric", "Error", err.Error()) },
	}), nil
}

// temporalView sets the name, labels and buckets of an SDK metric. It adds the suffixes itself, since the exporter
// would also drop "total" from the middle of a counter's name.
func temporalView(instrument metric.Instrument) (metric.Stream, bool) {
	stream := metric.Stream{
		Name: instrument.Name, Description: "A metric of the Temporal SDK.", AttributeFilter: temporalLabels,
	}
	switch instrument.Kind {
	case metric.InstrumentKindCounter:
		stream.Name += "_total"
	case metric.InstrumentKindHistogram:
		stream.Name += "_seconds"
		stream.Aggregation = metric.AggregationExplicitBucketHistogram{Boundaries: temporalBuckets}
	default: // A gauge has no suffix.
	}
	return stream, true
}
