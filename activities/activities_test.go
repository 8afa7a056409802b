package activities_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/testsuite"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/config/limits"
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/step/steptest"
	"github.com/eksflow/eksflow/workflows/api"
)

// fixture runs activities against a fake cluster. Any AWS call without a handler fails the test.
type fixture struct {
	*steptest.Cluster
	act  *activities.Activities
	env  *testsuite.TestActivityEnvironment
	call activities.Call
}

func newFixture(t *testing.T, allowed limits.Limits) *fixture {
	f := &fixture{Cluster: steptest.New(t)}
	f.AWS.Respond("GET /clusters/shop/updates", "{}")
	f.AWS.Respond("GET /clusters/shop/node-groups/web", `{"nodegroup":{"nodegroupName":"web","status":"ACTIVE"}}`)
	f.AWS.Respond("GET /clusters/shop/pod-identity-associations/a-1", `{"association":{"associationId":"a-1"}}`)
	f.act = activities.New(f.AWS.Pool(), allowed)
	f.env = new(testsuite.WorkflowTestSuite).NewTestActivityEnvironment()
	f.env.RegisterActivity(f.act)
	f.call = activities.Call{
		Cluster:  api.ClusterRef{Name: "shop", Region: "us-west-2"},
		Timeout:  spec.Timeout{Limit: api.Duration(time.Minute)},
		Identity: api.ClusterIdentity{ARN: "shop", CreatedAt: time.Unix(2000, 0)}, Locked: true,
		Deletes: guard.Approval{Keys: []string{guard.Key(guard.AWSRef(api.ResourcePodIdentity, "a-1"))}},
	}
	return f
}

func (f *fixture) run(method any, args ...any) error {
	_, err := f.env.ExecuteActivity(method, append([]any{f.call}, args...)...)
	return err
}

func TestPlanOnlyWorkerWritesNothingEvenInADryRun(t *testing.T) {
	f := newFixture(t, limits.Limits{PlanOnly: true})
	require.ErrorContains(t, f.run(f.act.FindCluster), "does only dry runs")
	f.call.DryRun = true
	require.ErrorContains(t, f.run(f.act.DeletePodIdentity, "a-1"),
		"--plan-only, and withheld a write (type: Refused, retryable: false)")
	check := api.HealthCheck{Name: "up", URL: os.Getenv("AWS_ENDPOINT_URL") + "/up"}
	require.ErrorContains(t, f.run(f.act.RunHealthCheck, check), "runs no health checks")
}

func TestNoWriteIsSentWithoutTheLock(t *testing.T) {
	f := newFixture(t, limits.Limits{})
	f.call.Locked = false
	require.ErrorContains(t, f.run(f.act.DeletePodIdentity, "a-1"),
		"does not hold the cluster's lock (type: Refused, retryable: false)")
}

func TestNoWriteReachesARecreatedCluster(t *testing.T) {
	f := newFixture(t, limits.Limits{})
	f.call.Identity.CreatedAt = time.Unix(1000, 0)
	// This activity never describes the cluster itself.
	group := api.NodeGroup{Name: "web", NodeConfig: api.NodeConfig{Labels: map[string]string{"a": "b"}}}
	require.ErrorContains(t, f.run(f.act.StartNodeGroupUpdate, group), "since this run began")
}

func TestDeleteOfAnotherResourceIsWithheld(t *testing.T) {
	f := newFixture(t, limits.Limits{})
	removal := plan.DeleteIntent{Resource: api.Resource{Kind: api.ResourceNodeGroup, Name: "web"}}
	require.ErrorContains(t, f.run(f.act.DeleteResource, removal, (*api.AwsAuthMapping)(nil)),
		"withheld the delete of node group web")
}

func TestFailedEvictionOffersToForceOrSkipTheGroup(t *testing.T) {
	f := newFixture(t, limits.Limits{})
	f.call.Resumable = true
	f.AWS.Respond("GET /clusters/shop/updates/u", `{"update":{"status":"Failed",`+
		`"errors":[{"errorCode":"PodEvictionFailure","errorMessage":"Reached max retries"}]}}`)
	err := f.run(f.act.AwaitUpdate, api.Operation{
		Resource: api.Resource{Kind: api.ResourceNodeGroup, Name: "web"}, UpdateID: "u",
	})
	for _, want := range []string{
		"PodEvictionFailure", "eksflow resume shop --force-node-group web",
		"eksflow resume shop --skip", "retryable: false",
	} {
		require.ErrorContains(t, err, want)
	}
}

func TestCreateAdoptsOnlyWhatEksflowCreated(t *testing.T) {
	const describe = "GET /clusters/shop/addons/coredns"
	f := newFixture(t, limits.Limits{})
	f.AWS.Respond(describe, `{"addon":{"status":"ACTIVE"}}`)
	require.ErrorContains(t, f.run(f.act.CreateAddon, api.Addon{Name: "coredns"}), "made by something else")
	f.AWS.Respond(describe, `{"addon":{"status":"ACTIVE","tags":{"`+spec.OwnedTag+`":"true"}}}`)
	require.NoError(t, f.run(f.act.CreateAddon, api.Addon{Name: "coredns"}))
}

func TestControlPlaneUpgradeIsSentOnlyFromThePlannedVersion(t *testing.T) {
	f := newFixture(t, limits.Limits{})
	f.call.Locked = false // So that reaching the write shows as an error.
	start := func(from, to string) error {
		return f.run(f.act.StartControlPlaneUpgrade, plan.VersionUpdate{
			Resource: api.Resource{Kind: api.ResourceControlPlane}, From: from, To: to,
		})
	}
	require.NoError(t, start("1.32", "1.33"), "it is already there")
	require.ErrorContains(t, start("1.31", "1.32"), "something else changed it")
	require.ErrorContains(t, start("1.33", "1.34"), "withheld a write")
}
