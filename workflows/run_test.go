package workflows_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/testsuite"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/workflows"
	"github.com/eksflow/eksflow/workflows/api"
)

var shop = api.ClusterRef{Name: "shop", Region: "us-west-2"}

// watchActivities lists each activity that starts, marked if its run has no lock.
func watchActivities(t *testing.T, env *testsuite.TestWorkflowEnvironment) *[]string {
	var started []string
	env.SetOnActivityStartedListener(func(info *activity.Info, _ context.Context, args converter.EncodedValues) {
		var c call
		require.NoError(t, args.Get(&c))
		if name := info.ActivityType.Name; c.Locked {
			started = append(started, name)
		} else {
			started = append(started, name+" unlocked")
		}
	})
	return &started
}

func resultOf(t *testing.T, env *testsuite.TestWorkflowEnvironment) (result api.Result) {
	t.Helper()
	if err := env.GetWorkflowResult(&result); err != nil {
		var found bool
		result, found = api.ResultFromError(err)
		require.True(t, found, err)
	}
	return result
}

func TestWorkThatAResumeFindsIsLockedAndGated(t *testing.T) {
	c := newClusters()
	c.states["shop"] = &plan.State{
		Identity: api.ClusterIdentity{ARN: "shop"}, Version: 34,
		NodeGroups: []plan.NodeGroup{{Name: "web", Version: 34}},
	}
	env := c.at(t, "2027-01-04 09:00")
	env.OnActivity("Verify", mock.Anything, mock.Anything, mock.Anything).
		Return(nil, failure("a kubelet is behind")).Once()
	env.OnActivity("Verify", mock.Anything, mock.Anything, mock.Anything).Return(nil, nil)
	env.RegisterDelayedCallback(func() {
		c.states["shop"].NodeGroups[0].Version = 33
		env.SignalWorkflow(api.ResumeName, nil)
	}, time.Hour)
	started := watchActivities(t, env)
	env.ExecuteWorkflow(workflows.UpgradeCluster, api.UpgradeInput{
		Cluster: shop, Version: 34, RunOptions: api.RunOptions{AutoApprove: true},
	})

	require.Equal(t, api.Done, resultOf(t, env).Outcome)
	locked := slices.DeleteFunc(*started, func(name string) bool {
		return strings.HasSuffix(name, " unlocked") || name == "WatchHealth"
	})
	require.Equal(t, []string{
		"OpenBaseline", "PlanUpgrade", "Preflight", "StartNodeGroupRoll", "AwaitUpdate", "Verify", "AwaitHealth",
		"CloseBaseline",
	}, locked)
}

// applying runs an apply whose planner gives each plan in turn, and the last from then on.
func applying(t *testing.T, plans ...[]api.Action) *testsuite.TestWorkflowEnvironment {
	c := newClusters()
	c.plans = plans
	return c.at(t, "2027-01-04 09:00")
}

func (c *clusters) PlanApply(context.Context, call) (*plan.Plan, error) {
	p := &plan.Plan{Plan: api.Plan{Hash: "0123456789abcdef", Actions: c.plans[0]}}
	c.plans = c.plans[min(1, len(c.plans)-1):]
	return p, nil
}

func (*clusters) StartClusterUpdate(context.Context, call) (*api.Operation, error) {
	return &api.Operation{Resource: api.Resource{Kind: api.ResourceControlPlane}, UpdateID: "1"}, nil
}

func (*clusters) CreateNodeGroup(context.Context, call) error   { return nil }
func (*clusters) TagResource(context.Context, call) error       { return nil }
func (*clusters) PutAccessEntry(context.Context, call) error    { return nil }
func (*clusters) DeleteAccessEntry(context.Context, call) error { return nil }

func (*clusters) RemoveItem(context.Context, call) ([]string, error) { return nil, nil }

func apply(t *testing.T, env *testsuite.TestWorkflowEnvironment) api.Result {
	t.Helper()
	env.ExecuteWorkflow(workflows.ApplyCluster, api.ApplyInput{
		Spec: api.Cluster{Name: shop.Name, Region: shop.Region}, RunOptions: api.RunOptions{AutoApprove: true},
	})
	return resultOf(t, env)
}

func action[T any](kind plan.KindOf[T], name string) api.Action {
	var intent T
	return kind.New(api.Resource{Name: name}, intent, api.Change{Title: name})
}

func TestWorkflowOrdersThePlanAndItsSteps(t *testing.T) {
	planned := []api.Action{
		action(plan.RestrictEndpoint, "endpoint"), action(plan.DeleteAccessEntry, "revoke"),
		action(plan.TagResource, "tag"),
		action(plan.CreateNodeGroup, "group"), action(plan.PutAccessEntry, "grant"),
	}
	result := apply(t, applying(t, planned, planned, planned[:1]))
	require.Equal(t, api.Done, result.Outcome, result.Message)
	var listed, done []string
	for _, action := range result.Plan.Actions {
		listed = append(listed, action.ID)
	}
	for _, step := range result.Steps {
		if step.Action != "" && step.State == api.StepDone {
			done = append(done, step.Action)
		}
	}
	require.Equal(t, []string{
		"access-entry.put/grant", "nodegroup.create/group", "resource.tag/tag", "access-entry.delete/revoke",
		"cluster.restrict-endpoint/endpoint",
	}, listed)
	require.Equal(t, listed, done)
}

func TestActionThatNoStageTakesStopsTheRunBeforeAnyChange(t *testing.T) {
	result := apply(t, applying(t, []api.Action{
		action(plan.TagResource, "tag"), action(teardown.DeleteCluster, "shop"),
	}))
	require.Equal(t, api.Failed, result.Outcome)
	require.Contains(t, result.Message, "cluster.delete/shop")
	require.Contains(t, result.Message, "Nothing was changed")
}

func TestApplyMatchesItsFileOnlyIfAFreshPlanIsEmpty(t *testing.T) {
	tag := []api.Action{action(plan.TagResource, "Tag the cluster")}
	left := apply(t, applying(t, tag))
	require.Equal(t, api.NeedsAttention, left.Outcome)
	require.NotContains(t, left.Message, "matches its file")
	require.Equal(t, []string{"the cluster still differs from its file: Tag the cluster"}, left.Attention)

	lagging := apply(t, applying(t, tag, tag, tag, nil))
	require.Equal(t, "Cluster shop matches its file.", lagging.Message, "a read that lags is no difference")
}

func TestStepsSideBySideShareOneWaitForResume(t *testing.T) {
	env := applying(t, []api.Action{
		action(plan.ConfigureCluster, "logging"), action(plan.CreateNodeGroup, "a"), action(plan.CreateNodeGroup, "b"),
		action(plan.CreateNodeGroup, "c"),
	})
	began := env.Now()
	signalAfter(env, time.Hour, api.PauseName, nil)
	require.Contains(t, apply(t, env).Message, "nobody resumed the run within 168h")
	require.Less(t, env.Now().Sub(began), 180*time.Hour)
}
