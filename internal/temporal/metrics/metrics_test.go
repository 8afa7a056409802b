package metrics_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/temporal/metrics"
)

func scrape(t *testing.T, registry *metrics.Registry) string {
	response := httptest.NewRecorder()
	registry.Handler().ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	require.Equal(t, http.StatusOK, response.Code, response.Body.String())
	return response.Body.String()
}

func TestDocumentedMetricsAreServed(t *testing.T) {
	registry := metrics.New()
	registry.Called("EKS", "DescribeCluster", "throttled")
	registry.Waited(2 * time.Second)
	page := scrape(t, registry)
	for _, want := range []string{
		`eksflow_aws_calls_total{operation="DescribeCluster",result="throttled",service="EKS"} 1`,
		"eksflow_aws_rate_wait_seconds_sum 2",
		`eksflow_build_info{version="dev"} 1`,
		"go_goroutines ",
	} {
		require.Contains(t, page, "\n"+want)
	}
}

func TestTemporalMetricsKeepTheirNamesLabelsAndBuckets(t *testing.T) {
	registry := metrics.New()
	root, err := registry.NewTemporalHandler(slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	handler := root.WithTags(map[string]string{"namespace": "default", "client_name": "dropped"})
	// The SDK gives one metric different sets of tags.
	handler.Counter("temporal_request").Inc(1)
	handler.WithTags(map[string]string{
		"operation": "StartWorkflowExecution", "task_queue": "q",
	}).Counter("temporal_request").Inc(2)
	handler.WithTags(map[string]string{"worker_type": "ActivityWorker"}).
		Gauge("temporal_worker_task_slots_used").Update(3)
	handler.WithTags(map[string]string{"activity_type": "Plan"}).Timer("temporal_activity_execution_latency").
		Record(time.Hour)
	handler.Counter("temporal_sticky_cache_total_forced_eviction").Inc(1)

	page := scrape(t, registry)
	for _, want := range []string{
		"# TYPE temporal_request_total counter",
		`temporal_request_total{namespace="default"} 1`,
		`temporal_request_total{namespace="default",operation="StartWorkflowExecution",task_queue="q"} 2`,
		`temporal_worker_task_slots_used{namespace="default",worker_type="ActivityWorker"} 3`,
		`temporal_activity_execution_latency_seconds_count{activity_type="Plan",namespace="default"} 1`,
		`temporal_activity_execution_latency_seconds_bucket{activity_type="Plan",namespace="default",le="300"} 0`,
		`temporal_activity_execution_latency_seconds_bucket{activity_type="Plan",namespace="default",le="43200"} 1`,
		`temporal_sticky_cache_total_forced_eviction_total{namespace="default"} 1`,
	} {
		require.Contains(t, page, "\n"+want+"\n")
	}
	require.NotRegexp(t, "otel_|target_info", page)
}
