package monitor_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/internal/aws/awstest"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/health/metric"
	"github.com/eksflow/eksflow/internal/health/monitor"
	"github.com/eksflow/eksflow/internal/step/steptest"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestGateNeedsBothWorkloadsAndMetrics(t *testing.T) {
	c := steptest.New(t)
	ctx := awstest.WriteContext(t, guard.Approval{})
	// The server's result is the query itself.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, `{"status":"success","data":{"resultType":"vector","result":%s}}`, r.FormValue("query"))
	}))
	defer server.Close()
	poll := func(result string) error {
		attempt := c.Attempt()
		attempt.Timeout = spec.Timeout{Limit: api.Duration(time.Hour)}
		gate := api.HealthCheck{Name: "errors", Prometheus: &api.PrometheusQuery{URL: server.URL, Query: result}}
		return monitor.New(monitor.Rules{}).WithMetrics(metric.Gates{Checks: []api.HealthCheck{gate}}).
			PollGate(ctx, attempt)
	}
	steptest.RequireWaiting(t, poll("nonsense"), "metric gate errors")

	putWeb(c, corev1.ConditionTrue)
	_, err := monitor.New(monitor.Rules{}).OpenBaseline(ctx, c.Attempt())
	require.NoError(t, err)
	require.NoError(t, poll("[]"))
	steptest.RequireWaiting(t, poll("nonsense"), "metric gate errors")

	putWeb(c, corev1.ConditionFalse)
	steptest.RequireWaiting(t, poll("[]"), "default/web")
	require.ErrorContains(t, poll(`[{"metric":{},"value":[1,"1"]}]`), "metric gate errors is firing")
}
