package workflows_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/testsuite"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows"
	"github.com/eksflow/eksflow/workflows/api"
)

func upgradeShop(t *testing.T, env *testsuite.TestWorkflowEnvironment, soak time.Duration) api.Result {
	t.Helper()
	in := api.UpgradeInput{Cluster: shop, Version: 34, RunOptions: api.RunOptions{AutoApprove: true}}
	in.Soak = api.Duration(soak)
	env.ExecuteWorkflow(workflows.UpgradeCluster, in)
	return resultOf(t, env)
}

func stepsNamed(result api.Result, prefix string) (steps []*api.Step) {
	for _, step := range result.Steps {
		if strings.HasPrefix(step.Title, prefix) {
			steps = append(steps, step)
		}
	}
	return steps
}

func TestRegressionDuringAnEKSUpdateStopsTheNextAction(t *testing.T) {
	c := newClusters()
	c.regressions = []time.Duration{time.Hour}
	env := c.at(t, "2027-01-04 00:00")
	signalAfter(env, 10*time.Hour, api.ResumeName, nil)
	result := upgradeShop(t, env, 0)
	require.Equal(t, api.Done, result.Outcome, result.Message)
	require.Equal(t, []string{"2027-01-04 00:00 shop control plane", "2027-01-04 10:00 shop nodes"}, c.log)
}

func TestRegressionEndsTheLastHopsSoakWhichThenStartsAgain(t *testing.T) {
	c := newClusters()
	c.regressions = []time.Duration{7 * time.Hour}
	env := c.at(t, "2027-01-04 00:00")
	env.RegisterDelayedCallback(func() {
		answer, err := env.QueryWorkflow(api.StatusQuery)
		require.NoError(t, err)
		var status api.Status
		require.NoError(t, answer.Get(&status))
		require.Contains(t, status.Blocked.Cause, "a workload regressed")
		require.Contains(t, status.Blocked.Cause, "eksflow rollback shop")
		env.SignalWorkflow(api.ResumeName, nil)
	}, 8*time.Hour)
	result := upgradeShop(t, env, 24*time.Hour)
	require.Equal(t, api.Done, result.Outcome, result.Message)
	soaks := stepsNamed(result, "Soak on 1.34")
	require.Len(t, soaks, 2)
	require.Equal(t, 3*time.Hour, soaks[0].EndedAt.Sub(soaks[0].StartedAt))
	require.Equal(t, 24*time.Hour, soaks[1].EndedAt.Sub(soaks[1].StartedAt))
	require.Empty(t, c.open)
}

func TestRerunOwesTheSoakThatACancelCutShort(t *testing.T) {
	c := newClusters()
	env := c.at(t, "2027-01-04 00:00")
	env.RegisterDelayedCallback(env.CancelWorkflow, 6*time.Hour)
	env.ExecuteWorkflow(workflows.UpgradeCluster, api.UpgradeInput{
		Cluster: shop, Version: 34,
		UpgradeOptions: api.UpgradeOptions{UpgradeStrategy: api.UpgradeStrategy{Soak: api.Duration(24 * time.Hour)}},
		RunOptions:     api.RunOptions{AutoApprove: true},
	})
	require.True(t, c.open["shop"])

	require.Len(t, stepsNamed(upgradeShop(t, c.at(t, "2027-01-05 00:00"), 24*time.Hour), "Soak"), 1)
	require.Empty(t, stepsNamed(upgradeShop(t, c.at(t, "2027-01-07 00:00"), 24*time.Hour), "Soak"))
}

func TestApplyIsHeldToAnUnfinishedRunsBaseline(t *testing.T) {
	for name, actions := range map[string][]api.Action{
		"with nothing to do": nil, "with no work on nodes": {action(plan.TagResource, "tag")},
	} {
		t.Run(name, func(t *testing.T) {
			c := newClusters()
			c.plans, c.open["shop"] = [][]api.Action{actions, actions, nil}, true
			env := c.at(t, "2027-01-04 00:00")
			env.OnActivity("AwaitHealth", mock.Anything, mock.Anything, mock.Anything).
				Return(failure("a workload is down"))
			signalAfter(env, time.Hour, api.ResumeName, nil)
			signalAfter(env, 2*time.Hour, api.ResumeName, api.Resume{Skip: true})
			result := apply(t, env)
			require.Equal(t, api.NeedsAttention, result.Outcome, result.Message)
			require.Len(t, stepsNamed(result, "Wait for resume (blocked)"), 2)
			require.Empty(t, c.open)
		})
	}
}

func TestRegressionEndsAFleetsSoak(t *testing.T) {
	c, canary := newClusters(), stage("canary", "dev")
	canary.Soak = api.Duration(24 * time.Hour)
	c.regressions = []time.Duration{100 * time.Hour, time.Hour}
	env := c.at(t, "2027-01-04 00:00")
	began := env.Now()
	result := run(t, env, fleetOf(canary, stage("prod", "shop")), api.Failed)
	require.Equal(t, []string{"dev failed", "shop planned"}, states(result))
	require.Less(t, env.Now().Sub(began), 6*time.Hour)
}

func (*clusters) StartNodeGroupUpdate(context.Context, call) (*api.Operation, error) {
	return nil, nil
}
func (*clusters) AwaitNodes(context.Context, call) error { return nil }

func TestApplyShrinksNoSecondGroupAfterARegression(t *testing.T) {
	shrinks := []api.Action{action(plan.ConfigureNodeGroup, "a"), action(plan.ConfigureNodeGroup, "b")}
	shrinks[0].Disruptive, shrinks[1].Disruptive = true, true
	env := applying(t, shrinks)
	env.OnActivity("AwaitHealth", mock.Anything, mock.Anything, mock.Anything).Return(failure("a workload is down"))
	result := apply(t, env)
	require.Contains(t, result.Blocked.Cause, "a workload is down")
	require.Equal(t, api.StepDone, stepsNamed(result, "a")[0].State)
	require.Equal(t, api.StepPending, stepsNamed(result, "b")[0].State)
}

func TestApplyThatRemovesANodePoolEndsAtAGate(t *testing.T) {
	autoModeOff := action(plan.ConfigureCluster, "auto-mode")
	prune := action(plan.RemoveItem, "pool")
	autoModeOff.Disruptive = true
	prune.Deletes = plan.NewDeletes([]api.Deletion{
		{ResourceRef: api.ResourceRef{Group: "karpenter.sh", Kind: "NodePool", Name: "spot"}},
	})
	for _, removal := range []api.Action{autoModeOff, prune} {
		env := applying(t, []api.Action{removal})
		env.OnActivity("AwaitHealth", mock.Anything, mock.Anything, mock.Anything).Return(failure("a workload is down"))
		require.Contains(t, apply(t, env).Blocked.Cause, "a workload is down", removal.ID)
	}
}
