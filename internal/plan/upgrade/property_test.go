package upgrade_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/Masterminds/semver/v3"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/internal/seeded"
	"github.com/eksflow/eksflow/workflows/api"
)

// TestMain halves the default number of checks, since each plans a whole upgrade many times. The flag
// still overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.checks", "250"); err != nil {
		panic(err)
	}
	m.Run()
}

func drawCluster(t *rapid.T) plan.State {
	state := plantest.State(api.Version(rapid.IntRange(31, 34).Draw(t, "version")))
	for i := range rapid.IntRange(0, 3).Draw(t, "groups") {
		version := state.Version - api.Version(rapid.IntRange(0, 3).Draw(t, "lag"))
		state.NodeGroups = append(state.NodeGroups, plantest.NodeGroup(fmt.Sprint("group", i), version, ""))
	}
	for _, name := range []string{"coredns", "vpc-cni"} {
		var builds []plan.AddonBuild
		for minor := range 6 {
			for _, n := range []int{9, 10} {
				build := plan.AddonBuild{Version: fmt.Sprintf("v1.%d.0-eksbuild.%d", 8+minor, n)}
				first := 28 + minor + rapid.IntRange(-2, 0).Draw(t, "first")
				for v := range rapid.IntRange(4, 7).Draw(t, "span") {
					build.RunsOn = append(build.RunsOn, api.Version(first+v))
				}
				builds = append(builds, build)
			}
		}
		builds = rapid.Permutation(builds).Draw(t, "order")
		for _, v := range state.Supported {
			if i := slices.IndexFunc(builds, func(b plan.AddonBuild) bool {
				return slices.Contains(b.RunsOn, v)
			}); i >= 0 {
				builds[i].DefaultFor = append(builds[i].DefaultFor, v)
			}
		}
		state.AddonBuilds[name] = builds
		installed := rapid.SampledFrom(builds).Draw(t, "installed")
		state.Addons = append(state.Addons, plantest.Addon(name, installed.Version))
	}
	return state
}

// applyUpdate simulates one update under EKS's strictest rules, with the given kubelet skew.
func applyUpdate(t *rapid.T, state *plan.State, update plan.VersionUpdate, skew api.Version) {
	switch update.Kind {
	case api.ResourceControlPlane:
		for _, group := range state.NodeGroups {
			require.LessOrEqual(t, state.Version+1-group.Spec.Version, skew)
		}
		state.Version++
		require.Equal(t, state.Version.String(), update.To)
	case api.ResourceNodeGroup:
		require.Equal(t, state.Version.String(), update.To)
		plan.FindObserved(state.NodeGroups, update.Name).Spec.Version = state.Version
	case api.ResourceAddon:
		addon := &plan.FindObserved(state.Addons, update.Name).Spec
		require.Equal(t, addon.Version, update.From)
		from := semver.MustParse(update.From)
		to := semver.MustParse(update.To)
		require.True(t, to.GreaterThan(from), "no implicit downgrade")
		if update.Name == "vpc-cni" {
			require.LessOrEqual(t, to.Minor()-from.Minor(), uint64(1))
		}
		require.True(t, slices.ContainsFunc(state.AddonBuilds[update.Name], func(b plan.AddonBuild) bool {
			return b.Version == update.To && slices.Contains(b.RunsOn, state.Version)
		}), "%s is offered for %s", update.To, state.Version)
		addon.Version = update.To
	default:
		t.Fatalf("the generated clusters have no %s", update.Kind)
	}
}

func TestEveryUpgradePlanIsLegalAndFinal(t *testing.T) {
	applied := 0
	seeded.Check(t, func(t *rapid.T) {
		state := drawCluster(t)
		target := api.Version(rapid.IntRange(int(state.Version), 34).Draw(t, "target"))
		p, err := upgrade.Plan(upgrade.Request{Version: target}, state)
		require.NoError(t, err)
		if len(p.Blockers()) > 0 {
			return
		}
		applied++
		require.Len(t, slices.Compact(slices.Sorted(slices.Values(plantest.Titles(p)))), len(p.Actions),
			"titles are unique")
		for _, hop := range p.Hops {
			for _, update := range hopUpdates(t, p, hop.Version) {
				applyUpdate(t, &state, update, 1)
			}
			require.Empty(t, hop.Expect.Check(state.Version, state).Unmet)
		}
		require.Equal(t, target, state.Version)
		again, err := upgrade.Plan(upgrade.Request{Version: target}, state)
		require.NoError(t, err)
		require.Empty(t, again.Actions)
	})
	require.Greater(t, applied, 100, "most drawn clusters can be upgraded")
}

func TestPlanningAgainAtAnyStepStaysWithinWhatWasApproved(t *testing.T) {
	finished := 0
	seeded.Check(t, func(t *rapid.T) {
		state := drawCluster(t)
		request := upgrade.Request{Version: api.Version(rapid.IntRange(int(state.Version), 34).Draw(t, "target"))}
		request.NodeRolls = rapid.SampledFrom(request.NodeRolls.Values()).Draw(t, "rolls")
		first, err := upgrade.Plan(request, state)
		require.NoError(t, err)
		if len(first.Blockers()) > 0 {
			return
		}
		request.Progress = upgrade.Progress{Began: state.Version, AddonVersions: first.Upgrade.AddonVersions}
		approved := hopUpdates(t, first, 0)
		for done := range approved {
			request.Progress.Unverified = rapid.Bool().Draw(t, "unverified")
			p, err := upgrade.Plan(request, state)
			require.NoError(t, err)
			require.Equal(t, plantest.Titles(first)[done:], plantest.Titles(p))
			for i, action := range p.Actions {
				require.Equal(t, first.Actions[done+i].ID, action.ID)
			}
			applyUpdate(t, &state, approved[done],
				map[api.NodeRolls]api.Version{api.RollEveryHop: 1, api.RollFewest: 3}[request.NodeRolls])
		}
		finished++
	})
	require.Greater(t, finished, 100)
}
