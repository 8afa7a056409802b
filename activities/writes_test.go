package activities_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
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

// onFakeAWS has a cluster that was created at second 2000, and fails the test at any write.
func onFakeAWS(t *testing.T, allowed limits.Limits) (*activities.Activities, *testsuite.TestActivityEnvironment, activities.Call) {
	replies := map[string]string{
		"/clusters/shop":                               `{"cluster":{"name":"shop","arn":"shop","createdAt":2000}}`,
		"/clusters/shop/updates":                       `{}`,
		"/clusters/shop/node-groups/web":               `{"nodegroup":{"nodegroupName":"web","status":"ACTIVE"}}`,
		"/clusters/shop/pod-identity-associations/a-1": `{"association":{"associationId":"a-1"}}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.FormValue("Action") == "GetCallerIdentity":
			_, _ = fmt.Fprint(w, `<GetCallerIdentityResponse><GetCallerIdentityResult><Account>111111111111</Account></GetCallerIdentityResult></GetCallerIdentityResponse>`)
		case r.Method == http.MethodGet && replies[r.URL.Path] != "":
			_, _ = fmt.Fprint(w, replies[r.URL.Path])
		default:
			t.Errorf("the worker sent %s %s", r.Method, r.URL)
		}
	}))
	t.Cleanup(server.Close)
	for key, value := range map[string]string{"AWS_ENDPOINT_URL": server.URL, "AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"} {
		t.Setenv(key, value)
	}
	pool, err := cloud.NewPool(t.Context(), cloud.DefaultRate, cloud.NoMeter{})
	require.NoError(t, err)
	act := activities.New(pool, allowed)
	env := new(testsuite.WorkflowTestSuite).NewTestActivityEnvironment()
	env.RegisterActivity(act)
	return act, env, activities.Call{
		Cluster: spec.ClusterRef{Name: "shop", Region: "us-west-2"}, Bound: spec.Bound{Limit: spec.Duration(time.Minute)},
		Identity: plan.Identity{ARN: "shop", CreatedAt: time.Unix(2000, 0)}, Locked: true,
		Deletes: guard.Approval{Keys: []string{guard.InAWS(plan.PodIdentityPart, "a-1").Key()}},
	}
}

func TestPlanOnlyWorkerDoesNotTakeACallsWord(t *testing.T) {
	act, env, call := onFakeAWS(t, limits.Limits{PlanOnly: true})
	call.DryRun = true
	_, err := env.ExecuteActivity(act.DeletePodIdentity, call, "a-1")
	require.ErrorContains(t, err, "--plan-only, and withheld a write (type: Refused, retryable: false)")
	_, err = env.ExecuteActivity(act.RunHealthCheck, call, spec.HealthCheck{Name: "up", URL: os.Getenv("AWS_ENDPOINT_URL") + "/up"})
	require.ErrorContains(t, err, "runs no health checks")
}

func TestNoWriteGoesOutWithoutTheLock(t *testing.T) {
	act, env, call := onFakeAWS(t, limits.Limits{})
	call.Locked = false
	_, err := env.ExecuteActivity(act.DeletePodIdentity, call, "a-1")
	require.ErrorContains(t, err, "does not hold the cluster's lock (type: Refused, retryable: false)")
}

func TestNoWriteReachesAClusterThatWasMadeAgain(t *testing.T) {
	act, env, call := onFakeAWS(t, limits.Limits{})
	call.Identity.CreatedAt = time.Unix(1000, 0)
	// This activity never describes the cluster itself.
	_, err := env.ExecuteActivity(act.StartNodeGroupUpdate, call, spec.NodeGroup{Name: "web", NodeConfig: spec.NodeConfig{Labels: map[string]string{"a": "b"}}})
	require.ErrorContains(t, err, "deleted and made again")
}

func TestDeleteOfAnotherResourceIsWithheld(t *testing.T) {
	act, env, call := onFakeAWS(t, limits.Limits{})
	_, err := env.ExecuteActivity(act.Delete, call, plan.Removal{Resource: plan.Resource{Part: plan.NodeGroupPart, Name: "web"}}, (*spec.Mapping)(nil))
	require.ErrorContains(t, err, "withheld the delete of node group web")
}
