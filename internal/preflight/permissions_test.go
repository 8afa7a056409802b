package preflight

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// checkPermissionsOf returns a plan of the actions, after the permissions check.
func checkPermissionsOf(t *testing.T, f *fakeCluster, request PermissionsRequest, actions ...plan.Action) *plan.Plan {
	t.Helper()
	request.Cluster = f.connect()
	request.Plan = &plan.Plan{Summary: plan.Summary{Actions: actions}}
	request.Plan.Cluster.ARN = clusterARN
	require.NoError(t, Permissions(t.Context(), request))
	return request.Plan
}

func upgradeActions() []plan.Action {
	actions := []plan.Action{
		plan.UpdateControlPlane.New(plan.Resource{}, plan.VersionUpdate{}, plan.Change{Title: "Upgrade the control plane"}),
		plan.RollNodeGroup.New(plan.Resource{}, plan.VersionUpdate{Resource: plan.Resource{Name: "web"}}, plan.Change{Title: "Roll web"}),
	}
	for i := range actions {
		actions[i].Hop = 34
	}
	return actions
}

func TestHealthGateAccessIsCheckedForEveryGatedAction(t *testing.T) {
	var deletePool plan.Action
	deletePool.Deletes.Objects = []guard.Deletion{{Ref: guard.Ref{Group: "karpenter.sh", Kind: "NodePool", Name: "spot"}}}
	configure := func(disruptive bool) plan.Action {
		return plan.ConfigureCluster.New(plan.Resource{}, spec.Settings{}, plan.Change{Disruptive: disruptive})
	}
	retire := plan.RetireNodeGroup.New(plan.Resource{}, plan.Retirement{Name: "web"}, plan.Change{Disruptive: true})
	for name, test := range map[string]struct {
		action plan.Action
		want   expected
	}{
		"a hop":                   {upgradeActions()[0], blocks("watch pods: the worker is denied this, and the health gates need it")},
		"a retired group":         {retire, blocks("watch pods")},
		"a deleted NodePool":      {deletePool, blocks("watch pods")},
		"Auto Mode is turned off": {configure(true), blocks("watch pods")},
		"another setting":         {configure(false), passes},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFakeCluster(t)
			f.denied = []string{"watch pods"}
			requireFindings(t, checkPermissionsOf(t, f, PermissionsRequest{DryRun: true}, test.action).Findings, test.want)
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
	require.Contains(t, checked.NotChecked[0].Reason, "eks:UpdateClusterVersion, eks:UpdateNodegroupVersion could not be tried")
}

func TestRolesToPassAreListed(t *testing.T) {
	const role = "arn:aws:iam::111122223333:role/app"
	var identity spec.PodIdentity
	identity.RoleARN = role
	action := plan.PutPodIdentity.New(plan.Resource{}, identity, plan.Change{})
	checked := checkPermissionsOf(t, newFakeCluster(t), PermissionsRequest{}, action)
	require.Empty(t, checked.Findings)
	require.Equal(t, []string{"Roles to pass (iam:PassRole): " + role + "."}, checked.Notes)
}
