package workflows_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/testsuite"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/workflows"
)

func upgradeShop(t *testing.T, env *testsuite.TestWorkflowEnvironment, soak time.Duration) workflows.Result {
	t.Helper()
	in := workflows.UpgradeInput{Cluster: shop, Version: 34, RunOptions: workflows.RunOptions{AutoApprove: true}}
	in.Soak = spec.Duration(soak)
	env.ExecuteWorkflow(workflows.UpgradeCluster, in)
	return resultOf(t, env)
}

func stepsNamed(result workflows.Result, prefix string) (steps []*workflows.Step) {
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
	signalAfter(env, 10*time.Hour, workflows.ResumeName, nil)
	result := upgradeShop(t, env, 0)
	require.Equal(t, workflows.Done, result.Outcome, result.Message)
	require.Equal(t, []string{"2027-01-04 00:00 shop control plane", "2027-01-04 10:00 shop nodes"}, c.log)
}

func TestRegressionEndsTheLastHopsSoakWhichThenStartsAgain(t *testing.T) {
	c := newClusters()
	c.regressions = []time.Duration{7 * time.Hour}
	env := c.at(t, "2027-01-04 00:00")
	env.RegisterDelayedCallback(func() {
		answer, err := env.QueryWorkflow(workflows.StatusQuery)
		require.NoError(t, err)
		var status workflows.Status
		require.NoError(t, answer.Get(&status))
		require.Contains(t, status.Blocked.Cause, "a workload regressed")
		require.Contains(t, status.Blocked.Cause, "eksflow rollback shop")
		env.SignalWorkflow(workflows.ResumeName, nil)
	}, 8*time.Hour)
	result := upgradeShop(t, env, 24*time.Hour)
	require.Equal(t, workflows.Done, result.Outcome, result.Message)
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
	env.ExecuteWorkflow(workflows.UpgradeCluster, workflows.UpgradeInput{
		Cluster: shop, Version: 34, UpgradeOptions: workflows.UpgradeOptions{Manner: workflows.Manner{Soak: spec.Duration(24 * time.Hour)}},
		RunOptions: workflows.RunOptions{AutoApprove: true},
	})
	require.True(t, c.open["shop"])

	require.Len(t, stepsNamed(upgradeShop(t, c.at(t, "2027-01-05 00:00"), 24*time.Hour), "Soak"), 1)
	require.Empty(t, stepsNamed(upgradeShop(t, c.at(t, "2027-01-07 00:00"), 24*time.Hour), "Soak"))
}

func TestApplyIsHeldToAnUnfinishedRunsBaseline(t *testing.T) {
	for name, actions := range map[string][]plan.Action{"with nothing to do": nil, "with no work on nodes": {action(plan.TagResource, "tag")}} {
		t.Run(name, func(t *testing.T) {
			c := newClusters()
			c.plans, c.open["shop"] = [][]plan.Action{actions, actions, nil}, true
			env := c.at(t, "2027-01-04 00:00")
			env.OnActivity("AwaitHealth", mock.Anything, mock.Anything, mock.Anything).Return(failure("a workload is down"))
			signalAfter(env, time.Hour, workflows.ResumeName, nil)
			signalAfter(env, 2*time.Hour, workflows.ResumeName, workflows.Resumption{Skip: true})
			result := apply(t, env)
			require.Equal(t, workflows.NeedsAttention, result.Outcome, result.Message)
			require.Len(t, stepsNamed(result, "Wait for resume (blocked)"), 2)
			require.Empty(t, c.open)
		})
	}
}

func TestRegressionEndsAFleetsSoak(t *testing.T) {
	c, canary := newClusters(), stage("canary", "dev")
	canary.Soak = spec.Duration(24 * time.Hour)
	c.regressions = []time.Duration{100 * time.Hour, time.Hour}
	env := c.at(t, "2027-01-04 00:00")
	began := env.Now()
	result := run(t, env, fleetOf(canary, stage("prod", "shop")), workflows.Failed)
	require.Equal(t, []string{"dev failed", "shop planned"}, states(result))
	require.Less(t, env.Now().Sub(began), 6*time.Hour)
}

func (*clusters) StartNodeGroupUpdate(context.Context, call) (*plan.Operation, error) {
	return nil, nil
}
func (*clusters) AwaitNodes(context.Context, call) error { return nil }

func TestApplyShrinksNoSecondGroupAfterARegression(t *testing.T) {
	shrinks := []plan.Action{action(plan.ConfigureNodeGroup, "a"), action(plan.ConfigureNodeGroup, "b")}
	shrinks[0].Disruptive, shrinks[1].Disruptive = true, true
	env := applying(t, shrinks)
	env.OnActivity("AwaitHealth", mock.Anything, mock.Anything, mock.Anything).Return(failure("a workload is down"))
	result := apply(t, env)
	require.Contains(t, result.Blocked.Cause, "a workload is down")
	require.Equal(t, workflows.StepDone, stepsNamed(result, "a")[0].State)
	require.Equal(t, workflows.StepPending, stepsNamed(result, "b")[0].State)
}

func TestApplyThatRemovesANodePoolEndsAtAGate(t *testing.T) {
	autoModeOff, prune := action(plan.ConfigureCluster, "auto-mode"), action(plan.RemoveItem, "pool")
	autoModeOff.Disruptive = true
	prune.Deletes = plan.NewDeletes([]guard.Deletion{{Ref: guard.Ref{Group: "karpenter.sh", Kind: "NodePool", Name: "spot"}}})
	for _, removal := range []plan.Action{autoModeOff, prune} {
		env := applying(t, []plan.Action{removal})
		env.OnActivity("AwaitHealth", mock.Anything, mock.Anything, mock.Anything).Return(failure("a workload is down"))
		require.Contains(t, apply(t, env).Blocked.Cause, "a workload is down", removal.ID)
	}
}
