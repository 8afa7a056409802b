package workflows_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestUpgradeTakesEachHopInOrderBehindGates(t *testing.T) {
	c := newClusters()
	state := c.add("shop", 32, 32)
	state.Addons = plantest.Live().Addons
	addScalingGroup(state)
	state.Nodes = append(state.Nodes,
		plan.Node{Name: "fargate-1", Kind: plan.FargateNode, Kubelet: 32},
		plan.Node{Name: "karpenter-1", Kind: plan.KarpenterNode, Kubelet: 32})
	in := upgradeOfShop()
	in.RollSelfManaged = true

	result := runUpgrade(t, c.newEnv(t, monday), in, api.OutcomeDone)

	const karpenter = "node replacements by Karpenter or Auto Mode"
	nodeSteps := func(from, to string) []string {
		return []string{
			"Roll node group web from " + from + " to " + to,
			"Check health after the update of node group web to " + to,
			"Roll Auto Scaling group own from " + from + " to " + to,
			"Check health after the update of Auto Scaling group own to " + to,
			"Recreate Fargate pods on " + to,
			"Wait for Karpenter and Auto Mode nodes on " + to,
			"Verify server, nodes and add-ons on " + to,
			"Check health after the update of the Fargate pods to " + to + ", " + karpenter,
		}
	}
	require.Equal(t, slices.Concat(
		[]string{
			"Find the cluster", "Log in to Kubernetes", "Plan", "Lock the cluster", lockedPlan,
			"Take the health baseline",
			"Upgrade the control plane from 1.32 to 1.33",
			"Check health after the control plane's update to 1.33, " + karpenter,
		},
		nodeSteps("1.32", "1.33"),
		[]string{
			"Check again, and plan what is left",
			"Upgrade the control plane from 1.33 to 1.34",
			"Check health after the control plane's update to 1.34, " + karpenter,
			"Update add-on coredns from " + oldCoreDNS + " to " + newCoreDNS,
			"Check health after the add-ons for 1.34, " + karpenter,
		},
		nodeSteps("1.33", "1.34"),
	), titlesAfter(result, ""))
	require.Empty(t, c.open)

	runUpgrade(t, c.newEnv(t, monday), in, api.OutcomeUnchanged)
	require.Empty(t, c.writes())
}

// selfManagedShop returns a cluster whose only old nodes are in an Auto Scaling group, and its upgrade.
func selfManagedShop() (*clusters, api.UpgradeInput) {
	c := newClusters()
	state := c.add("shop", 33, 34)
	addScalingGroup(state)
	state.Version = 34
	in := upgradeOfShop()
	in.RollSelfManaged = true
	return c, in
}

func TestSelfManagedNodeIsTerminatedOnlyAfterItsPodsAreHealthy(t *testing.T) {
	c, in := selfManagedShop()
	runUpgrade(t, c.newEnv(t, monday), in, api.OutcomeDone)
	require.Equal(t, []string{
		"SuspendScalingGroup", "UpdateScalingGroupTemplate",
		"SurgeNodes", "DrainNodes", "AwaitHealth", "TerminateNodes",
		"SurgeNodes", "DrainNodes", "AwaitHealth", "TerminateNodes",
		"SurgeNodes", "RestoreNodes", "RestoreScalingGroup",
	}, c.started(func(a startedActivity) bool { return a.Action != "" }))
}

func TestFewestRollsNodesOnceForTwoHops(t *testing.T) {
	c := newClusters()
	c.add("shop", 32, 32)
	in := upgradeOfShop()
	in.NodeRolls = api.RollFewest
	runUpgrade(t, c.newEnv(t, monday), in, api.OutcomeDone)
	require.Equal(t, []string{
		"2027-01-04 00:00 shop control plane", "2027-01-04 02:00 shop control plane", "2027-01-04 04:00 shop nodes",
	}, c.log)
}

func TestGroupThatMayNotSkipAMinorRollsThroughIt(t *testing.T) {
	c := newClusters()
	c.add("shop", 34, 32)
	c.failOnce("StartNodeGroupRoll", failureOf(problem.Rejected, "refused"))
	runUpgrade(t, c.newEnv(t, monday), upgradeOfShop(), api.OutcomeDone)
	require.Equal(t, []string{"2027-01-04 00:00 shop nodes", "2027-01-04 02:00 shop nodes"}, c.log)
}

func TestRollThatIsRefusedAtAnyVersionReportsTheFirstRefusal(t *testing.T) {
	c := newClusters()
	c.add("shop", 34, 32)
	refusals := 0
	c.hooks["StartNodeGroupRoll"] = func() error {
		refusals++
		return failureOf(problem.Rejected, fmt.Sprint("refusal ", refusals))
	}
	result := runUpgrade(t, c.newEnv(t, monday), upgradeOfShop(), api.OutcomeFailed)
	require.Contains(t, result.Message, "refusal 1")
	require.Equal(t, 2, refusals)
}

func TestFailedControlPlaneUpdateEndsTheRunBeforeTheNodes(t *testing.T) {
	c := newClusters()
	c.broken["shop"] = true
	result := runUpgrade(t, c.newEnv(t, monday), upgradeOfShop(), api.OutcomeFailed)
	require.Equal(t, []string{"2027-01-04 00:00 shop control plane"}, c.log)
	require.Contains(t, result.Message, "Nothing was undone")
}

func TestBlockerRefusesARunAndOnlyMarksADryRun(t *testing.T) {
	c := newClusters()
	c.findings = []api.Finding{pdbBlocker}
	in := upgradeOfShop()
	refused := runUpgrade(t, c.newEnv(t, monday), in, api.OutcomeRefused)
	require.Contains(t, refused.Message, "--waive "+pdbBlocker.Waiver)
	require.Empty(t, c.writes())

	in.DryRun = true
	runUpgrade(t, c.newEnv(t, monday), in, api.OutcomePlanBlocked)
	in.Waive = []string{pdbBlocker.Waiver}
	planned := runUpgrade(t, c.newEnv(t, monday), in, api.OutcomePlanned)
	require.Len(t, planned.Plan.Actions, 2)
	require.Empty(t, c.started(func(a startedActivity) bool { return a.Locked || !a.DryRun }))
}

func TestUpgradeStartsUpdatesOnlyInsideItsWindow(t *testing.T) {
	c := newClusters()
	in := upgradeOfShop()
	in.Windows = []api.Window{{Start: "22:00", End: "23:00", TimeZone: "UTC"}}
	env := c.newEnv(t, monday)
	waiting := statusAfter(t, env, time.Hour)

	runUpgrade(t, env, in, api.OutcomeDone)

	require.Equal(t, []string{"2027-01-04 22:00 shop control plane", "2027-01-05 22:00 shop nodes"}, c.log)
	wait := stepsNamed(waiting.Result, "Wait for the maintenance window")[0]
	require.Equal(t, "the window that opens at 2027-01-04T22:00:00Z", wait.WaitingFor)
	require.Empty(t, stepsNamed(waiting.Result, "Take the health baseline"), "it would be a day old")
	require.Equal(t, []string{"StartControlPlaneUpgrade", "AwaitUpdate", "StartNodeGroupRoll", "AwaitUpdate"},
		c.started(func(a startedActivity) bool { return a.WindowCloses.Hour() == 23 }))
}

func TestRollbackLowersNodesAndAddonsBeforeTheControlPlane(t *testing.T) {
	c := newClusters()
	c.add("shop", 33, 33).Addons = plantest.Live().Addons
	runUpgrade(t, c.newEnv(t, monday), upgradeOfShop(), api.OutcomeDone)

	in := api.RollbackInput{Cluster: shop, RunOptions: autoApprove}
	result := execute(t, c.newEnv(t, monday), api.RollbackClusterType, in, api.OutcomeDone)

	require.Equal(t, []string{
		"Take the health baseline",
		"Roll node group web from 1.34 to 1.33",
		"Update add-on coredns from " + newCoreDNS + " to " + oldCoreDNS,
		"Verify that nodes and add-ons are compatible with 1.33",
		"Check again, and plan what is left",
		"Roll the control plane back from 1.34 to 1.33",
		"Verify server, nodes and add-ons on 1.33",
		"Check health after the update of node group web to 1.33, the add-ons for 1.33, " +
			"the control plane's update to 1.33",
	}, titlesAfter(result, lockedPlan))
	require.Equal(t, "Cluster shop is back on 1.33.", result.Message)
	require.Empty(t, c.only("WatchHealth"))

	execute(t, c.newEnv(t, monday), api.RollbackClusterType, in, api.OutcomeUnchanged)
}
