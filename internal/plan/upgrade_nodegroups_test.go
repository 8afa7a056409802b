package plan_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

func planned(t *testing.T, request plan.UpgradeRequest, state plan.State) *plan.Plan {
	t.Helper()
	p, err := plan.ForUpgrade(request, state)
	require.NoError(t, err)
	return p
}

func fewest(target spec.Version) plan.UpgradeRequest {
	request := plan.UpgradeRequest{Version: target}
	request.NodeRolls = spec.Fewest
	return request
}

func nodeMoves(p *plan.Plan) (titles []string) {
	for _, move := range p.HopActions() {
		if move.Disruptive {
			titles = append(titles, move.Title)
		}
	}
	return titles
}

func checksOf(findings []plan.Finding) (checks []string) {
	for _, f := range findings {
		checks = append(checks, string(f.Severity)+" "+f.Check+":"+f.Object)
	}
	return checks
}

func TestFewestRollsWhereSkewDemands(t *testing.T) {
	state := cluster(31)
	state.NodeGroups = []plan.NodeGroup{{Name: "web", Version: 31, DesiredSize: 5}, {Name: "old", Version: 29, DesiredSize: 1}}
	p := planned(t, fewest(34), state)
	require.Equal(t, []string{"Roll node group old from 1.29 to 1.32", "Roll node group web from 1.31 to 1.34", "Roll node group old from 1.32 to 1.34"}, nodeMoves(p))
	require.Equal(t, plan.Replacements{EveryHop: 19, Fewest: 7}, p.Upgrade.Replacements)
}

func TestApprovedAddonVersionsOutliveTheCatalogue(t *testing.T) {
	state := cluster(33)
	state.Addons = []plan.Addon{{Name: "coredns", Version: "v1.11.4-eksbuild.10"}}
	for _, choice := range []string{"default", "latest"} {
		request := plan.UpgradeRequest{Version: 34, UpgradeOptions: spec.UpgradeOptions{Addons: map[string]spec.AddonChoice{"coredns": {Version: choice}}}}
		approved := planned(t, request, state)
		later := cluster(33)
		later.Addons = state.Addons
		later.Builds["coredns"][3].DefaultFor = nil
		later.Builds["coredns"] = append(later.Builds["coredns"], plan.Build{Version: "v1.13.0-eksbuild.1", RunsOn: versions{34}, DefaultFor: versions{34}})
		require.NotEqual(t, approved.Hash, planned(t, request, later).Hash)
		request.Progress.Offers = approved.Upgrade.Offers
		require.Equal(t, approved.Hash, planned(t, request, later).Hash)
	}
}

func TestAL2ReplacementIsTakenUpWhereItStopped(t *testing.T) {
	state := cluster(31)
	old := plan.NodeGroup{Name: "gpu", Version: 31, AMIType: "AL2_x86_64_GPU"}
	old.Held.ID = "gpu"
	old.Held.Spec.Name = "gpu"
	old.Held.Spec.AMIType = "AL2_x86_64_GPU"
	state.NodeGroups = []plan.NodeGroup{old}
	request := plan.UpgradeRequest{Version: 34, UpgradeOptions: spec.UpgradeOptions{ReplaceAL2: true}}
	p := planned(t, request, state)
	successor := intents(t, p, plan.ReplaceNodeGroup)[0].Replacement.New
	require.EqualValues(t, "AL2023_x86_64_NVIDIA", successor.AMIType)
	rest := []string{"Replace node group gpu with " + successor.Name + ", on AL2023 and 1.33", "Roll node group " + successor.Name + " from 1.33 to 1.34"}
	require.Equal(t, append([]string{"Roll node group gpu from 1.31 to 1.32"}, rest...), nodeMoves(p))

	for _, status := range []string{"ACTIVE", "CREATE_FAILED"} {
		made := plan.NodeGroup{Name: successor.Name, Version: 33, Status: status}
		made.Held.Tags = successor.Tags
		old.Version = 32
		state.Version = 33
		state.NodeGroups = []plan.NodeGroup{old, made}
		p = planned(t, request, state)
		require.Empty(t, p.Findings)
		require.Equal(t, rest, nodeMoves(p))
		require.Equal(t, status != "ACTIVE", intents(t, p, plan.ReplaceNodeGroup)[0].Replacement.Discard)
	}
}

func TestPoolsThatWillNotDriftAreFindings(t *testing.T) {
	state := cluster(33)
	state.Pools = []plan.NodePool{{Name: "pinned", PinnedAMI: "ami-1"}, {Name: "frozen", Frozen: true}, {Name: "free"}}
	for _, pool := range state.Pools {
		state.Nodes = append(state.Nodes, plan.Node{Name: pool.Name, Kind: plan.KarpenterNode, Pool: pool.Name, Kubelet: 33})
		require.Equal(t, pool.Name == "free", plan.Drifts(state.Nodes[len(state.Nodes)-1], state.Pools))
	}
	p := planned(t, plan.UpgradeRequest{Version: 34}, state)
	require.Equal(t, []string{"warning karpenter-pinned-ami:NodePool pinned", "warning nodepool-budget:NodePool frozen"}, checksOf(p.Findings))
	require.NotNil(t, p.Upgrade.Hops[0].Await)
}

func TestWaiverCoversOneFinding(t *testing.T) {
	state := cluster(32)
	state.NodeGroups = []plan.NodeGroup{{Name: "a", Version: 32, AMIType: "AL2_x86_64"}, {Name: "ab", Version: 32, AMIType: "AL2_x86_64"}}
	request := plan.UpgradeRequest{Version: 33}
	request.Waive = []string{"node-group-ami:node group a", "webhook:node group ab"}
	require.Equal(t, []string{"blocker node-group-ami:node group ab"}, checksOf(planned(t, request, state).Blockers()))
}

func TestDegradedGroupBlocksOnlyWhereEKSWouldRefuseItsRoll(t *testing.T) {
	for issue, want := range map[string]string{
		"AsgInstanceLaunchFailures: no capacity":    "warning node-group-health:node group web",
		"Ec2LaunchTemplateNotFound: it was deleted": "blocker node-group-health:node group web",
	} {
		state := cluster(33)
		state.NodeGroups = []plan.NodeGroup{{Name: "web", Version: 33, Status: "DEGRADED", Held: plan.Held[spec.NodeGroup]{Issues: []string{issue}}}}
		p := planned(t, plan.UpgradeRequest{Version: 34}, state)
		require.Equal(t, []string{want}, checksOf(p.Findings))
		require.Equal(t, []string{"Roll node group web from 1.33 to 1.34"}, nodeMoves(p), "a waiver has the roll tried")
	}
}

func TestUpgradeIsForcedOnlyPastAWaivedInsight(t *testing.T) {
	for waiver, forced := range map[string]bool{"eks-insights:insight Deprecated APIs": true, "eks-insights:cluster": false, "webhook:insight x": false} {
		request := plan.UpgradeRequest{Version: 34, Progress: plan.Progress{Waived: []string{waiver}}}
		require.Equal(t, forced, intents(t, planned(t, request, cluster(33)), plan.MoveControlPlane)[0].Force, waiver)
	}
}
