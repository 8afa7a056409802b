package activities_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/testsuite"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/cloud"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/limits"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

func TestPlanOnlyWorkerDoesNotTakeACallsWord(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.FormValue("Action") == "GetCallerIdentity":
			_, _ = fmt.Fprint(w, `<GetCallerIdentityResponse><GetCallerIdentityResult><Account>111111111111</Account></GetCallerIdentityResult></GetCallerIdentityResponse>`)
		case r.Method == http.MethodGet && r.URL.Path == "/clusters/shop":
			_, _ = fmt.Fprint(w, `{"cluster":{"name":"shop"}}`)
		case r.Method == http.MethodGet && r.URL.Path == "/clusters/shop/pod-identity-associations/a-1":
			_, _ = fmt.Fprint(w, `{"association":{"associationId":"a-1"}}`)
		default:
			t.Errorf("the worker sent %s %s", r.Method, r.URL)
		}
	}))
	defer server.Close()
	for key, value := range map[string]string{"AWS_ENDPOINT_URL": server.URL, "AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"} {
		t.Setenv(key, value)
	}
	pool, err := cloud.NewPool(t.Context(), cloud.DefaultRate, cloud.NoMeter{})
	require.NoError(t, err)
	act := activities.New(pool, limits.Limits{PlanOnly: true})
	env := new(testsuite.WorkflowTestSuite).NewTestActivityEnvironment()
	env.RegisterActivity(act)
	call := activities.Call{Cluster: spec.ClusterRef{Name: "shop", Region: "us-west-2"}, Bound: spec.Bound{Limit: spec.Duration(time.Minute)}, DryRun: true}
	call.Locked, call.Deletes.Keys = true, []string{guard.InAWS(plan.PodIdentityPart, "a-1").Key()}

	_, err = env.ExecuteActivity(act.DeletePodIdentity, call, "a-1")
	require.ErrorContains(t, err, "--plan-only, and withheld a write (type: Refused, retryable: false)")
	_, err = env.ExecuteActivity(act.RunHealthCheck, call, spec.HealthCheck{Name: "up", URL: server.URL + "/up"})
	require.ErrorContains(t, err, "runs no health checks")
}
