package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/eksflow/eksflow/internal/ami"
	"github.com/eksflow/eksflow/workflows/api"
)

// State is an observed cluster, with the versions that EKS offers for it.
type State struct {
	Identity   api.ClusterIdentity
	Version    api.Version
	NodeGroups []Observed[api.NodeGroup]
	Addons     []Observed[api.Addon]
	Nodes      []Node
	Running    []api.Operation
	// Supported lists the Kubernetes versions that EKS will update a cluster to.
	Supported []api.Version
	// Default is the version that EKS gives a new cluster.
	Default api.Version
	// Extended lists those in extended support, and StandardOnly is set if the cluster's policy rules them out.
	Extended     []api.Version
	StandardOnly bool
	// AddonBuilds lists every version of each add-on, in no order.
	AddonBuilds map[string][]AddonBuild

	// Images has the release that the run takes for each kind of image and minor, by ami.Kind.Key.
	Images map[string]ImageOffer
	// NodeImagesDenied is set if the images of self-managed and Karpenter nodes were wanted, and may not be read.
	NodeImagesDenied bool
	// UpgradeUnfinished is set if a run has moved the control plane to Version, and none has finished since. It is read
	// only where it matters.
	UpgradeUnfinished bool

	// HasUserData is set for each node group, by ID, whose launch template has user data. It is read only for the
	// groups that may be replaced.
	HasUserData map[string]bool

	// ScalingGroups are read only if the request allows rolling them.
	ScalingGroups []ScalingGroup
	// EmptyScalingGroups are read otherwise. They have the cluster's tag and no nodes.
	EmptyScalingGroups []ScalingGroup

	NodePools          []NodePool
	HasFargateProfiles bool
	UnevictablePods    []UnevictablePod
	// LargestFargateWorkload is the most Fargate pods that one workload has.
	LargestFargateWorkload int

	Hop  HopState
	Past Past
}

// UnevictablePod is a Fargate pod that would not be recreated if it were evicted.
type UnevictablePod struct{ Node, Pod string }

// ScalingGroup is an Auto Scaling group of self-managed nodes.
type ScalingGroup struct {
	Name      string
	Instances []string
	// TemplateVersion is always a number, even if the group refers to $Latest or $Default.
	TemplateVersion string
	Image           ami.Image
	// InstanceTemplates has the launch template version of each instance, where that is a number.
	InstanceTemplates map[string]string
	// UnsupportedReason says why eksflow cannot roll the group. It is empty if it can.
	UnsupportedReason string
	// RollInterrupted is set while an interrupted roll has left a surge node or a suspended process.
	RollInterrupted bool
}

// Node is a Kubernetes node of any kind.
type Node struct {
	Name string
	Kind NodeKind
	// Group is empty unless the node belongs to a managed node group.
	Group string
	// Pool is its Karpenter NodePool, and Instance its EC2 instance's ID.
	Pool, Instance string
	Kubelet        api.Version
	Ready          bool
	CreatedAt      time.Time
	OSImage        string
	Architecture   string
	// KubeletPatch is the 4 of v1.33.4.
	KubeletPatch int
	// Image has only its ID for a managed node. For a self-managed or Karpenter node, it is read on request.
	Image ami.Image
	// Leaving is set once something has begun to terminate the node.
	Leaving bool
	// Settling is set if the node is not Ready, and has been so for less than NodeSettleTime.
	Settling bool
}

// NodeKind says what replaces a node.
type NodeKind string

// The kinds of node. A node with none of the other kinds' labels counts as self-managed.
const (
	ManagedNode     NodeKind = "managed"
	SelfManagedNode NodeKind = "self-managed"
	FargateNode     NodeKind = "Fargate"
	KarpenterNode   NodeKind = "Karpenter"
	AutoModeNode    NodeKind = "Auto Mode"
	HybridNode      NodeKind = "hybrid"
)

// AddonBuild is one version of an add-on.
type AddonBuild struct {
	Version    string
	RunsOn     []api.Version
	DefaultFor []api.Version
}

// AfterOperations returns the state as it will be if every running operation succeeds.
func (s State) AfterOperations() State {
	s.NodeGroups = withoutDeleting(s.NodeGroups)
	s.Addons = withoutDeleting(s.Addons)
	s.Nodes = slices.Clone(s.Nodes)
	for _, op := range s.Running {
		switch op.Kind {
		case api.ResourceControlPlane:
			if op.Version != "" {
				s.Version = api.MinorOf(op.Version)
			}
		case api.ResourceNodeGroup:
			s.applyGroupOperation(op)
		case api.ResourceAddon:
			if addon := FindObserved(s.Addons, op.Name); addon != nil {
				addon.Status = StatusActive
				addon.Spec.Version = cmp.Or(op.Version, addon.Spec.Version)
			}
		default: // No other operation changes a version.
		}
	}
	return s
}

// withoutDeleting returns a copy of resources without those that EKS is deleting.
func withoutDeleting[T any](resources []Observed[T]) []Observed[T] {
	return slices.DeleteFunc(slices.Clone(resources), func(o Observed[T]) bool { return o.Status == StatusDeleting })
}

func (s *State) applyGroupOperation(op api.Operation) {
	group := FindObserved(s.NodeGroups, op.Name)
	if group != nil && op.TemplateVersion != "" {
		group.Spec.LaunchTemplate.Version = op.TemplateVersion
	}
	if group != nil && op.Version != "" {
		group.Spec.Version = api.MinorOf(op.Version)
	}
	if group != nil && op.ReleaseVersion != "" {
		group.Spec.ReleaseVersion = op.ReleaseVersion
	}
	if group == nil || op.Version != "" {
		s.Nodes = slices.DeleteFunc(s.Nodes, func(n Node) bool { return n.Group == op.Name })
	}
}

// NodesWhere returns the nodes that match a predicate and report a version.
func (s State) NodesWhere(keep func(Node) bool) []Node {
	return slices.DeleteFunc(slices.Clone(s.Nodes), func(n Node) bool { return n.Kubelet == 0 || !keep(n) })
}

// NodeNames returns the names of nodes.
func NodeNames(nodes []Node) (names []string) {
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	return names
}
