package plan

import (
	"slices"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/workflows/api"
)

// PreflightScope is what a plan will touch, which decides what its preflight checks.
type PreflightScope struct {
	// From and To are the control plane's versions. They are equal if it stays, and To is lower in a rollback.
	From api.Version `json:"from"`
	To   api.Version `json:"to"`
	// Addons names every managed add-on, whether or not it is updated.
	Addons []string `json:"addons,omitempty"`
	// Groups are the managed and self-managed groups whose drain respects PodDisruptionBudgets. Forced are those whose
	// drain ignores them.
	Groups []string `json:"groups,omitempty"`
	Forced []string `json:"forced,omitempty"`
	// Nodes are the self-managed nodes whose drain respects PodDisruptionBudgets.
	Nodes []string `json:"nodes,omitempty"`
	// Patched are the nodes outside managed groups that are replaced although they are on To.
	Patched []string `json:"patched,omitempty"`
	// NodeKinds are the other kinds of node that are replaced, by eksflow or by their own controller.
	NodeKinds   []NodeKind `json:"kinds,omitempty"`
	ReplacesAL2 bool       `json:"replacesAl2,omitempty"`
	// ExpectsVersionSkew is set while a rollback has yet to downgrade nodes or add-ons, or may leave them. EKS's
	// insights about their versions are then expected.
	ExpectsVersionSkew bool     `json:"mending,omitempty"`
	Waivers            []string `json:"waivers,omitempty"`

	// ScalingGroups has the nodes of each self-managed group that is rolled, forced or not.
	ScalingGroups map[string][]string `json:"scalingGroups,omitempty"`
	// TemplateVersions has the launch template version that a group moves to, if one was given.
	TemplateVersions map[string]string `json:"templateVersions,omitempty"`
	// Surges has the surge of each managed or self-managed group that is rolled, if the request gives one.
	Surges map[string]api.Surge `json:"surges,omitempty"`
	// MaxParallelGroups is how many groups roll at once. Zero means one.
	MaxParallelGroups int `json:"maxParallelGroups,omitempty"`
	// NonDriftingPools are the NodePools whose nodes do not follow the control plane.
	NonDriftingPools []string `json:"stayingPools,omitempty"`
	// Images are those that the plan writes to EC2NodeClasses.
	Images []PlannedImages `json:"images,omitempty"`
	// Retired are the managed groups that an apply drains and deletes.
	Retired []string `json:"retired,omitempty"`
	// Reduced are the managed groups that lose pods without eviction, and so regardless of PodDisruptionBudgets.
	Reduced []CapacityReduction `json:"squeezed,omitempty"`
	// DeletedProfiles are the Fargate profiles that are deleted after their pods are evicted.
	DeletedProfiles []string `json:"deletedProfiles,omitempty"`
	// After is how node groups and Fargate profiles will differ by the time that pods move.
	After ComputeChanges `json:"after,omitzero"`
	// EarlierSteps are the steps of the same apply that run first, and so may fix a finding.
	EarlierSteps []EarlierStep `json:"earlier,omitempty"`
	// Controllers is what the run knows about controllers, and does to them.
	Controllers ControllerScope `json:"controllers,omitzero"`
	// NeedsLogin is set while the run has no Kubernetes access, so checks that need it are deferred.
	NeedsLogin bool `json:"needsLogin,omitempty"`
}

// CapacityReduction is a change to a managed group's size, taints or labels that leaves less room for pods.
type CapacityReduction struct {
	Group string `json:"group"`
	// RemovedNodes is how many nodes are removed. EKS chooses which.
	RemovedNodes int `json:"removes,omitempty"`
	// Taints are the added taints.
	Taints []api.Taint `json:"taints,omitempty"`
}

// DisplacesPods reports whether running pods may be removed, rather than only kept from scheduling there again.
func (s CapacityReduction) DisplacesPods() bool {
	return s.RemovedNodes > 0 || slices.ContainsFunc(s.Taints, func(t api.Taint) bool {
		return t.Effect == "NO_EXECUTE"
	})
}

// ComputeChanges are the changes to node groups and Fargate profiles that are in place when pods move.
type ComputeChanges struct {
	Created []NewNodeGroup `json:"created,omitempty"`
	// Configured has the full new configuration of each group that is reconfigured.
	Configured map[string]api.NodeConfig `json:"configured,omitempty"`
	// Leaving are the groups that are being deleted.
	Leaving         []string             `json:"leaving,omitempty"`
	CreatedProfiles []api.FargateProfile `json:"createdProfiles,omitempty"`
}

// EarlierStep is a step that changes objects in the cluster.
type EarlierStep struct {
	Title string `json:"title"`
	// Changes and Deletes name objects as findings do: "Kind namespace/name".
	Changes []string `json:"changes,omitempty"`
	Deletes []string `json:"deletes,omitempty"`
}

// Drains reports whether a node's pods will be evicted within their PodDisruptionBudgets.
func (r PreflightScope) Drains(node Node) bool {
	switch {
	case r.isCurrent(node) && node.Kind != ManagedNode:
		return false
	case node.Kind == ManagedNode:
		return slices.Contains(r.Groups, node.Group) || slices.Contains(r.Retired, node.Group)
	case node.Kind == SelfManagedNode:
		return slices.Contains(r.Nodes, node.Name)
	}
	return slices.Contains(r.NodeKinds, node.Kind) && !slices.Contains(r.NonDriftingPools, node.Pool)
}

// isCurrent reports whether a node already runs what the plan brings nodes to.
func (r PreflightScope) isCurrent(node Node) bool {
	return r.From == r.To && node.Kubelet == r.To && !slices.Contains(r.Patched, node.Name)
}

// GroupOf returns a node's managed group, or its self-managed group if that is rolled.
func (r PreflightScope) GroupOf(node Node) string {
	for _, group := range spec.SortedKeys(r.ScalingGroups) {
		if slices.Contains(r.ScalingGroups[group], node.Name) {
			return group
		}
	}
	return node.Group
}

// Forces reports whether a node is replaced regardless of PodDisruptionBudgets.
func (r PreflightScope) Forces(node Node) bool {
	current := node.Kind == SelfManagedNode && r.isCurrent(node)
	return !current && slices.Contains(r.Forced, r.GroupOf(node))
}

// NodeChanges has the preflight scope of each stage of an apply, after its hops, that takes pods off their nodes. Each
// is checked separately, since the nodes and objects differ between stages.
type NodeChanges struct {
	// Configure shrinks groups, or changes their taints and labels.
	Configure *PreflightScope `json:"configure,omitempty"`
	// Remove deletes node groups and Fargate profiles.
	Remove *PreflightScope `json:"remove,omitempty"`
}

// MayRemoveNodePool reports whether an action changes Auto Mode while it is on, or deletes a NodePool.
func MayRemoveNodePool(a api.Action) bool {
	isPool := func(d api.Deletion) bool { return d.Group == "karpenter.sh" && d.Kind == "NodePool" }
	return ConfigureCluster.Is(a) && a.Disruptive || slices.ContainsFunc(a.Deletes.Objects, isPool)
}
