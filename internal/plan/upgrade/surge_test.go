package upgrade_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/workflows/api"
)

// everyKindOfNode returns a cluster with the managed groups web and db, the self-managed group own, and Fargate.
func everyKindOfNode(version api.Version) plan.State {
	s := plantest.State(version)
	for _, name := range []string{"web", "db"} {
		s.NodeGroups = append(s.NodeGroups,
			plantest.WithSize(plantest.NodeGroup(name, version, types.AMITypesAl2023X8664Standard), 12))
	}
	own := plan.ScalingGroup{Name: "own", TemplateVersion: "1", Instances: []string{"i-1"}}
	own.Image.Parameter, own.Image.Version = "/eks/%s/amazon-linux-2023/image_id", version
	s.ScalingGroups = []plan.ScalingGroup{own}
	s.Nodes = []plan.Node{
		{Name: "own-1", Instance: "i-1", Kind: plan.SelfManagedNode, Kubelet: version},
		{Name: "fargate-1", Kind: plan.FargateNode, Kubelet: version},
	}
	return s
}

func surgeRequest(to api.Version, surge api.Surge, groups map[string]api.NodeGroupChoice) upgrade.Request {
	request := upgrade.Request{Version: to}
	request.MaxSurge, request.NodeGroups = surge, groups
	return request
}

func surgesOf(t *testing.T, p *plan.Plan) map[string]api.Surge {
	surges := map[string]api.Surge{}
	for _, kind := range []plan.KindOf[plan.VersionUpdate]{
		plan.RollNodeGroup, plan.RollScalingGroup, plan.RecreateFargatePods,
	} {
		for _, update := range plantest.Intents(t, p, kind) {
			surges[update.Name] = update.MaxSurge
		}
	}
	return surges
}

func TestSurgeReachesEveryRoll(t *testing.T) {
	request := surgeRequest(34, 4, map[string]api.NodeGroupChoice{"db": {MaxSurge: 1}})
	want := map[string]api.Surge{"web": 4, "db": 1, "own": 4, "": 4}

	p, err := upgrade.Plan(request, everyKindOfNode(33))
	require.NoError(t, err)
	require.Equal(t, want, surgesOf(t, p))
	require.Equal(t, map[string]api.Surge{"web": 4, "db": 1, "own": 4}, p.HopScope.Surges)
	require.Contains(t, plan.Lines(&p.Plan),
		"        ~ updateConfig, until the roll ends: maxUnavailable=1 -> maxUnavailable=4")

	now := time.Now()
	back, err := upgrade.PlanRollback(request, everyKindOfNode(34), upgrade.UpdateHistory{Now: now, UpgradedAt: now})
	require.NoError(t, err)
	require.Equal(t, want, surgesOf(t, back))
}

func TestSurgeIsInTheHashAndTheGroupsSizeIsNot(t *testing.T) {
	hash := func(surge api.Surge, size int32) string {
		s := everyKindOfNode(33)
		s.NodeGroups[0] = plantest.WithSize(s.NodeGroups[0], size)
		p, err := upgrade.Plan(surgeRequest(34, surge, nil), s)
		require.NoError(t, err)
		return p.Hash
	}
	require.NotEqual(t, hash(0, 12), hash(api.SurgePercent(33), 12))
	require.Equal(t, hash(api.SurgePercent(33), 12), hash(api.SurgePercent(33), 1))
}

func TestSurgeOfAnUnknownGroupIsRefused(t *testing.T) {
	request := surgeRequest(34, 0, map[string]api.NodeGroupChoice{"wbe": {MaxSurge: 3}})
	_, err := upgrade.Plan(request, everyKindOfNode(33))
	require.ErrorContains(t, err, "nodeGroups.wbe: the cluster has no such managed node group")
}

func TestReplacementKeepsItsGroupsSurge(t *testing.T) {
	request := surgeRequest(34, 0, map[string]api.NodeGroupChoice{"web": {MaxSurge: 3}})
	request.ReplaceAL2 = true
	s := plantest.State(31)
	s.NodeGroups = append(s.NodeGroups, plantest.WithSize(plantest.NodeGroup("web", 31, types.AMITypesAl2X8664), 9))
	p, err := upgrade.Plan(request, s)
	require.NoError(t, err)
	replacement := plantest.Intents(t, p, plan.ReplaceNodeGroup)[0].Replacement
	require.Equal(t, api.Surge(3), replacement.Old.MaxSurge)
	require.Equal(t, map[string]api.Surge{"web": 3, replacement.New.Name: 3}, surgesOf(t, p))

	// The same request, once the group has been replaced.
	s.Version, s.NodeGroups[0] = 33, plantest.NodeGroup("web", 33, types.AMITypesAl2023X8664Standard)
	s.NodeGroups[0].ID = replacement.New.Name
	p, err = upgrade.Plan(request, s)
	require.NoError(t, err)
	require.Equal(t, map[string]api.Surge{replacement.New.Name: 3}, surgesOf(t, p))
}

func TestLeftOverrideIsRestoredWithoutAHopOfItsOwn(t *testing.T) {
	s := everyKindOfNode(33)
	s.NodeGroups[0].Tags = map[string]string{plan.UpdateConfigTag: plan.Override{Own: 1, Temporary: 4}.TagValue()}
	p, err := upgrade.Plan(surgeRequest(34, 0, map[string]api.NodeGroupChoice{"web": {Skip: true}}), s)
	require.NoError(t, err)
	require.Equal(t, []string{"web"}, plantest.Intents(t, p, plan.RestoreUpdateConfig))
	require.Len(t, p.Hops, 1)
}
