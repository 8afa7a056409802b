package upgrade_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/ami"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/workflows/api"
)

func planUpgrade(t *testing.T, request upgrade.Request, state plan.State) *plan.Plan {
	t.Helper()
	p, err := upgrade.Plan(request, state)
	require.NoError(t, err)
	return p
}

func fewestRolls(target api.Version) upgrade.Request {
	request := upgrade.Request{Version: target}
	request.NodeRolls = api.RollFewest
	return request
}

func rollTitles(p *plan.Plan) (titles []string) {
	for _, update := range plan.HopActions(&p.Plan) {
		if update.Disruptive {
			titles = append(titles, update.Title)
		}
	}
	return titles
}

func TestFewestRollsWhereSkewDemands(t *testing.T) {
	state := plantest.State(31)
	state.NodeGroups = []plan.Observed[api.NodeGroup]{
		plantest.WithSize(plantest.NodeGroup("web", 31, ""), 5),
		plantest.WithSize(plantest.NodeGroup("old", 29, ""), 1),
	}
	p := planUpgrade(t, fewestRolls(34), state)
	require.Equal(t,
		[]string{
			"Roll node group old from 1.29 to 1.32", "Roll node group web from 1.31 to 1.34",
			"Roll node group old from 1.32 to 1.34",
		}, rollTitles(p))
	require.Equal(t, api.NodeReplacements{EveryHop: 19, Fewest: 7}, p.Upgrade.Replacements)
}

func TestApprovedAddonVersionsSurviveCatalogChanges(t *testing.T) {
	state := plantest.State(33)
	state.Addons = []plan.Observed[api.Addon]{plantest.Addon("coredns", "v1.11.4-eksbuild.10")}
	for _, choice := range []string{"default", "latest"} {
		request := upgrade.Request{
			Version:        34,
			UpgradeOptions: api.UpgradeOptions{Addons: map[string]api.AddonChoice{"coredns": {Version: choice}}},
		}
		approved := planUpgrade(t, request, state)
		later := plantest.State(33)
		later.Addons = state.Addons
		later.AddonBuilds["coredns"][3].DefaultFor = nil
		later.AddonBuilds["coredns"] = append(later.AddonBuilds["coredns"], plan.AddonBuild{
			Version: "v1.13.0-eksbuild.1", RunsOn: []api.Version{34}, DefaultFor: []api.Version{34},
		})
		require.NotEqual(t, approved.Hash, planUpgrade(t, request, later).Hash)
		request.Progress.AddonVersions = approved.Upgrade.AddonVersions
		require.Equal(t, approved.Hash, planUpgrade(t, request, later).Hash)
	}
}

func TestAL2ReplacementResumesWhereItStopped(t *testing.T) {
	state := plantest.State(31)
	old := plantest.NodeGroup("gpu", 31, "AL2_x86_64_GPU")
	state.NodeGroups = []plan.Observed[api.NodeGroup]{old}
	request := upgrade.Request{Version: 34, UpgradeOptions: api.UpgradeOptions{ReplaceAL2: true}}
	p := planUpgrade(t, request, state)
	successor := plantest.Intents(t, p, plan.ReplaceNodeGroup)[0].Replacement.New
	require.EqualValues(t, "AL2023_x86_64_NVIDIA", successor.AMIType)
	rest := []string{
		"Replace node group gpu with " + successor.Name + ", on AL2023 and 1.33",
		"Roll node group " + successor.Name + " from 1.33 to 1.34",
	}
	require.Equal(t, append([]string{"Roll node group gpu from 1.31 to 1.32"}, rest...), rollTitles(p))

	for _, status := range []string{"ACTIVE", "CREATE_FAILED"} {
		made := plantest.NodeGroup(successor.Name, 33, "")
		made.Status = status
		made.Tags = successor.Tags
		old.Spec.Version = 32
		state.Version = 33
		state.NodeGroups = []plan.Observed[api.NodeGroup]{old, made}
		p = planUpgrade(t, request, state)
		require.Empty(t, p.Findings)
		require.Equal(t, rest, rollTitles(p))
		require.Equal(t, status != "ACTIVE", plantest.Intents(t, p, plan.ReplaceNodeGroup)[0].Replacement.DeleteFailed)
	}
}

func TestWaiverCoversOneFinding(t *testing.T) {
	state := plantest.State(32)
	state.NodeGroups = []plan.Observed[api.NodeGroup]{
		plantest.NodeGroup("a", 32, "AL2_x86_64"), plantest.NodeGroup("ab", 32, "AL2_x86_64"),
	}
	request := upgrade.Request{Version: 33}
	request.Waive = []string{"node-group-ami:node group a", "webhook:node group ab"}
	require.Equal(t, []string{"blocker node-group-ami:node group ab"},
		plantest.Checks(planUpgrade(t, request, state).Blockers()))
}

func TestDegradedGroupBlocksOnlyWhereEKSWouldRefuseItsRoll(t *testing.T) {
	for issue, want := range map[string]string{
		"AsgInstanceLaunchFailures: no capacity":    "warning node-group-health:node group web",
		"Ec2LaunchTemplateNotFound: it was deleted": "blocker node-group-health:node group web",
	} {
		state := plantest.State(33)
		group := plantest.NodeGroup("web", 33, "")
		group.Status = "DEGRADED"
		group.Issues = []string{issue}
		state.NodeGroups = []plan.Observed[api.NodeGroup]{group}
		p := planUpgrade(t, upgrade.Request{Version: 34}, state)
		require.Equal(t, []string{want}, plantest.Checks(p.Findings))
		require.Equal(t, []string{"Roll node group web from 1.33 to 1.34"}, rollTitles(p),
			"a waiver has the roll tried")
	}
}

func TestUpgradeIsForcedOnlyPastAWaivedInsight(t *testing.T) {
	for waiver, forced := range map[string]bool{
		"eks-insights:insight Deprecated APIs": true, "eks-insights:cluster": false, "webhook:insight x": false,
	} {
		request := upgrade.Request{Version: 34, Progress: upgrade.Progress{Waived: []string{waiver}}}
		require.Equal(t, forced,
			plantest.Intents(t, planUpgrade(t, request, plantest.State(33)), plan.UpdateControlPlane)[0].Force, waiver)
	}
}

func TestRollThatKeepsTheVersionSaysWhatChanges(t *testing.T) {
	image := ami.Image{Parameter: "/eks/%s/amazon-linux-2023/image_id", Version: 33}
	state := plantest.State(33)
	state.NodeGroups = []plan.Observed[api.NodeGroup]{plantest.NodeGroup("web", 33, "")}
	state.NodeGroups[0].Spec.LaunchTemplate.Version = "1"
	state.ScalingGroups = []plan.ScalingGroup{
		{Name: "empty", TemplateVersion: "1", Image: image},
		{Name: "surged", TemplateVersion: "1", Image: image, Instances: []string{"i-1"}, RollInterrupted: true},
	}
	state.Nodes = []plan.Node{{Name: "a", Kind: plan.SelfManagedNode, Instance: "i-1", Kubelet: 33}}
	request := upgrade.Request{Version: 33}
	request.RollSelfManaged = true
	request.NodeGroups = map[string]api.NodeGroupChoice{
		"web": {LaunchTemplateVersion: "2"}, "empty": {LaunchTemplateVersion: "3"},
	}

	require.Equal(t, []string{
		"Roll node group web to launch template version 2, staying on 1.33",
		"Roll Auto Scaling group empty to launch template version 3, staying on 1.33",
		"Finish the interrupted roll of Auto Scaling group surged on 1.33",
	}, plantest.Titles(planUpgrade(t, request, state)))
}

func TestFargatePodsAreRecreatedInEachHopByEviction(t *testing.T) {
	state := plantest.State(32)
	state.Nodes = []plan.Node{
		{Name: "a", Kind: plan.FargateNode, Kubelet: 32}, {Name: "b", Kind: plan.FargateNode, Kubelet: 32},
	}
	state.UnevictablePods = []plan.UnevictablePod{{Node: "b", Pod: "shop/job"}}

	p := planUpgrade(t, upgrade.Request{Version: 34}, state)

	require.Equal(t, []string{"Recreate Fargate pods on 1.33", "Recreate Fargate pods on 1.34"}, rollTitles(p))
	require.Equal(t, api.Version(33), p.Actions[1].Hop)
	require.Equal(t, []api.DeleteRule{guard.Evictions}, p.Actions[1].Deletes.Rules)
	require.Equal(t, []plan.NodeKind{plan.FargateNode}, p.HopScope.NodeKinds)
	require.Equal(t, []string{"warning kubelet-skew:bare pods and Jobs on Fargate"}, plantest.Checks(p.Findings))
}
