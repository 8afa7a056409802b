package workflows_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/workflows/api"
)

// contend upgrades shop from 00:30 to 04:30. It also starts a second upgrade, approves that at 02:00, and returns its
// result.
func contend(ctx workflow.Context, second api.UpgradeInput, delay time.Duration) (result api.Result, err error) {
	start := func(ctx workflow.Context, id string, in api.UpgradeInput) workflow.ChildWorkflowFuture {
		ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{WorkflowID: id})
		return workflow.ExecuteChildWorkflow(ctx, api.UpgradeClusterType, in)
	}
	workflow.Go(ctx, func(ctx workflow.Context) {
		if workflow.Sleep(ctx, 30*time.Minute) == nil {
			start(ctx, "first", upgradeOfShop())
		}
	})
	if err := workflow.Sleep(ctx, delay); err != nil {
		return result, err
	}
	child := start(ctx, "second", second)
	ended, err := workflow.AwaitWithTimeout(ctx, 2*time.Hour-delay, child.IsReady)
	if err != nil {
		return result, err
	}
	if !ended {
		child.SignalChildWorkflow(ctx, api.ApproveUpdate, nil)
	}
	err = child.Get(ctx, &result)
	return result, err
}

func runContended(t *testing.T, second api.UpgradeInput, delay time.Duration) (*clusters, api.Result) {
	c := newClusters()
	env := c.newEnv(t, monday)
	env.RegisterWorkflow(contend)
	env.ExecuteWorkflow(contend, second, delay)
	result, failed := api.ResultFromError(env.GetWorkflowError())
	if !failed {
		require.NoError(t, env.GetWorkflowResult(&result))
	}
	return c, result
}

func TestRunOnALockedClusterNamesTheHolderAndChangesNothing(t *testing.T) {
	for name, test := range map[string]struct {
		delay, lockTimeout time.Duration
		lastStep           string
	}{
		"it is locked at the start":      {delay: time.Hour, lastStep: "Find the cluster"},
		"it is locked during the review": {lastStep: "Lock the cluster"},
		"the queue times out":            {delay: time.Hour, lockTimeout: time.Hour, lastStep: "Lock the cluster"},
	} {
		t.Run(name, func(t *testing.T) {
			second := api.UpgradeInput{Cluster: shop, Version: 34}
			second.LockTimeout = api.Duration(test.lockTimeout)
			_, result := runContended(t, second, test.delay)
			require.Equal(t, api.OutcomeLocked, result.Outcome, result.Message)
			require.Equal(t, "first", result.Holder.WorkflowID)
			require.Contains(t, result.Message, "Nothing was changed")
			require.Equal(t, api.StepFailed, stepsNamed(result, test.lastStep)[0].State)
		})
	}
}

func TestQueuedRunPlansAgainAndRepeatsNothing(t *testing.T) {
	second := api.UpgradeInput{Cluster: shop, Version: 34}
	second.LockTimeout = api.Duration(24 * time.Hour)
	c, result := runContended(t, second, time.Hour)
	require.Equal(t, api.OutcomeUnchanged, result.Outcome, result.Message)
	require.Len(t, c.only("AwaitLockRelease"), 1)
	require.Equal(t, []string{"2027-01-04 00:30 shop control plane", "2027-01-04 02:30 shop nodes"}, c.log)
	require.Nil(t, result.Holder)
}

func TestDryRunIgnoresTheLock(t *testing.T) {
	second := upgradeOfShop()
	second.DryRun = true
	_, result := runContended(t, second, time.Hour)
	require.Equal(t, api.OutcomePlanned, result.Outcome, result.Message)
}

func TestWorkThatAResumeFindsIsLockedAndGated(t *testing.T) {
	c := newClusters()
	c.add("shop", 34, 34)
	c.failOnce("Verify", failure("a kubelet is behind"))
	env := c.newEnv(t, monday)
	env.RegisterDelayedCallback(func() { c.add("shop", 34, 33) }, time.Minute)
	signalAfter(env, time.Hour, api.ResumeUpdate, nil)

	runUpgrade(t, env, upgradeOfShop(), api.OutcomeDone)

	require.Equal(t, []string{
		"OpenBaseline", "PlanUpgrade", "Preflight", "StartNodeGroupRoll", "AwaitUpdate", "Verify", "AwaitHealth",
		"CloseBaseline",
	}, c.started(func(a startedActivity) bool {
		return a.Locked && a.name != "WatchHealth" && a.name != "BeginRefresh"
	}))
}
