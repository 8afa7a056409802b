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

func TestAddonVersionsAreChosenForEachHop(t *testing.T) {
	failed := plantest.Addon("coredns", "v1.12.1-eksbuild.10")
	failed.Status = "UPDATE_FAILED"
	for name, test := range map[string]struct {
		addon   plan.Observed[api.Addon]
		choice  api.AddonChoice
		route   []string
		blocker string
	}{
		"follows each default, with eksbuild.10 after eksbuild.9": {
			addon: plantest.Addon("coredns", "v1.11.4-eksbuild.9"),
			route: []string{"1.33 v1.11.4-eksbuild.10", "1.34 v1.12.1-eksbuild.9"},
		},
		"latest applies at the end": {
			addon:  plantest.Addon("coredns", "v1.11.4-eksbuild.10"),
			choice: api.AddonChoice{Version: "latest"},
			route:  []string{"1.34 v1.12.1-eksbuild.10"},
		},
		"newer than the default stays": {addon: plantest.Addon("coredns", "v1.12.1-eksbuild.10")},
		"a pin may lower it": {
			addon:  plantest.Addon("coredns", "v1.12.1-eksbuild.10"),
			choice: api.AddonChoice{Version: "v1.12.1-eksbuild.9"},
			route:  []string{"1.34 v1.12.1-eksbuild.9"},
		},
		"a delisted version is updated before the first hop": {
			addon:  plantest.Addon("coredns", "v1.9.0-eksbuild.1"),
			choice: api.AddonChoice{Version: "v1.11.4-eksbuild.10"},
			route:  []string{"1.32 v1.11.4-eksbuild.9", "1.33 v1.11.4-eksbuild.10"},
		},
		"a failed update is repeated": {
			addon: failed,
			route: []string{"1.34 v1.12.1-eksbuild.10"},
		},
		"vpc-cni passes through a minor before Kubernetes drops it": {
			addon: plantest.Addon("vpc-cni", "v1.18.0-eksbuild.1"),
			route: []string{"1.32 v1.19.0-eksbuild.1", "1.33 v1.20.0-eksbuild.1", "1.33 v1.21.0-eksbuild.1"},
		},
		"skipped": {
			addon: plantest.Addon("coredns", "v1.11.4-eksbuild.9"), choice: api.AddonChoice{Skip: true},
		},
		"pinned to what the target lacks": {
			addon:   plantest.Addon("coredns", "v1.11.4-eksbuild.9"),
			choice:  api.AddonChoice{Version: "v1.11.4-eksbuild.9"},
			blocker: "does not offer for 1.34",
		},
		"with no release for a hop": {addon: plantest.Addon("vendor", "v1.0.0"), blocker: "runs on 1.33"},
	} {
		t.Run(name, func(t *testing.T) {
			state := plantest.State(32)
			state.Addons = []plan.Observed[api.Addon]{test.addon}
			p, err := upgrade.Plan(upgrade.Request{
				Version: 34, UpgradeOptions: api.UpgradeOptions{
					Addons: map[string]api.AddonChoice{test.addon.ID: test.choice},
				},
			}, state)
			require.NoError(t, err)
			if test.blocker != "" {
				require.Len(t, p.Blockers(), 1)
				require.Contains(t, p.Blockers()[0].Message, test.blocker)
				return
			}
			var route []string
			for _, action := range p.Actions {
				if update, err := plan.UpdateAddon.IntentOf(action); err == nil {
					route = append(route, action.Hop.String()+" "+update.To)
				}
			}
			require.Empty(t, p.Blockers())
			require.Equal(t, test.route, route)
		})
	}
}

func TestKubeletsDecideAGroupsVersion(t *testing.T) {
	state := plantest.State(34)
	state.NodeGroups = []plan.Observed[api.NodeGroup]{plantest.NodeGroup("web", 34, "")}
	state.Nodes = []plan.Node{{Name: "a", Group: "web", Kubelet: 34}, {Name: "b", Group: "web", Kubelet: 33}}
	p, err := upgrade.Plan(upgrade.Request{Version: 34}, state)
	require.NoError(t, err)
	require.Equal(t, []string{"Roll node group web from 1.33 to 1.34"}, plantest.Titles(p))
	require.True(t, plantest.Intents(t, p, plan.RollNodeGroup)[0].Retry)
}

func TestNodesThatWouldBreakTheSkewBlock(t *testing.T) {
	state := plantest.State(33)
	state.Nodes = []plan.Node{{Name: "self-managed", Kind: plan.SelfManagedNode, Kubelet: 30}}
	p, err := upgrade.Plan(upgrade.Request{Version: 34}, state)
	require.NoError(t, err)
	require.Len(t, p.Blockers(), 1)
	require.Contains(t, p.Blockers()[0].Fix, "no further than 1.33")
}

func TestHashCoversIdentityAndChangesOnly(t *testing.T) {
	hash := func(change func(*plan.State)) string {
		state := plantest.State(33)
		state.NodeGroups = []plan.Observed[api.NodeGroup]{plantest.WithSize(plantest.NodeGroup("web", 33, ""), 1)}
		change(&state)
		p, err := upgrade.Plan(upgrade.Request{Version: 34}, state)
		require.NoError(t, err)
		return p.Hash
	}
	base := hash(func(*plan.State) {})
	require.Equal(t, base, hash(func(s *plan.State) {
		s.NodeGroups[0] = plantest.WithSize(s.NodeGroups[0], 9)
		s.Nodes = []plan.Node{{Name: "a", Group: "web", Kubelet: 33}}
	}))
	require.Equal(t, base, hash(func(s *plan.State) {
		s.NodeGroups[0].Spec.Version = 32
		s.Running = []api.Operation{
			{Resource: api.Resource{Kind: api.ResourceNodeGroup, Name: "web"}, UpdateID: "1", Version: "1.33"},
		}
	}), "a plan made during an update equals the one made after it")
	require.NotEqual(t, base, hash(func(s *plan.State) {
		s.Identity.CreatedAt = s.Identity.CreatedAt.Add(time.Second)
	}))
	require.NotEqual(t, base, hash(func(s *plan.State) { s.NodeGroups = nil }))
}

// hopUpdates decodes the updates of one hop, or of every hop if hop is zero.
func hopUpdates(t require.TestingT, p *plan.Plan, hop api.Version) (all []plan.VersionUpdate) {
	for _, action := range plan.HopActions(&p.Plan) {
		if hop == 0 || action.Hop == hop {
			update, err := plan.KindOf[plan.VersionUpdate](action.Kind).IntentOf(action)
			require.NoError(t, err)
			all = append(all, update)
		}
	}
	return all
}

// A hash that is committed beside a change must still approve it after eksflow is updated.
func TestHashOfAPlanIsPinned(t *testing.T) {
	p, err := upgrade.Plan(upgrade.Request{Version: 34}, func() plan.State {
		state := plantest.Live().State
		state.Version = 33
		state.NodeGroups = []plan.Observed[api.NodeGroup]{plantest.NodeGroup("web", 33, "")}
		return state
	}())
	require.NoError(t, err)
	var ids []string
	for _, action := range p.Actions {
		ids = append(ids, action.ID)
	}
	require.Equal(t,
		[]string{"control-plane.move/1.34", "addon.update/coredns/v1.12.1-eksbuild.9", "nodegroup.roll/web/1.34"}, ids)
	require.Equal(t, "36cef9c9be904c24", p.Hash)
}
