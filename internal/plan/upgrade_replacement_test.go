package plan_test

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

func managedGroup(name string, version spec.Version, amiType types.AMITypes) plan.NodeGroup {
	group := plan.NodeGroup{Name: name, Version: version, Status: "ACTIVE", AMIType: string(amiType)}
	group.Held = plan.Held[spec.NodeGroup]{ID: name, Status: "ACTIVE", Spec: spec.NodeGroup{Name: name, Version: version}}
	group.Held.Spec.AMIType = amiType
	return group
}

func replacingAL2() plan.UpgradeRequest {
	return plan.UpgradeRequest{Version: 33, UpgradeOptions: spec.UpgradeOptions{ReplaceAL2: true}}
}

func TestRemoteAccessBlocksAnAL2ReplacementUntilWaived(t *testing.T) {
	state := cluster(32)
	request := replacingAL2()
	state.NodeGroups = []plan.NodeGroup{managedGroup("web", 32, "AL2_x86_64")}
	state.NodeGroups[0].Held.Spec.RemoteAccess.Ec2SSHKey = "ops"
	require.Equal(t, []string{"blocker instance-metadata:node group web"}, checksOf(planned(t, request, state).Blockers()))

	request.Waive = []string{"instance-metadata:node group web"}
	p := planned(t, request, state)
	require.Empty(t, p.Blockers())
	successor := intents(t, p, plan.ReplaceNodeGroup)[0].Replacement.New
	require.Zero(t, successor.HopLimit)
	require.Equal(t, "ops", successor.RemoteAccess.Ec2SSHKey)
}

func TestLaterReplacementsKeepTheHopLimitAndTheDisk(t *testing.T) {
	group := managedGroup("web", 34, "AL2023_x86_64_STANDARD")
	group.Held.Spec.LaunchTemplate = spec.LaunchTemplate{ID: "lt-1", Version: "1"}
	group.Held.Spec.Tags = map[string]string{plan.DiskSizeTag: "50"}
	live := plan.Live{State: cluster(34), Exists: true, Groups: []plan.Held[spec.NodeGroup]{group.Held}}
	live.NodeGroups = []plan.NodeGroup{group}
	successor := func(fields string) plan.NewGroup {
		return intents(t, planOf(t, `{"nodeGroups":[{"name":"web",`+fields+`}]}`, live), plan.CreateNodeGroup)[0]
	}

	same := successor(`"diskSize":50,"instanceTypes":["m7i.large"]`)
	require.Equal(t, []any{"lt-1", (*int32)(nil), "50"}, []any{same.LaunchTemplate.ID, same.DiskSize, same.Tags[plan.DiskSizeTag]})
	larger := successor(`"diskSize":80`)
	require.Equal(t, []any{"", int32(2), "80"}, []any{larger.LaunchTemplate.ID, larger.HopLimit, larger.Tags[plan.DiskSizeTag]})
	other := successor(`"amiType":"BOTTLEROCKET_x86_64"`)
	require.Equal(t, []any{"", int32(0), int32(50)}, []any{other.LaunchTemplate.ID, other.HopLimit, *other.DiskSize})
}

func TestAL2InsightIsExcusedOnlyIfNoAL2NodeStays(t *testing.T) {
	for name, test := range map[string]struct {
		other   plan.Node
		excused bool
	}{
		"AL2023":       {plan.Node{Kind: plan.SelfManagedNode, OSImage: "Amazon Linux 2023.9.20251027"}, true},
		"Fargate":      {plan.Node{Kind: plan.FargateNode, OSImage: "Amazon Linux 2"}, true},
		"self-managed": {plan.Node{Kind: plan.SelfManagedNode, OSImage: "Amazon Linux 2"}, false},
		"Karpenter":    {plan.Node{Kind: plan.KarpenterNode, OSImage: "Amazon Linux 2"}, false},
	} {
		state := cluster(32)
		state.NodeGroups = []plan.NodeGroup{managedGroup("web", 32, "AL2_x86_64")}
		state.Nodes = []plan.Node{{Kind: plan.ManagedNode, Group: "web", Kubelet: 32, OSImage: "Amazon Linux 2"}, test.other}
		require.Equal(t, test.excused, planned(t, replacingAL2(), state).Upgrade.Reach.ReplacesAL2, name)
	}
}

func TestHybridNodesThatWouldFallTooFarBehindBlock(t *testing.T) {
	state := cluster(33)
	state.Nodes = []plan.Node{{Name: "mi-1", Kind: plan.HybridNode, Kubelet: 30}}
	blockers := planned(t, plan.UpgradeRequest{Version: 34}, state).Blockers()
	require.Equal(t, []string{"blocker kubelet-skew:hybrid nodes"}, checksOf(blockers))
	require.Contains(t, blockers[0].Fix, "nodeadm upgrade 1.33")
}
