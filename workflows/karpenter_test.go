package workflows_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/workflows/api"
)

// shopWithPools returns a cluster on 1.33 whose only nodes are in the NodePools a and b. In its upgrade, the turn of a
// is from 02:00 to 04:00.
func shopWithPools() (*clusters, *plan.State) {
	c := newClusters()
	state := plantest.State(33)
	addPools(&state, "a", "b")
	c.states["shop"] = &state
	return c, &state
}

// events returns the log without its dates and cluster names, as "02:00 released a".
func (c *clusters) events() (events []string) {
	for _, line := range c.log {
		events = append(events, strings.Replace(line[len("2027-01-04 "):], "shop ", "", 1))
	}
	return events
}

func requireNoHolds(t *testing.T, state *plan.State, result api.Result) {
	t.Helper()
	require.Empty(t, result.HeldNodePools)
	for _, pool := range state.NodePools {
		require.Equal(t, plan.NotHeld, pool.Hold, pool.Name)
	}
}

func TestPoolsAreHeldFirstAndReleasedBehindGates(t *testing.T) {
	c, state := shopWithPools()
	result := runUpgrade(t, c.newEnv(t, monday), upgradeOfShop(), api.OutcomeDone)
	require.Equal(t, []string{
		"Take the health baseline",
		"Hold the drift of NodePools a, b",
		"Upgrade the control plane from 1.33 to 1.34",
		"Check health after the control plane's update to 1.34",
		"Let NodePool a bring its nodes to 1.34",
		"Check health after the release of NodePool a",
		"Let NodePool b bring its nodes to 1.34",
		"Wait for Karpenter and Auto Mode nodes on 1.34",
		"Verify server, nodes and add-ons on 1.34",
		"Check health after the release of NodePool b, node replacements by Karpenter or Auto Mode",
	}, titlesAfter(result, lockedPlan))
	requireNoHolds(t, state, result)
}

func TestInterruptedPoolIsHeldAgainAtOnce(t *testing.T) {
	start := []string{"00:00 held a", "00:00 held b", "00:00 control plane", "02:00 released a", "03:00 held a"}
	for name, test := range map[string]struct {
		prepare func(*clusters, *testEnv, *api.UpgradeInput)
		rest    []string
	}{
		"a pause": {func(_ *clusters, env *testEnv, _ *api.UpgradeInput) {
			signalAfter(env, 3*time.Hour, api.PauseUpdate, api.Pause{})
			signalAfter(env, 9*time.Hour, api.ResumeUpdate, api.Resume{})
		}, []string{"09:00 released a", "11:00 released b"}},
		"a regression": {func(c *clusters, env *testEnv, _ *api.UpgradeInput) {
			c.regressions = []time.Duration{3 * time.Hour}
			signalAfter(env, 9*time.Hour, api.ResumeUpdate, api.Resume{})
		}, []string{"09:00 released a", "11:00 released b"}},
		"the end of a window": {func(_ *clusters, _ *testEnv, in *api.UpgradeInput) {
			in.Windows = []api.Window{{Start: "00:00", End: "03:00", TimeZone: "UTC"}}
		}, []string{"00:00 released a", "02:00 released b", "03:00 held b", "00:00 released b"}},
	} {
		t.Run(name, func(t *testing.T) {
			c, state := shopWithPools()
			env, in := c.newEnv(t, monday), upgradeOfShop()
			test.prepare(c, env, &in)
			result := runUpgrade(t, env, in, api.OutcomeDone)
			require.Equal(t, append(start, test.rest...), c.events())
			requireNoHolds(t, state, result)
		})
	}
}

func TestCancelLeavesHoldsThatAnyLaterRunLifts(t *testing.T) {
	for name, later := range map[string]func(*testing.T, *testEnv) api.Result{
		"an upgrade with free drift": func(t *testing.T, env *testEnv) api.Result {
			in := upgradeOfShop()
			in.Karpenter = api.FreeDrift
			return runUpgrade(t, env, in, api.OutcomeDone)
		},
		"an apply with no version": func(t *testing.T, env *testEnv) api.Result {
			return runApply(t, env, api.OutcomeDone)
		},
		"a rollback": func(t *testing.T, env *testEnv) api.Result {
			in := api.RollbackInput{Cluster: shop, RunOptions: autoApprove}
			return execute(t, env, api.RollbackClusterType, in, api.OutcomeDone)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, state := shopWithPools()
			env := c.newEnv(t, monday)
			env.RegisterDelayedCallback(env.CancelWorkflow, 3*time.Hour)
			result := runUpgrade(t, env, upgradeOfShop(), api.OutcomeCancelled)
			require.Equal(t, []string{"a", "b"}, result.HeldNodePools)
			require.Contains(t, result.Message, "Drift is still held on 2 NodePools (a, b)")
			require.Contains(t, result.Attention[0], "The next upgrade, apply or rollback of shop lifts the hold")

			requireNoHolds(t, state, later(t, c.newEnv(t, monday)))
			for _, node := range state.Nodes {
				require.Equal(t, state.Version, node.Kubelet)
			}
		})
	}
}

func TestSkippedPoolKeepsItsNodesAndItsHold(t *testing.T) {
	c, state := shopWithPools()
	c.stalled = map[string]bool{"a": true}
	env := c.newEnv(t, monday)
	blocked := statusAfter(t, env, 5*time.Hour)
	signalAfter(env, 6*time.Hour, api.ResumeUpdate, api.Resume{Skip: true})

	result := runUpgrade(t, env, upgradeOfShop(), api.OutcomeNeedsAttention)

	require.Equal(t, []string{"a", "b"}, blocked.HeldNodePools)
	require.Equal(t, []string{"a"}, result.HeldNodePools)
	require.Equal(t, []api.Version{33, 34}, []api.Version{state.Nodes[0].Kubelet, state.Nodes[1].Kubelet})
}

func TestNewPoolIsHeldWithoutASecondApproval(t *testing.T) {
	c, state := shopWithPools()
	in := upgradeOfShop()
	in.AutoApprove = false
	env := c.newEnv(t, monday)
	signalAfter(env, time.Minute, api.ApproveUpdate, api.Approval{})
	c.once("HoldNodePools", func() error {
		c.once("HoldNodePools", func() error {
			addPools(state, "late")
			return nil
		})
		return nil
	})

	result := runUpgrade(t, env, in, api.OutcomeDone)

	require.Equal(t, []string{"00:01 held late", "00:01 control plane"}, c.events()[2:4])
	require.Contains(t, c.events(), "06:01 released late")
	requireNoHolds(t, state, result)
}

func TestRevertedHoldIsReportedAndNotFought(t *testing.T) {
	c, state := shopWithPools()
	c.once("StartControlPlaneUpgrade", func() error {
		state.NodePools[1].Hold = plan.Reverted
		return nil
	})
	env := c.newEnv(t, monday)
	during := statusAfter(t, env, 3*time.Hour)

	result := runUpgrade(t, env, upgradeOfShop(), api.OutcomeNeedsAttention)

	require.Equal(t, []string{"warning drift-hold-lost:NodePool b"}, plantest.Checks(during.Plan.Findings))
	require.Contains(t, stepsNamed(during.Result, "Keep NodePool b held")[0].LastError, "removed the hold")
	require.Empty(t, during.HeldNodePools)
	require.Len(t, result.Attention, 1)
	require.Contains(t, result.Attention[0], "NodePool b: something removed the hold")
	require.Equal(t, []string{"02:00 released a", "04:00 released b"}, c.events()[3:])
	requireNoHolds(t, state, result)
}

func TestFailedHoldBlocksBeforeTheControlPlane(t *testing.T) {
	c, _ := shopWithPools()
	c.failAlways("HoldNodePools", failure("a webhook denied it"))
	env := c.newEnv(t, monday)
	signalAfter(env, time.Hour, api.ResumeUpdate, api.Resume{Skip: true})
	result := runUpgrade(t, env, upgradeOfShop(), api.OutcomeNeedsAttention)
	require.Equal(t, []string{"01:00 control plane"}, c.events())
	require.Contains(t, result.Attention[0], "the hold on NodePools failed, and was skipped")
}

func TestFleetRowNamesThePoolsThatAStopLeftHeld(t *testing.T) {
	c, _ := shopWithPools()
	c.broken["dev"] = true
	c.add("dev", 33, 33)
	c.stalled = map[string]bool{"a": true}
	both := stage("all", "dev", "shop")
	both.MaxParallel = 2
	result := runFleet(t, c.newEnv(t, monday), fleetOf(both), api.OutcomeFailed)
	row := result.Stages[0].Clusters[1]
	require.True(t, row.Attention)
	require.Contains(t, row.Detail, "on NodePools: a, b.")
}
