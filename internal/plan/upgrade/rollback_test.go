package upgrade_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/workflows/api"
)

func upgradedCluster() (plan.State, upgrade.UpdateHistory) {
	state := plantest.State(34)
	now := time.Unix(1_800_000_000, 0)
	state.NodeGroups = []plan.Observed[api.NodeGroup]{plantest.NodeGroup("web", 34, "")}
	state.Addons = []plan.Observed[api.Addon]{plantest.Addon("coredns", "v1.12.1-eksbuild.10")}
	return state, upgrade.UpdateHistory{
		Now: now, UpgradedAt: now.Add(-time.Hour), Addons: map[string]string{"coredns": ""},
	}
}

func TestRollbackPlansAddonsNodesAndControlPlane(t *testing.T) {
	const nodes, controlPlane = "Roll node group web from 1.34 to 1.33", "Roll the control plane back from 1.34 to 1.33"
	for name, test := range map[string]struct {
		change   func(*plan.State, *upgrade.UpdateHistory)
		titles   []string
		blockers []string
	}{
		"an add-on with no record goes to the default": {
			change: func(*plan.State, *upgrade.UpdateHistory) {},
			titles: []string{
				"Update add-on coredns from v1.12.1-eksbuild.10 to v1.11.4-eksbuild.10", nodes, controlPlane,
			},
		},
		"one that did not move stays": {
			change: func(_ *plan.State, past *upgrade.UpdateHistory) { past.Addons = nil },
			titles: []string{nodes, controlPlane},
		},
		"a version that 1.34 lacks follows the control plane": {
			change: func(_ *plan.State, past *upgrade.UpdateHistory) { past.Addons["coredns"] = "v1.11.4-eksbuild.9" },
			titles: []string{
				"Update add-on coredns from v1.12.1-eksbuild.10 to v1.11.4-eksbuild.10", nodes,
				controlPlane, "Update add-on coredns from v1.11.4-eksbuild.10 to v1.11.4-eksbuild.9",
			},
		},
		"there is no second step": {change: func(_ *plan.State, past *upgrade.UpdateHistory) {
			past.RolledBack, past.Addons = true, nil
		}},
		"after seven days": {
			change:   func(_ *plan.State, past *upgrade.UpdateHistory) { past.Now = past.Now.Add(7 * 24 * time.Hour) },
			blockers: []string{"blocker rollback-eligibility:last upgrade"},
		},
		"to extended support, under the standard policy": {
			change: func(state *plan.State, _ *upgrade.UpdateHistory) {
				state.StandardOnly = true
				state.Extended = []api.Version{33}
			},
			blockers: []string{"blocker rollback-eligibility:upgrade policy"},
		},
		"to a version that has ended": {
			change:   func(state *plan.State, _ *upgrade.UpdateHistory) { state.Supported = []api.Version{34} },
			blockers: []string{"blocker rollback-eligibility:version"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			state, past := upgradedCluster()
			test.change(&state, &past)
			p, err := upgrade.PlanRollback(upgrade.Request{}, state, past)
			require.NoError(t, err)
			require.Equal(t, test.titles, plantest.Titles(p))
			require.Equal(t, test.blockers, plantest.Checks(p.Blockers()))
		})
	}
}

func TestRollbackRestoresATemplateThatNoNodeCameFrom(t *testing.T) {
	state, past := upgradedCluster()
	state.ScalingGroups = []plan.ScalingGroup{{Name: "own", TemplateVersion: "8", Instances: []string{"i-1"}}}
	state.Nodes = []plan.Node{{Name: "a", Instance: "i-1", Kind: plan.SelfManagedNode, Kubelet: 33, Ready: true}}
	var request upgrade.Request
	request.RollSelfManaged = true
	request.NodeGroups = map[string]api.NodeGroupChoice{"own": {LaunchTemplateVersion: "7"}}

	p, err := upgrade.PlanRollback(request, state, past)

	require.NoError(t, err)
	require.Equal(t, "7", plantest.Intents(t, p, plan.RollScalingGroup)[0].TemplateVersion)
	require.False(t, p.HopScope.Drains(state.Nodes[0]))
}
