package workflows_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

func soakingUpgrade() api.UpgradeInput {
	in := upgradeOfShop()
	in.Soak = api.Duration(24 * time.Hour)
	return in
}

func TestFailingUserCheckBlocksBeforeTheFirstChange(t *testing.T) {
	c := newClusters()
	c.failOnce("RunHealthCheck", failure("it answered 404"))
	in := upgradeOfShop()
	in.HealthChecks = []api.HealthCheck{{Name: "home", URL: "http://shop.invalid/"}}
	env := c.newEnv(t, monday)
	signalAfter(env, time.Hour, api.ResumeUpdate, nil)
	runUpgrade(t, env, in, api.OutcomeDone)
	require.Equal(t, "2027-01-04 01:00 shop control plane", c.log[0])
	require.Len(t, c.only("RunHealthCheck"), 4, "twice before the first change, and once at each gate")
}

func TestRollbackMeetsTheUsersChecksOnlyAtItsEnd(t *testing.T) {
	c := newClusters()
	c.add("shop", 34, 34)
	c.failOnce("RunHealthCheck", failure("it answered 503"))
	in := api.RollbackInput{Cluster: shop, RunOptions: autoApprove}
	in.HealthChecks = []api.HealthCheck{{Name: "home", URL: "http://shop.invalid/"}}
	env := c.newEnv(t, monday)
	status := statusAfter(t, env, 9*time.Hour)
	signalAfter(env, 10*time.Hour, api.ResumeUpdate, nil)
	execute(t, env, api.RollbackClusterType, in, api.OutcomeDone)
	require.Contains(t, status.Blocked.Cause, "it answered 503")
	require.Equal(t, "2027-01-04 02:00 shop control plane", c.log[len(c.log)-1], "before the resume")
}

func TestRegressionDuringAnEKSUpdateStopsTheNextAction(t *testing.T) {
	c := newClusters()
	c.regressions = []time.Duration{time.Hour}
	env := c.newEnv(t, monday)
	signalAfter(env, 10*time.Hour, api.ResumeUpdate, nil)
	runUpgrade(t, env, upgradeOfShop(), api.OutcomeDone)
	require.Equal(t, []string{"2027-01-04 00:00 shop control plane", "2027-01-04 10:00 shop nodes"}, c.log)
}

func TestRegressionEndsTheLastHopsSoakWhichThenStartsAgain(t *testing.T) {
	c := newClusters()
	c.regressions = []time.Duration{7 * time.Hour}
	env := c.newEnv(t, monday)
	status := statusAfter(t, env, 8*time.Hour)
	signalAfter(env, 9*time.Hour, api.ResumeUpdate, nil)
	result := runUpgrade(t, env, soakingUpgrade(), api.OutcomeDone)
	require.Contains(t, status.Blocked.Cause, "a workload regressed")
	require.Contains(t, status.Blocked.Cause, "eksflow rollback shop")
	soaks := stepsNamed(result, "Soak on 1.34")
	require.Len(t, soaks, 2)
	require.Equal(t, 3*time.Hour, soaks[0].EndedAt.Sub(soaks[0].StartedAt))
	require.Equal(t, 24*time.Hour, soaks[1].EndedAt.Sub(soaks[1].StartedAt))
	require.Empty(t, c.open)
}

func TestRerunRepeatsTheSoakThatACancelCutShort(t *testing.T) {
	c := newClusters()
	env := c.newEnv(t, monday)
	env.RegisterDelayedCallback(env.CancelWorkflow, 6*time.Hour)
	runUpgrade(t, env, soakingUpgrade(), api.OutcomeCancelled)
	require.True(t, c.open["shop"])

	rerun := runUpgrade(t, c.newEnv(t, "2027-01-05 00:00"), soakingUpgrade(), api.OutcomeUnchanged)
	require.Len(t, stepsNamed(rerun, "Soak"), 1)
	rerun = runUpgrade(t, c.newEnv(t, "2027-01-07 00:00"), soakingUpgrade(), api.OutcomeUnchanged)
	require.Empty(t, stepsNamed(rerun, "Soak"))
}

func TestApplyIsCheckedAgainstAnUnfinishedRunsBaseline(t *testing.T) {
	for name, actions := range map[string][]api.Action{
		"with nothing to do": nil, "with no work on nodes": {action(plan.TagResource, "tag")},
	} {
		t.Run(name, func(t *testing.T) {
			c := newClusters()
			c.plans = [][]api.Action{actions, actions, nil}
			c.open["shop"] = true
			env := c.newEnv(t, monday)
			c.failAlways("AwaitHealth", failure("a workload is down"))
			signalAfter(env, time.Hour, api.ResumeUpdate, nil)
			signalAfter(env, 2*time.Hour, api.ResumeUpdate, api.Resume{Skip: true})
			result := runApply(t, env, api.OutcomeNeedsAttention)
			require.Len(t, stepsNamed(result, "Wait for resume (blocked)"), 2)
			require.Empty(t, c.open)
		})
	}
}

func TestRegressionEndsAFleetsSoak(t *testing.T) {
	c := newClusters()
	canary := stage("canary", "dev")
	canary.Soak = api.Duration(24 * time.Hour)
	c.regressions = []time.Duration{100 * time.Hour, time.Hour}
	env := c.newEnv(t, monday)
	began := env.Now()
	result := runFleet(t, env, fleetOf(canary, stage("prod", "shop")), api.OutcomeFailed)
	require.Equal(t, []string{"dev failed", "shop planned"}, states(result))
	require.Less(t, env.Now().Sub(began), 6*time.Hour)
}

func TestApplyShrinksNoSecondGroupAfterARegression(t *testing.T) {
	shrinks := []api.Action{
		disruptive(action(plan.ConfigureNodeGroup, "a")), disruptive(action(plan.ConfigureNodeGroup, "b")),
	}
	c := withPlans(shrinks)
	c.failAlways("AwaitHealth", failure("a workload is down"))
	result := runApply(t, c.newEnv(t, monday), api.OutcomeFailed)
	require.Contains(t, result.Blocked.Cause, "a workload is down")
	require.Equal(t, api.StepDone, stepsNamed(result, "a")[0].State)
	require.Equal(t, api.StepPending, stepsNamed(result, "b")[0].State)
}

func TestApplyThatRemovesANodePoolEndsAtAGate(t *testing.T) {
	autoModeOff := disruptive(action(plan.ConfigureCluster, "auto-mode"))
	prune := action(plan.RemoveItem, "pool")
	prune.Deletes = plan.NewDeletes([]api.Deletion{
		{ResourceRef: api.ResourceRef{Group: "karpenter.sh", Kind: "NodePool", Name: "spot"}},
	})
	for _, removal := range []api.Action{autoModeOff, prune} {
		c := withPlans([]api.Action{removal})
		c.failAlways("AwaitHealth", failure("a workload is down"))
		require.Contains(t, runApply(t, c.newEnv(t, monday), api.OutcomeFailed).Blocked.Cause,
			"a workload is down", removal.ID)
	}
}
