package apply_test

import (
	"encoding/json"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/observe"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/apply"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/workflows/api"
)

func TestFileAndFlagGiveEachGroupItsSurge(t *testing.T) {
	group := func(name string) plan.Observed[api.NodeGroup] {
		g := plantest.NodeGroup(name, 33, types.AMITypesAl2023X8664Standard)
		g.Tags = plan.OwnedTags(name, nil)
		return g
	}
	request := apply.Request{Prune: true}
	request.MaxSurge = 2
	require.NoError(t, json.Unmarshal([]byte(`{"version":"1.34","nodeGroups":[{"name":"rolled","maxSurge":"50%"},
		{"name":"plain"},{"name":"replaced","maxSurge":5,"instanceTypes":["m7g.large"]}]}`), &request.Spec))
	p, err := apply.Plan(request, liveWith(33, group("rolled"), group("plain"), group("replaced"), group("pruned")))
	require.NoError(t, err)

	surges := map[string]api.Surge{}
	for _, roll := range plantest.Intents(t, p, plan.RollNodeGroup) {
		surges[roll.Name] = roll.MaxSurge
	}
	for _, old := range plantest.Intents(t, p, plan.RetireNodeGroup) {
		surges[old.Name] = old.MaxSurge
	}
	require.Equal(t,
		map[string]api.Surge{"rolled": api.SurgePercent(50), "plain": 2, "replaced": 5, "pruned": 2}, surges)
	require.Zero(t, plantest.Intents(t, p, plan.CreateNodeGroup)[0].MaxSurge)
}

func TestSurgeAloneIsNoChange(t *testing.T) {
	live := liveWith(34, plantest.NodeGroup("web", 34, types.AMITypesAl2023X8664Standard))
	live.NodeGroups[0].Spec.ScalingConfig = plan.ScalingWithDefaults(api.Scaling{})
	live.Cluster.Spec.ResourcesVpcConfig.SubnetIDs = []string{"a", "b"}
	require.Empty(t, planFile(t, `{"nodeGroups":[{"name":"web","maxSurge":3}]}`, live).Actions)
}

func TestOverrideIsNeitherDriftNorImportedNorInherited(t *testing.T) {
	live := liveWith(34, observe.NodeGroupOf(types.Nodegroup{
		NodegroupName: new("web"), Version: new("1.34"), Status: types.NodegroupStatusActive,
		UpdateConfig: &types.NodegroupUpdateConfig{MaxUnavailable: new(int32(4)), UpdateStrategy: "MINIMAL"},

		Tags: map[string]string{plan.UpdateConfigTag: "maxUnavailablePercentage=10 changed to maxUnavailable=4"},
	}))
	live.NodeGroups[0].Spec.ScalingConfig = plan.ScalingWithDefaults(api.Scaling{})
	live.Cluster.Spec.ResourcesVpcConfig.SubnetIDs = []string{"a", "b"}
	own := api.UpdateConfig{MaxUnavailablePercentage: new(int32(10)), UpdateStrategy: "MINIMAL"}
	const restore = "Restore the updateConfig of node group web to maxUnavailablePercentage=10, " +
		"after an earlier run's roll"

	for groups, want := range map[string][]string{
		`[]`: {restore},
		`[{"name":"web","updateConfig":{"maxUnavailablePercentage":10}}]`: {restore},
		`[{"name":"web","updateConfig":{"maxUnavailable":4}}]`:            {restore, "Configure node group web"},
	} {
		require.Equal(t, want, plantest.Titles(planFile(t, `{"nodeGroups":`+groups+`}`, live)), groups)
	}

	imported := apply.Import(api.ClusterRef{}, live).NodeGroups[0]
	require.Equal(t, own, imported.UpdateConfig)
	require.Empty(t, imported.Tags)

	replaced := planFile(t, `{"nodeGroups":[{"name":"web","instanceTypes":["m7g.large"]}]}`, live)
	successor := plantest.Intents(t, replaced, plan.CreateNodeGroup)[0]
	require.Equal(t, own, successor.UpdateConfig)
	require.NotContains(t, successor.Tags, plan.UpdateConfigTag)
}
