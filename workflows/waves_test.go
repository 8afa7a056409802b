package workflows_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows/api"
)

// shopOfFive has five self-managed nodes to roll, two at a time.
func shopOfFive() (*clusters, api.UpgradeInput) {
	c, in := selfManagedShop()
	state := c.states["shop"]
	for i := 3; i <= 5; i++ {
		id := fmt.Sprint("own-", i)
		state.ScalingGroups[0].Instances = append(state.ScalingGroups[0].Instances, id)
		state.Nodes = append(state.Nodes, plan.Node{Name: id, Instance: id, Kind: plan.SelfManagedNode, Kubelet: 33})
	}
	in.MaxSurge = 2
	return c, in
}

// withAnyHistory runs a test with a short history, and with one so long that the waves go to child workflows.
func withAnyHistory(t *testing.T, test func(*testing.T, *clusters, *testEnv, api.UpgradeInput)) {
	for _, events := range []int{0, 10_000} {
		t.Run(fmt.Sprint(events, " events"), func(t *testing.T) {
			c, in := shopOfFive()
			env := c.newEnv(t, monday)
			env.SetCurrentHistoryLength(events)
			children := 0
			countChild := func(info *workflow.Info, _ workflow.Context, _ converter.EncodedValues) {
				if protocol.IsWavesType(info.WorkflowType.Name) {
					children++
				}
			}
			env.SetOnChildWorkflowStartedListener(countChild)
			test(t, c, env, in)
			require.Equal(t, events > 0, children > 0)
		})
	}
}

func terminations(at string, waves ...string) (log []string) {
	for _, wave := range waves {
		log = append(log, "2027-01-04 "+at+" shop terminated "+wave)
	}
	return log
}

func TestCanaryGoesAloneBeforeTheWaves(t *testing.T) {
	withAnyHistory(t, func(t *testing.T, c *clusters, env *testEnv, in api.UpgradeInput) {
		runUpgrade(t, env, in, api.OutcomeDone)
		require.Equal(t, terminations("00:00", "own-1", "own-2 own-3", "own-4 own-5"), c.log)
	})
}

func TestPauseBetweenWavesGivesTheNextWavesNodesBack(t *testing.T) {
	withAnyHistory(t, func(t *testing.T, c *clusters, env *testEnv, in api.UpgradeInput) {
		c.once("DrainNodes", func() error {
			env.SignalWorkflow(api.PauseUpdate, nil)
			return nil
		})
		signalAfter(env, 10*time.Hour, api.ResumeUpdate, nil)
		runUpgrade(t, env, in, api.OutcomeDone)
		require.Equal(t,
			append(terminations("00:00", "own-1"), terminations("10:00", "own-2", "own-3 own-4", "own-5")...), c.log)
		require.Equal(t, []string{"FindUnusedNodes", "RestoreScalingGroup", "RestoreScalingGroup"},
			c.only("FindUnusedNodes", "RestoreScalingGroup"))
	})
}

func TestPauseBetweenTheWavesOfAnApplyKeepsTheGroupAndUncordonsIt(t *testing.T) {
	withAnyHistory(t, func(t *testing.T, c *clusters, env *testEnv, _ api.UpgradeInput) {
		retire := []api.Action{action(plan.RetireNodeGroup, "web")}
		c.plans = [][]api.Action{retire, retire, nil}
		c.once("DrainNodes", func() error {
			env.SignalWorkflow(api.PauseUpdate, nil)
			return nil
		})
		status := statusAfter(t, env, time.Hour)
		var whilePaused []string
		calls := func() []string { return c.only("DrainNodes", "RestoreNodes", "DeleteResource") }
		env.RegisterDelayedCallback(func() { whilePaused = calls() }, time.Hour)
		signalAfter(env, 2*time.Hour, api.ResumeUpdate, nil)
		runApply(t, env, api.OutcomeDone)
		require.Equal(t, api.PhasePaused, status.Phase)
		require.Equal(t, []string{"DrainNodes", "RestoreNodes"}, whilePaused)
		require.Equal(t, []string{"DrainNodes", "RestoreNodes", "DrainNodes", "DeleteResource"}, calls())
	})
}

func TestPauseInTheDrainOfAFargateProfileKeepsTheProfile(t *testing.T) {
	c := newClusters()
	env := c.newEnv(t, monday)
	prune := []api.Action{action(plan.DeleteFargateProfile, "old")}
	c.plans = [][]api.Action{prune, prune, nil}
	c.once(endOf("EvictProfilePods"), func() error {
		env.SignalWorkflow(api.PauseUpdate, nil)
		return nil
	})
	calls := func() []string { return c.only("EvictProfilePods", "AwaitHealth", "DeleteResource") }
	var whilePaused []string
	env.RegisterDelayedCallback(func() { whilePaused = calls() }, time.Hour)
	signalAfter(env, 2*time.Hour, api.ResumeUpdate, nil)
	runApply(t, env, api.OutcomeDone)
	require.Equal(t, []string{"EvictProfilePods"}, whilePaused)
	require.Equal(t, []string{"EvictProfilePods", "AwaitHealth", "EvictProfilePods", "AwaitHealth", "DeleteResource"},
		calls()[:5])
}

func TestRegressionAfterADrainKeepsTheWavesNodes(t *testing.T) {
	withAnyHistory(t, func(t *testing.T, c *clusters, env *testEnv, in api.UpgradeInput) {
		c.once("DrainNodes", func() error {
			c.failOnce("AwaitHealth", failure("web is down"))
			return nil
		})
		status := statusAfter(t, env, time.Hour)
		signalAfter(env, 2*time.Hour, api.ResumeUpdate, nil)
		runUpgrade(t, env, in, api.OutcomeDone)
		require.Equal(t, "Check health after draining node own-1", status.Blocked.Step)
		require.Contains(t, status.Blocked.Cause, "web is down")
		require.Contains(t, status.Blocked.Cause, "eksflow rollback shop")
		require.Equal(t, terminations("02:00", "own-1", "own-2 own-3", "own-4 own-5"), c.log)
	})
}

func TestStalledWaveCanBeForced(t *testing.T) {
	withAnyHistory(t, func(t *testing.T, c *clusters, env *testEnv, in api.UpgradeInput) {
		c.failOnce("DrainNodes", failureOf(problem.TimedOut, "still waiting for pod web to be evicted"))
		status := statusAfter(t, env, time.Hour)
		signalAfter(env, 2*time.Hour, api.ResumeUpdate, nil)
		runUpgrade(t, env, in, api.OutcomeDone)
		require.Equal(t, []string{"own"}, status.Blocked.ForceNodeGroups)
	})
}

func TestCancelInAWaveUncordonsIt(t *testing.T) {
	withAnyHistory(t, func(t *testing.T, c *clusters, env *testEnv, in api.UpgradeInput) {
		c.cancelDuring("DrainNodes")
		runUpgrade(t, env, in, api.OutcomeCancelled)
		require.Empty(t, c.log)
		require.Empty(t, c.cordoned)
	})
}

func TestLastPodMovesOnlyAfterTheOthersAreHealthy(t *testing.T) {
	c, in := selfManagedShop()
	c.keepsPods = true
	runUpgrade(t, c.newEnv(t, monday), in, api.OutcomeDone)
	calls := c.only("DrainNodes", "AwaitHealth", "TerminateNodes")
	require.Equal(t, []string{"DrainNodes", "AwaitHealth", "DrainNodes", "AwaitHealth", "TerminateNodes"}, calls[:5])
}

func TestPartCannotBeStartedByItself(t *testing.T) {
	c := newClusters()
	env := c.newEnv(t, monday)
	env.ExecuteWorkflow("ReplaceWaves", struct {
		Locked bool `json:"locked"`
	}{true})
	require.ErrorContains(t, env.GetWorkflowError(), "start one of those")
	require.Empty(t, c.calls)
}
