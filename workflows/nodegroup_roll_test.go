package workflows_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/workflows/api"
)

func (c *clusters) RecordOverride(
	_ context.Context, call call, update plan.VersionUpdate,
) (recorded *plan.Override, err error) {
	c.with(call, "", func(s *plan.State) {
		group := plan.FindObserved(s.NodeGroups, update.Name)
		if override, needed := plan.OverrideFor(*group, update.MaxSurge); needed {
			recorded, group.Tags = &override, map[string]string{plan.UpdateConfigTag: override.TagValue()}
		}
	})
	return recorded, nil
}

func (c *clusters) RestoreUpdateConfig(_ context.Context, call call, request nodes.RestoreRequest) error {
	c.with(call, "", func(s *plan.State) { plan.FindObserved(s.NodeGroups, request.Group).Tags = nil })
	return nil
}

// surgingShop returns a cluster whose group of 12 nodes is one minor behind, and an upgrade of it at a third.
func surgingShop(server api.Version) (*clusters, api.UpgradeInput) {
	c := newClusters()
	s := c.add("shop", server, min(server, 33))
	s.NodeGroups[0] = plantest.WithSize(s.NodeGroups[0], 12)
	in := upgradeOfShop()
	in.MaxSurge = api.SurgePercent(33)
	return c, in
}

func (c *clusters) rollCalls() string {
	return strings.Join(c.only(strings.Fields(surgedRoll)...), " ")
}

func (c *clusters) isOverridden() bool { return len(c.states["shop"].NodeGroups[0].Tags) > 0 }

const surgedRoll = "RecordOverride StartNodeGroupUpdate StartNodeGroupRoll RestoreUpdateConfig"

func TestUpdateConfigIsOverriddenOnlyForASurgeThatDiffers(t *testing.T) {
	for surge, want := range map[api.Surge]string{
		0: "StartNodeGroupRoll", 1: "RecordOverride StartNodeGroupRoll", 4: surgedRoll,
	} {
		c, in := surgingShop(34)
		in.MaxSurge = surge
		runUpgrade(t, c.newEnv(t, monday), in, api.OutcomeDone)
		require.Equal(t, want, c.rollCalls())
		require.False(t, c.isOverridden())
	}
}

func TestUpdateConfigIsRestoredBeforeARunWaitsOrEnds(t *testing.T) {
	t.Run("a failed roll that is skipped", func(t *testing.T) {
		c, in := surgingShop(34)
		c.failOnce("StartNodeGroupRoll", failure("PodEvictionFailure"))
		env := c.newEnv(t, monday)
		env.RegisterDelayedCallback(func() {
			require.False(t, c.isOverridden())
			env.SignalWorkflow(api.ResumeUpdate, api.Resume{Skip: true})
		}, time.Hour)
		env.ExecuteWorkflow(api.UpgradeClusterType, in)
		require.NoError(t, env.GetWorkflowError())
		require.Equal(t, surgedRoll, c.rollCalls())
	})
	t.Run("a pause", func(t *testing.T) {
		c, in := surgingShop(34)
		env := c.newEnv(t, monday)
		signalAfter(env, time.Hour, api.PauseUpdate, api.Pause{})
		paused := statusAfter(t, env, 3*time.Hour)
		env.RegisterDelayedCallback(func() {
			require.False(t, c.isOverridden())
			env.SignalWorkflow(api.ResumeUpdate, api.Resume{})
		}, 4*time.Hour)
		runUpgrade(t, env, in, api.OutcomeDone)
		require.Equal(t, api.PhasePaused, paused.Phase)
		require.Zero(t, paused.ExpectedEnd)
	})
	for _, activity := range []string{"RecordOverride", "StartNodeGroupUpdate", "StartNodeGroupRoll"} {
		t.Run("a cancel during "+activity, func(t *testing.T) {
			c, in := surgingShop(34)
			c.cancelDuring(activity)
			runUpgrade(t, c.newEnv(t, monday), in, api.OutcomeCancelled)
			require.Contains(t, c.rollCalls(), "RestoreUpdateConfig")
		})
	}
}

func TestFailedRestoreIsReportedAndAnyLaterRunFinishesIt(t *testing.T) {
	for name, later := range map[string]func(*testing.T, *testEnv){
		"an upgrade": func(t *testing.T, env *testEnv) { runUpgrade(t, env, upgradeOfShop(), api.OutcomeDone) },
		"an apply":   func(t *testing.T, env *testEnv) { runApply(t, env, api.OutcomeDone) },
		"a rollback": func(t *testing.T, env *testEnv) {
			execute(t, env, api.RollbackClusterType, api.RollbackInput{Cluster: shop, RunOptions: autoApprove},
				api.OutcomeDone)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, in := surgingShop(34)
			c.failOnce("RestoreUpdateConfig", failure("it is DEGRADED"))
			result := runUpgrade(t, c.newEnv(t, monday), in, api.OutcomeNeedsAttention)
			require.Len(t, result.Attention, 1)
			require.Contains(t, result.Attention[0], "node group web is not restored: it is DEGRADED. The next")
			require.Contains(t, result.Attention[0], "set maxUnavailable=1")
			require.True(t, c.isOverridden())

			later(t, c.newEnv(t, monday))
			require.False(t, c.isOverridden())
		})
	}
}

func TestNextHopFinishesARestoreWithoutANewApproval(t *testing.T) {
	c, in := surgingShop(32)
	dryRun := in
	dryRun.RunOptions = api.RunOptions{DryRun: true}
	in.RunOptions = api.RunOptions{PlanHash: runUpgrade(t, c.newEnv(t, monday), dryRun, api.OutcomePlanned).PlanHash}
	c.failOnce("RestoreUpdateConfig", failure("throttled"))

	require.Empty(t, runUpgrade(t, c.newEnv(t, monday), in, api.OutcomeDone).Attention)
	require.Equal(t, surgedRoll+" RestoreUpdateConfig "+surgedRoll, c.rollCalls())
}

func TestStatusHasTheExpectedEndWhileARunWorks(t *testing.T) {
	c, in := surgingShop(33)
	env := c.newEnv(t, monday)
	began := env.Now()
	status := statusAfter(t, env, time.Minute)
	result := runUpgrade(t, env, in, api.OutcomeDone)
	require.WithinDuration(t, began.Add(time.Duration(result.Plan.Estimate.Total)), status.ExpectedEnd, 5*time.Second)
}

func TestFleetPlansEachClusterAtItsSurge(t *testing.T) {
	c := newClusters()
	for _, name := range []string{"quick", "careful"} {
		s := c.add(name, 34, 33)
		s.NodeGroups[0] = plantest.WithSize(s.NodeGroups[0], 12)
	}
	in := fleetOf(stage("prod", "quick", "careful"))
	in.RunOptions = api.RunOptions{DryRun: true}
	in.Fleet.Upgrade.MaxSurge = 6
	in.Fleet.Stages[0].Clusters[1].MaxSurge = 2

	result := runFleet(t, c.newEnv(t, monday), in, api.OutcomePlanned)
	quick, careful := result.Stages[0].Clusters[0].Estimate, result.Stages[0].Clusters[1].Estimate
	require.Equal(t, api.Duration(20*time.Minute), careful-quick, "four more batches")
	require.Equal(t, quick+careful, result.Plan.Estimate.Total)
}
