package preflight

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// checkPermissionsOf returns a plan of the actions, after the permissions check.
func checkPermissionsOf(t *testing.T, f *fakeCluster, request PermissionsRequest, actions ...api.Action) *plan.Plan {
	t.Helper()
	request.Cluster = f.connect()
	request.Plan = &plan.Plan{Plan: api.Plan{Actions: actions}}
	request.Plan.Cluster.ARN = clusterARN
	require.NoError(t, Permissions(t.Context(), request))
	return request.Plan
}

func upgradeActions() []api.Action {
	actions := []api.Action{
		plan.UpdateControlPlane.New(api.Resource{}, plan.VersionUpdate{},
			api.Change{Title: "Upgrade the control plane"}),
		plan.RollNodeGroup.New(api.Resource{}, plan.VersionUpdate{Resource: api.Resource{Name: "web"}},
			api.Change{Title: "Roll web"}),
	}
	for i := range actions {
		actions[i].Hop = 34
	}
	return actions
}

func TestHealthGateAccessIsCheckedForEveryGatedAction(t *testing.T) {
	var deletePool api.Action
	deletePool.Deletes.Objects = []api.Deletion{
		{ResourceRef: api.ResourceRef{Group: "karpenter.sh", Kind: "NodePool", Name: "spot"}},
	}
	configure := func(disruptive bool) api.Action {
		return plan.ConfigureCluster.New(api.Resource{}, api.ClusterSettings{}, api.Change{Disruptive: disruptive})
	}
	retire := plan.RetireNodeGroup.New(api.Resource{}, plan.Retirement{Name: "web"}, api.Change{Disruptive: true})
	for name, test := range map[string]struct {
		action api.Action
		want   expected
	}{
		"a hop": {
			upgradeActions()[0], blocks("watch pods: the worker is denied this, and the health gates need it"),
		},
		"a retired group":         {retire, blocks("watch pods")},
		"a deleted NodePool":      {deletePool, blocks("watch pods")},
		"Auto Mode is turned off": {configure(true), blocks("watch pods")},
		"another setting":         {configure(false), passes},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFakeCluster(t)
			f.denied = []string{"watch pods"}
			requireFindings(t,
				checkPermissionsOf(t, f, PermissionsRequest{DryRun: true}, test.action).Findings, test.want)
		})
	}
}

func TestDeniedIAMActionBlocksAndNamesItsStep(t *testing.T) {
	f := newFakeCluster(t)
	f.denied = []string{"eks:UpdateNodegroupVersion"}
	checked := checkPermissionsOf(t, f, PermissionsRequest{DryRun: true}, upgradeActions()...)
	requireFindings(t, checked.Blockers(), blocks(`nodegroup/shop/web/*, and the step "Roll web" needs it`))
	require.Equal(t, "permissions:eks:UpdateNodegroupVersion", checked.Findings[0].Waiver)
}

func TestReadOnlyRolePassesADryRunButNotARealRun(t *testing.T) {
	for dryRun, blockers := range map[bool]int{true: 0, false: 2} {
		f := newFakeCluster(t)
		f.denied = []string{"eks:UpdateClusterVersion", "eks:UpdateNodegroupVersion"}
		checked := checkPermissionsOf(t, f, PermissionsRequest{DryRun: dryRun}, upgradeActions()...)
		require.Len(t, checked.Blockers(), blockers)
		require.Equal(t, dryRun, checked.Findings[0].Deferred)
	}
}

func TestPermissionsThatCannotBeSimulatedAreListedAsNotChecked(t *testing.T) {
	f := newFakeCluster(t)
	f.denied = []string{"iam:SimulatePrincipalPolicy"}
	checked := checkPermissionsOf(t, f, PermissionsRequest{}, upgradeActions()...)
	require.Empty(t, checked.Findings)
	require.Len(t, checked.NotChecked, 1)
	require.Contains(t, checked.NotChecked[0].Reason,
		"eks:UpdateClusterVersion, eks:UpdateNodegroupVersion could not be tried")
}

func TestRolesToPassAreListed(t *testing.T) {
	const role = "arn:aws:iam::111122223333:role/app"
	var identity api.PodIdentity
	identity.RoleARN = role
	action := plan.PutPodIdentity.New(api.Resource{}, identity, api.Change{})
	checked := checkPermissionsOf(t, newFakeCluster(t), PermissionsRequest{}, action)
	require.Empty(t, checked.Findings)
	require.Equal(t, []string{"Roles to pass (iam:PassRole): " + role + "."}, checked.Notes)
}

func TestActionOfAnUnknownKindIsListedAsNotChecked(t *testing.T) {
	const restart plan.KindOf[struct{}] = "workload.restart"
	checked := checkPermissionsOf(t, newFakeCluster(t), PermissionsRequest{},
		restart.New(api.Resource{}, struct{}{}, api.Change{Title: "Restart web"}),
		plan.ApplyManifest.New(api.Resource{}, plan.ItemIntent{}, api.Change{Title: "Apply app"}))
	require.Empty(t, checked.Findings)
	require.Equal(t, []string{`permissions: eksflow has no permission check for "Restart web"`},
		plan.NotCheckedLines(&checked.Plan))
}

func TestSurgeNeedsItsPermissionsOnlyIfItChangesTheGroup(t *testing.T) {
	for surge, want := range map[api.Surge]expected{0: passes, 1: passes, 3: blocks("eks:UpdateNodegroupConfig")} {
		f := newFakeCluster(t)
		f.denied = []string{"eks:UpdateNodegroupConfig"}
		group := plan.Observed[api.NodeGroup]{ID: "web", ARN: "web"}
		group.Spec.ScalingConfig.DesiredSize = new(int32(6))
		request := PermissionsRequest{State: plan.State{NodeGroups: []plan.Observed[api.NodeGroup]{group}}}
		update := plan.VersionUpdate{Resource: api.Resource{Name: "web"}, MaxSurge: surge}
		roll := plan.RollNodeGroup.New(update.Resource, update, api.Change{Title: "Roll web"})
		requireFindings(t, checkPermissionsOf(t, f, request, roll).Blockers(), want)
	}
}
