package upgrade_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/plantest"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/workflows/api"
)

// movingRelease returns release ops/NAME, with chart versions from 1.33 on.
func movingRelease(name string, when api.Point, versions ...string) api.Release {
	release := api.Release{
		Item: api.Item{Name: name}, Namespace: "ops", Chart: name, When: when, Versions: map[api.Version]string{},
	}
	for i, version := range versions {
		release.Versions[api.Version(33+i)] = version
	}
	return release
}

func withInstalled(state plan.State, version string, names ...string) plan.State {
	state.Hop.Installed = map[string]plan.InstalledRelease{}
	for _, name := range names {
		state.Hop.Installed["ops/"+name] = plan.InstalledRelease{Chart: name, Version: version, Revision: 1}
	}
	return state
}

// tried returns moves as a dry run with no findings gives them.
func tried(moves []plan.ReleaseMove) (all []plan.TriedMove) {
	for _, move := range moves {
		all = append(all, plan.TriedMove{
			ReleaseMove: move, Chart: strings.TrimPrefix(move.Release, "ops/"), Version: move.To,
		})
	}
	return all
}

func describeMoves(moves []plan.ReleaseMove) (lines []string) {
	for _, m := range moves {
		lines = append(lines, fmt.Sprint(m.Hop, " ", m.When, " ", m.Release, " ", m.From, ">", m.To))
	}
	return lines
}

func releasesTo34(releases ...api.Release) upgrade.Request {
	return upgrade.Request{Version: 34, UpgradeOptions: api.UpgradeOptions{Releases: releases}}
}

func TestReleasesMoveInOrderOfHopPointAndDependency(t *testing.T) {
	controller := movingRelease("controller", "", "2.0.0", "3.0.0")
	controller.DependsOn = []string{"crds"}
	request := releasesTo34(movingRelease("scaler", api.AfterControlPlane, "1.0.0", "1.1.0"), controller,
		movingRelease("crds", "", "2.0.0", "2.0.0"))
	require.Equal(t, []string{
		"1.33 beforeControlPlane ops/crds 1.0.0>2.0.0",
		"1.33 beforeControlPlane ops/controller 1.0.0>2.0.0",
		"1.34 beforeControlPlane ops/controller 2.0.0>3.0.0",
		"1.34 afterControlPlane ops/scaler 1.0.0>1.1.0",
	}, describeMoves(upgrade.ReleaseMoves(request,
		withInstalled(plantest.State(32), "1.0.0", "scaler", "controller", "crds"))))
}

func TestWhichMovesAReleaseNeeds(t *testing.T) {
	for name, test := range map[string]struct {
		cluster   api.Version
		installed plan.InstalledRelease
		want      []string
	}{
		"a newer one is never lowered": {cluster: 32, installed: plan.InstalledRelease{Version: "3.10.0"}},
		"a leading v is no change":     {cluster: 32, installed: plan.InstalledRelease{Version: "v3.2.0"}},
		"one that was left behind catches up first": {
			cluster: 33, installed: plan.InstalledRelease{Version: "1.0.0"},
			want: []string{"1.33 afterNodes ops/a 1.0.0>2.0.0", "1.34 afterNodes ops/a 2.0.0>3.2.0"},
		},
		"a failed revision is repaired": {
			cluster: 34, installed: plan.InstalledRelease{Version: "3.2.0", Unfinished: true},
			want: []string{"1.34 afterNodes ops/a 3.2.0>3.2.0"},
		},
	} {
		state := plantest.State(test.cluster)
		state.Hop.Installed = map[string]plan.InstalledRelease{"ops/a": test.installed}
		moves := upgrade.ReleaseMoves(releasesTo34(movingRelease("a", api.AfterNodes, "2.0.0", "3.2.0")), state)
		require.Equal(t, test.want, describeMoves(moves), name)
	}
}

func TestMissingVersionOrReleaseIsBadInput(t *testing.T) {
	request := releasesTo34(movingRelease("a", "", "2.0.0", "3.0.0"))
	_, err := upgrade.Plan(request, withInstalled(plantest.State(31), "1.0.0", "a"))
	require.ErrorContains(t, err, "has no chart version for 1.32")
	_, err = upgrade.Plan(request, plantest.State(32))
	require.ErrorContains(t, err, "Helm has no release ops/a")

	request.OptionalReleases = true
	p, err := upgrade.Plan(request, plantest.State(32))
	require.NoError(t, err)
	require.Equal(t, []string{"warning release:release ops/a"}, plantest.Checks(p.Findings))
}

func TestMoveThatCannotWorkIsBlocked(t *testing.T) {
	for want, change := range map[string]func(*upgrade.Request, *plan.State){
		"Flux owns it": func(_ *upgrade.Request, s *plan.State) {
			s.Hop.Installed["ops/a"] = plan.InstalledRelease{Chart: "a", Version: "1.0.0", GitOpsOwner: "Flux"}
		},
		"would be given the chart b": func(_ *upgrade.Request, s *plan.State) { s.Hop.Moves[0].Chart = "b" },
		"has the version 0.0.0":      func(_ *upgrade.Request, s *plan.State) { s.Hop.Moves[0].Version = "0.0.0" },
		"it is on 1.0.0 again": func(r *upgrade.Request, _ *plan.State) {
			r.Progress.DoneActions = []string{"release.move/ops/a/1.33"}
		},
		"with chart 2.0.0, no such kind": func(_ *upgrade.Request, s *plan.State) {
			for i := range s.Hop.Moves {
				s.Hop.Moves[i].ConditionalBlockers = []api.Finding{{
					Check: "unknown-kind", Object: fmt.Sprint(i), Severity: api.SeverityBlocker,
					Message: "no such kind",
				}}
			}
		},
	} {
		request := releasesTo34(movingRelease("a", "", "2.0.0", "3.0.0"))
		state := withInstalled(plantest.State(32), "1.0.0", "a")
		state.Hop.Moves = tried(upgrade.ReleaseMoves(request, state))
		change(&request, &state)
		p, err := upgrade.Plan(request, state)
		require.NoError(t, err)
		require.Len(t, p.Blockers(), 1, want)
		require.Contains(t, p.Blockers()[0].Message, want)
	}
}

func TestEachMoveNamesItsOwnDeletions(t *testing.T) {
	ref := func(name string) api.ResourceRef {
		return api.ResourceRef{Kind: "ConfigMap", Namespace: "ops", Name: name}
	}
	data := api.Deletion{ResourceRef: ref("data"), Data: "it holds data"}
	request := releasesTo34(movingRelease("a", "", "2.0.0", "3.0.0"))
	state := withInstalled(plantest.State(32), "1.0.0", "a")
	moves := tried(upgrade.ReleaseMoves(request, state))
	moves[0].Deletes = []api.Deletion{{ResourceRef: ref("old")}}
	moves[0].Removable = []api.ResourceRef{ref("interim"), ref("data"), ref("staying")}
	moves[1].Deletes = []api.Deletion{{ResourceRef: ref("old")}, data}
	moves[1].Objects = []api.ResourceRef{ref("staying")}
	state.Hop.Moves = moves

	p, err := upgrade.Plan(request, state)
	require.NoError(t, err)
	deletes := map[string][]api.Deletion{}
	for _, action := range p.Actions {
		deletes[action.ID] = action.Deletes.Objects
	}
	require.Equal(t, moves[0].Deletes, deletes["release.move/ops/a/1.33"])
	require.Equal(t, []api.Deletion{data, {ResourceRef: ref("interim")}}, deletes["release.move/ops/a/1.34"])
	require.Equal(t, []string{"blocker data-loss:ConfigMap ops/data"}, plantest.Checks(p.Findings))
	require.Contains(t, fmt.Sprint(p.Versions), `release ops/a: helm_release.version = "3.0.0" (was 1.0.0)`)
}

func TestRepublishedChartNeedsANewApproval(t *testing.T) {
	move := plan.ReleaseMove{Release: "ops/a", To: "2.0.0", Content: "first"}
	approved := plan.MoveRelease.New(move.Target(), move, api.Change{Disruptive: true})
	approved.Hop, approved.When = 33, api.BeforeNodes
	require.True(t, plan.ApprovalCovers(approved, approved))
	move.Content = "second"
	require.False(t, plan.ApprovalCovers(approved, plan.MoveRelease.New(move.Target(), move, approved.Change)))
}

func TestRollbackTakesRecordedMovesBack(t *testing.T) {
	state, history := upgradedCluster()
	record := func(when api.Point, order int) plan.ReleaseRecord {
		return plan.ReleaseRecord{When: when, Order: order, From: "1.0.0", To: "2.0.0", FromRevision: 4, ToRevision: 5}
	}
	state.Hop.Records = plan.HopRecords{
		33: {Releases: map[string]plan.ReleaseRecord{"ops/earlier": record(api.AfterNodes, 0)}},
		34: {Releases: map[string]plan.ReleaseRecord{
			"ops/crds": record(api.BeforeControlPlane, 0), "ops/main": record(api.BeforeControlPlane, 1),
			"ops/tuned": record(api.AfterControlPlane, 2), "ops/ahead": record(api.AfterNodes, 3),
		}},
		// The run was cancelled after this move, before the control plane's.
		35: {Releases: map[string]plan.ReleaseRecord{
			"ops/main": {When: api.BeforeControlPlane, From: "2.0.0", To: "3.0.0", FromRevision: 5, ToRevision: 6},
		}},
	}
	state.Hop.Installed = map[string]plan.InstalledRelease{
		"ops/earlier": {Chart: "earlier", Version: "2.0.0", Revision: 5},
		"ops/crds":    {Chart: "crds", Version: "2.0.0", Revision: 5},
		"ops/main":    {Chart: "main", Version: "3.0.0", Revision: 6},
		"ops/tuned":   {Chart: "tuned", Version: "2.0.0", Revision: 6},
		"ops/ahead":   {Chart: "ahead", Version: "2.1.0", Revision: 6},
	}
	moves := upgrade.RollbackMoves(upgrade.Request{}, state, 33)
	require.Equal(t, []string{
		"1.34 afterControlPlane ops/tuned 2.0.0>1.0.0",
		"1.33 beforeControlPlane ops/main 3.0.0>1.0.0",
		"1.33 beforeControlPlane ops/crds 2.0.0>1.0.0",
	}, describeMoves(moves))
	require.Zero(t, moves[0].ValuesOf, "values that somebody has changed since are kept")
	require.Equal(t, 4, moves[1].ValuesOf)

	state.Hop.Moves = tried(moves)
	p, err := upgrade.PlanRollback(upgrade.Request{}, state, history)
	require.NoError(t, err)
	require.Contains(t, plantest.Titles(p), "Move release ops/main back from chart 3.0.0 to 1.0.0")
	require.Equal(t, []string{"warning release:release ops/ahead"}, plantest.Checks(p.Findings))
}
