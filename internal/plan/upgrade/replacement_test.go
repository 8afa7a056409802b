package upgrade_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/workflows/api"
)

func replacingAL2() upgrade.Request {
	return upgrade.Request{Version: 33, UpgradeOptions: api.UpgradeOptions{ReplaceAL2: true}}
}

func TestRemoteAccessBlocksAnAL2ReplacementUntilWaived(t *testing.T) {
	state := plantest.State(32)
	request := replacingAL2()
	state.NodeGroups = []plan.Observed[api.NodeGroup]{plantest.NodeGroup("web", 32, "AL2_x86_64")}
	state.NodeGroups[0].Spec.RemoteAccess.Ec2SSHKey = "ops"
	require.Equal(t, []string{"blocker instance-metadata:node group web"},
		plantest.Checks(planUpgrade(t, request, state).Blockers()))

	request.Waive = []string{"instance-metadata:node group web"}
	p := planUpgrade(t, request, state)
	require.Empty(t, p.Blockers())
	successor := plantest.Intents(t, p, plan.ReplaceNodeGroup)[0].Replacement.New
	require.Zero(t, successor.HopLimit)
	require.Equal(t, "ops", successor.RemoteAccess.Ec2SSHKey)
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
		state := plantest.State(32)
		state.NodeGroups = []plan.Observed[api.NodeGroup]{plantest.NodeGroup("web", 32, "AL2_x86_64")}
		state.Nodes = []plan.Node{
			{Kind: plan.ManagedNode, Group: "web", Kubelet: 32, OSImage: "Amazon Linux 2"}, test.other,
		}
		require.Equal(t, test.excused, planUpgrade(t, replacingAL2(), state).HopScope.ReplacesAL2, name)
	}
}

func TestHybridNodesThatWouldFallTooFarBehindBlock(t *testing.T) {
	state := plantest.State(33)
	state.Nodes = []plan.Node{{Name: "mi-1", Kind: plan.HybridNode, Kubelet: 30}}
	blockers := planUpgrade(t, upgrade.Request{Version: 34}, state).Blockers()
	require.Equal(t, []string{"blocker kubelet-skew:hybrid nodes"}, plantest.Checks(blockers))
	require.Contains(t, blockers[0].Fix, "nodeadm upgrade 1.33")
}

func TestAL2ReplacementKeepsTheRecordOfTheFilesSize(t *testing.T) {
	state := plantest.State(32)
	state.NodeGroups = []plan.Observed[api.NodeGroup]{plantest.NodeGroup("web", 32, "AL2_x86_64")}
	state.NodeGroups[0].Tags = map[string]string{plan.DesiredSizeTag: "3"}
	replace := plantest.Intents(t, planUpgrade(t, replacingAL2(), state), plan.ReplaceNodeGroup)[0]
	require.Equal(t, "3", replace.Replacement.New.Tags[plan.DesiredSizeTag])
}
