package preflight

import (
	"context"
	"slices"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// checks lists every check in the order in which they run. To add one, declare it in a file of its own and add it here.
// The insights come last, so that EKS refreshes them while the others run.
var checks = []check{
	workloadHealthCheck,
	helmSecretsCheck,
	helmConfigMapsCheck,
	liveObjectsCheck,
	kubeProxySkewCheck,
	kubeProxyIPVSCheck,
	selfManagedAddonCheck,
	disruptionBudgetCheck,
	bypassedBudgetCheck,
	webhookCheck,
	apiServiceCheck,
	controllerCheck,
	karpenterImageCheck,
	doNotDisruptCheck,
	toleratesCordonCheck,
	fargateProfileCheck,
	subnetAddressesCheck,
	surgeAddressesCheck,
	cgroupV1Check,
	kubeletFlagsCheck,
	containerdCheck,
	gitRepoVolumeCheck,
	podAddressFormatCheck,
	networkAddressFormatCheck,
	versionChangesCheck,
	singleReplicaCheck,
	surgeOutageCheck,
	barePodCheck,
	placementCheck,
	dataLossCheck,
	endOfSupportCheck,
	insightsRefreshCheck,
	insightsCheck,
}

// check is one named check. Several may share a name, so that a denied read in one part does not hide the others.
type check struct {
	// name is the CHECK of a waiver, so it must never change.
	name string
	// applies reports whether a plan with this scope needs the check.
	applies func(plan.PreflightScope) bool
	// permissions completes the fix "allow the worker ...", which is shown if a read is denied.
	permissions string
	// deferredMessage, if set, lets a dry run pass when a read is denied, and is the message that it shows.
	deferredMessage string
	// awsOnly marks a check whose findings no change to Kubernetes objects can fix, so no earlier step excuses them.
	awsOnly bool
	// run returns the findings, with Check unset. It may return some along with an error.
	run func(context.Context, *clusterState) ([]api.Finding, error)
}

func always(plan.PreflightScope) bool { return true }

func movesControlPlane(scope plan.PreflightScope) bool { return scope.From != scope.To }

func isUpgrade(scope plan.PreflightScope) bool { return scope.From < scope.To }

// crosses reports whether the plan upgrades the control plane to a minor, or through it.
func crosses(scope plan.PreflightScope, minor api.Version) bool {
	return scope.From < minor && minor <= scope.To
}

// mayStartKubelets reports whether the plan may move nodes to a minor or a later one. Nodes can lag the control plane,
// so that includes a plan that starts there.
func mayStartKubelets(scope plan.PreflightScope, minor api.Version) bool {
	return crosses(scope, minor) || minor <= scope.From && scope.From <= scope.To && launchesNodes(scope)
}

// launchesNodes reports whether the plan has old nodes replaced by new ones.
func launchesNodes(scope plan.PreflightScope) bool {
	return drainsNodes(scope) || len(scope.Forced) > 0
}

// drainsNodes reports whether the plan evicts pods, and so is subject to their disruption budgets.
func drainsNodes(scope plan.PreflightScope) bool {
	return len(scope.Groups)+len(scope.Nodes)+len(scope.NodeKinds)+len(scope.Retired)+len(scope.DeletedProfiles) > 0
}

// replacesNodes reports whether the plan takes pods off their nodes, by eviction or otherwise.
func replacesNodes(scope plan.PreflightScope) bool {
	return drainsNodes(scope) || len(scope.Forced) > 0 ||
		slices.ContainsFunc(scope.Reduced, plan.CapacityReduction.DisplacesPods)
}
