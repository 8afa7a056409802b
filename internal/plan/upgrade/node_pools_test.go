package upgrade_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/ami"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/workflows/api"
)

// withPools returns a cluster in which each pool has one node on a version.
func withPools(server, nodes api.Version, pools ...plan.NodePool) plan.State {
	state := plantest.State(server)
	state.NodePools = pools
	for _, pool := range pools {
		node := plan.Node{Name: pool.Name, Kind: plan.KarpenterNode, Pool: pool.Name, Kubelet: nodes}
		if pool.AutoMode {
			node.Kind = plan.AutoModeNode
		}
		state.Nodes = append(state.Nodes, node)
	}
	return state
}

func poolWithImages(name, class, images string) plan.NodePool {
	return plan.NodePool{Name: name, Class: class, Images: plan.ClassImages{Terms: ami.ParseTerms(images)}}
}

func givingImages(to api.Version, pool string, images map[api.Version]string) upgrade.Request {
	request := upgrade.Request{Version: to}
	request.NodePools = map[string]api.NodePoolChoice{pool: {Images: images}}
	return request
}

func poolActionIDs(p *plan.Plan) (ids []string) {
	for _, action := range p.Actions {
		if plan.ChangesNodePools(action) {
			ids = append(ids, action.ID)
		}
	}
	return ids
}

func TestEachHopHoldsAndReleasesEveryPool(t *testing.T) {
	state := withPools(31, 31, plan.NodePool{Name: "b"}, plan.NodePool{Name: "a"})
	p := planUpgrade(t, upgrade.Request{Version: 33}, state)
	require.ElementsMatch(t, []string{
		"nodepools.hold/1.32", "nodepool.release/a/1.32", "nodepool.release/b/1.32",
		"nodepools.hold/1.33", "nodepool.release/a/1.33", "nodepool.release/b/1.33",
	}, poolActionIDs(p))

	state.Nodes = nil
	require.Equal(t, p.Hash, planUpgrade(t, upgrade.Request{Version: 33}, state).Hash, "nodes come and go")

	free := upgrade.Request{Version: 33}
	free.Karpenter = api.FreeDrift
	p = planUpgrade(t, free, state)
	require.Empty(t, poolActionIDs(p))
	require.NotNil(t, p.Hops[0].Await)
}

func TestFewestKeepsAPoolHeldOverHops(t *testing.T) {
	p := planUpgrade(t, fewestRolls(34), withPools(31, 31, plan.NodePool{Name: "a"}))
	require.Equal(t, []string{"nodepools.hold/1.32", "nodepool.release/a/1.34"}, poolActionIDs(p))
	require.Equal(t, api.NodeReplacements{EveryHop: 3, Fewest: 1}, p.Upgrade.Replacements)
	require.Nil(t, p.Hops[0].Await)

	p = planUpgrade(t, fewestRolls(34), withPools(32, 30, plan.NodePool{Name: "a", Hold: plan.Held}))
	require.Equal(t, []string{"nodepool.release/a/1.33", "nodepool.release/a/1.34", "nodepools.hold/1.34"},
		poolActionIDs(p), "1.30 may not meet 1.34")
}

func TestHoldsOfAnEarlierRunAreLifted(t *testing.T) {
	held := plan.NodePool{Name: "a", Hold: plan.Held}
	t.Run("not before the control plane, if the nodes are current", func(t *testing.T) {
		p := planUpgrade(t, upgrade.Request{Version: 34}, withPools(33, 33, held))
		require.Equal(t, []string{"nodepool.release/a/1.34"}, poolActionIDs(p))
	})
	t.Run("by a run with nothing else to do, which runs no node hooks", func(t *testing.T) {
		p := planUpgrade(t, upgrade.Request{Version: 33}, withPools(33, 33, held))
		require.Equal(t, []string{"Lift the hold on NodePool a"}, plantest.Titles(p))
		require.False(t, p.Actions[0].Disruptive)
		require.Nil(t, p.Hops[0].Await)
	})
	t.Run("with free drift", func(t *testing.T) {
		request := upgrade.Request{Version: 34}
		request.Karpenter = api.FreeDrift
		require.Equal(t, []string{"nodepool.release/a/1.33"},
			poolActionIDs(planUpgrade(t, request, withPools(33, 33, held))))
	})
	t.Run("beginning with the pool that a terminated run had released", func(t *testing.T) {
		state := withPools(34, 33, held, plan.NodePool{Name: "b", Hold: plan.Released})
		require.Equal(t, []string{"nodepool.release/b/1.34", "nodepool.release/a/1.34", "nodepools.hold/1.34"},
			poolActionIDs(planUpgrade(t, upgrade.Request{Version: 34}, state)))
	})
}

func TestPoolsThatWillNotDriftOrStayHeldAreFindings(t *testing.T) {
	state := withPools(33, 33, poolWithImages("pinned", "c", "ami-1"),
		plan.NodePool{Name: "frozen", DriftBlocked: true}, plan.NodePool{Name: "free"},
		plan.NodePool{Name: "full", Unholdable: "it has 50"}, plan.NodePool{Name: "lost", Hold: plan.Reverted},
		plan.NodePool{Name: "git", Reconciler: plan.Reconciler{Name: "Argo CD"}})
	p := planUpgrade(t, upgrade.Request{Version: 34}, state)
	require.ElementsMatch(t, []string{
		"warning karpenter-pinned-ami:NodePool pinned", "warning nodepool-budget:NodePool frozen",
		"blocker drift-hold:NodePool full", "warning drift-hold:NodePool git", "warning drift-hold-lost:NodePool lost",
	}, plantest.Checks(p.Findings))
	require.Equal(t, []string{"free", "git", "lost", "pinned"}, p.Hops[0].HeldPools)
	require.Equal(t, []string{"pinned", "frozen"}, p.HopScope.NonDriftingPools)
}

func TestPoolsThatShareAClassGetItsNextImage(t *testing.T) {
	a, b := poolWithImages("a", "c", "acme-node-1.32"), poolWithImages("b", "c", "acme-node-1.32")
	a.Images.Terms[0].Owner, b.Images.Terms[0].Owner = "1234", "1234"
	state := withPools(32, 32, a, b)
	state.Nodes[0].Architecture, state.Nodes[1].Architecture = "amd64", "arm64"
	request := givingImages(34, "b", map[api.Version]string{32: "ami-0", 33: "acme-node-1.33", 34: "ami-1,ami-2"})

	p := planUpgrade(t, request, state)

	require.Empty(t, p.Findings)
	require.Empty(t, p.HopScope.NonDriftingPools)
	require.Len(t, p.HopScope.Images, 2, "the current minor's image is not written")
	require.Equal(t, ami.Terms{{Name: "acme-node-1.33", Owner: "1234"}}, p.HopScope.Images[0].Terms)
	require.Equal(t, []string{"amd64", "arm64"}, p.HopScope.Images[0].Architectures)
	require.Contains(t, p.Versions, api.VersionPin{
		Resource: plan.PoolResource("a"), Attribute: "EC2NodeClass.spec.amiSelectorTerms",
		Before: "acme-node-1.32", After: "ami-1,ami-2",
	})

	request.Karpenter = api.FreeDrift
	state.NodePools[0].Images.Reconciler.Name = "Flux"
	p = planUpgrade(t, request, state)
	require.Len(t, poolActionIDs(p), 4)
	require.Equal(t, []string{"blocker karpenter-image-owner:EC2NodeClass c"}, plantest.Checks(p.Findings))
}

func TestMistakesInNodePoolsAreBadInput(t *testing.T) {
	state := withPools(32, 32, poolWithImages("a", "c", "ami-0"), poolWithImages("b", "c", "ami-0"),
		plan.NodePool{Name: "auto", AutoMode: true})
	one := map[api.Version]string{33: "ami-1"}
	differing := givingImages(33, "a", one)
	differing.NodePools["b"] = api.NodePoolChoice{Images: map[api.Version]string{33: "ami-2"}}
	for want, request := range map[string]upgrade.Request{
		"no such NodePool": givingImages(33, "aa", one), "no image for 1.34": givingImages(34, "a", one),
		"no EC2NodeClass": givingImages(33, "auto", one), "shares EC2NodeClass c": differing,
	} {
		_, err := upgrade.Plan(request, state)
		require.ErrorContains(t, err, want)
	}
	inFleet := givingImages(33, "elsewhere", one)
	inFleet.OptionalReleases = true
	require.Contains(t, planUpgrade(t, inFleet, state).Notes,
		"The cluster has no NodePool elsewhere, so its images are not used.")
}

func TestRollbackTakesEachPoolBackAtItsOwnPoint(t *testing.T) {
	pinned := poolWithImages("pinned", "c", "ami-34")
	pinned.Images.WrittenFor, pinned.Images.Previous = 34, ami.ParseTerms("ami-33")
	state := withPools(34, 34, pinned, plan.NodePool{Name: "auto", AutoMode: true, Hold: plan.Held},
		plan.NodePool{Name: "auto-free", AutoMode: true})
	old := withPools(34, 33, plan.NodePool{Name: "old", Hold: plan.Held},
		plan.NodePool{Name: "auto-old", AutoMode: true, Hold: plan.Held})
	state.NodePools, state.Nodes = slices.Concat(state.NodePools, old.NodePools), slices.Concat(state.Nodes, old.Nodes)
	planBack := func() *plan.Plan {
		now := time.Now()
		p, err := upgrade.PlanRollback(upgrade.Request{}, state, upgrade.UpdateHistory{Now: now, UpgradedAt: now})
		require.NoError(t, err)
		return p
	}

	p := planBack()

	require.Equal(t, []string{
		"nodepool.release/pinned/1.34", "nodepools.hold/1.34",
		"nodepool.lift/auto/1.33", "nodepool.release/auto-old/1.33", "nodepool.release/old/1.33",
	}, poolActionIDs(p))
	require.Equal(t, "ami-33", plantest.Intents(t, p, plan.ReleaseNodePool)[0].Images.String())
	require.Empty(t, p.Findings)
	require.Nil(t, p.Hops[0].Await, "Auto Mode's nodes cannot go back yet")
	require.ElementsMatch(t, []string{"old", "auto-old"}, p.HopScope.NonDriftingPools)

	state = withPools(34, 34, plan.NodePool{Name: "alias", Hold: plan.Reverted})
	p = planBack()
	require.Len(t, p.Hops, 1, "a hold that is always reverted must not be a hop of its own")
	require.Contains(t, plantest.Checks(p.Findings), "blocker kubelet-skew:Karpenter nodes")
}
