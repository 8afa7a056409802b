package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/eksflow/eksflow/internal/spec"
)

// State is what was observed of a cluster, and of what EKS offers it.
type State struct {
	Identity   Identity
	Version    spec.Version
	NodeGroups []NodeGroup
	Addons     []Addon
	Nodes      []Node
	Running    []Operation
	// Supported lists the versions that EKS will move a cluster to.
	Supported []spec.Version
	// Extended lists those in extended support, and StandardOnly is set if the cluster's policy rules them out.
	Extended     []spec.Version
	StandardOnly bool
	// Builds lists every version of each add-on, in no order.
	Builds map[string][]Build

	// ScalingGroups are read only with consent to roll them.
	ScalingGroups []ScalingGroup
	// EmptyScalingGroups are read without it. They have the cluster's tag, and no node to give them away.
	EmptyScalingGroups []ScalingGroup

	Pools       []NodePool
	HasProfiles bool
	Unmovable   []Unmovable
}

// Unmovable is a Fargate pod that would not come back if it were evicted.
type Unmovable struct{ Node, Pod string }

// ScalingGroup is an Auto Scaling group of self-managed nodes.
type ScalingGroup struct {
	Name      string
	Instances []string
	// TemplateVersion is a number, whatever the group calls it.
	TemplateVersion string
	Image           Image
	// Unfit says why eksflow cannot roll it, if it cannot.
	Unfit string
	// Surged is set while it has a spare node or a suspended process, from a roll that stopped.
	Surged bool
}

// Image is an AMI.
type Image struct {
	Name string
	// Parameter is where SSM has the newest of its kind, with %s for the minor. It is empty for a custom image.
	Parameter string
	Version   spec.Version
}

// NodePool is one of Karpenter's, or of Auto Mode's.
type NodePool struct {
	Name string
	// Class is its EC2NodeClass, and Alias is how that selects images, unless it pins them.
	Class, Alias string
	// PinnedAMI is set if its images do not follow the cluster's version.
	PinnedAMI string
	// Frozen is set if a budget never lets a drifted node go.
	Frozen bool
	// ClosedUntil is set while a budget's schedule lets none go.
	ClosedUntil time.Time
	// NotReady says why it can launch no node, if it cannot.
	NotReady string
}

// NodeGroup is a managed node group.
type NodeGroup struct {
	Name        string
	Version     spec.Version
	Status      string
	AMIType     string
	DesiredSize int
	// TemplateVersion is empty if the group was made without a launch template.
	TemplateVersion string
	// UserData is set if that template has some. It is read only where the group may be replaced.
	UserData bool
	Held     Held[spec.NodeGroup]

	// leaving is set on a group that the same plan replaces or prunes.
	leaving bool
}

// Addon is a managed add-on.
type Addon struct {
	Name    string
	Version string
	Status  string
	Issues  []string
	Held    Held[spec.Addon]
}

// Node is a Kubernetes node of any kind.
type Node struct {
	Name string
	Kind NodeKind
	// Group is empty unless the node belongs to a managed node group.
	Group string
	// Pool is its Karpenter NodePool, and Instance its EC2 instance's ID.
	Pool, Instance string
	Kubelet        spec.Version
	Ready          bool
	CreatedAt      time.Time
	OSImage        string
	// Leaving is set once something has begun to remove it.
	Leaving bool
	// Settling is set while it has not been Ready for less than NodeSettleTime.
	Settling bool
}

// NodeKind says what replaces a node.
type NodeKind string

// The kinds. A node that shows no sign of the others counts as self-managed.
const (
	ManagedNode     NodeKind = "managed"
	SelfManagedNode NodeKind = "self-managed"
	FargateNode     NodeKind = "Fargate"
	KarpenterNode   NodeKind = "Karpenter"
	AutoModeNode    NodeKind = "Auto Mode"
	HybridNode      NodeKind = "hybrid"
)

// Build is one version of an add-on.
type Build struct {
	Version    string
	RunsOn     []spec.Version
	DefaultFor []spec.Version
}

// Part is a kind of thing in a cluster that has a version or a life of its own.
type Part string

// The parts.
const (
	ControlPlanePart Part = "control plane"
	NodeGroupPart    Part = "node group"
	AddonPart        Part = "add-on"
	FargatePart      Part = "Fargate profile"
	CapabilityPart   Part = "capability"
	ClusterPart      Part = "cluster"
	AccessEntryPart  Part = "access entry"
	PodIdentityPart  Part = "pod identity"
	MappingPart      Part = "aws-auth mapping"
	ItemPart         Part = "item"
	StagePart        Part = "stage"

	ScalingGroupPart  Part = "Auto Scaling group"
	FargatePodsPart   Part = "Fargate pods"
	SelfReplacingPart Part = "Karpenter and Auto Mode nodes"
)

// Resource is one such thing. Where a cluster has only one, it has no name.
type Resource struct {
	Part Part   `json:"part"`
	Name string `json:"name,omitempty"`
}

func (r Resource) String() string {
	if r.Name == "" {
		return "the " + string(r.Part)
	}
	return string(r.Part) + " " + r.Name
}

// Operation is work that EKS is doing.
type Operation struct {
	Resource
	// UpdateID is empty for a creation or deletion.
	UpdateID string `json:"updateId,omitempty"`
	// Type is the update's type, or else the resource's status.
	Type            string `json:"type"`
	Version         string `json:"version,omitempty"`
	TemplateVersion string `json:"launchTemplateVersion,omitempty"`
}

func (o Operation) String() string {
	switch {
	case o.UpdateID == "":
		return fmt.Sprintf("%s, which is %s", o.Resource, o.Type)
	case o.Version == "":
		return fmt.Sprintf("EKS update %s (%s of %s)", o.UpdateID, o.Type, o.Resource)
	}
	return fmt.Sprintf("EKS update %s (%s to %s)", o.UpdateID, o.Resource, o.Version)
}

// Statuses that node groups and add-ons share.
const (
	statusActive   = "ACTIVE"
	statusDeleting = "DELETING"
)

// settled is the state as it will be if everything that is running succeeds.
func (s State) settled() State {
	s.NodeGroups = slices.DeleteFunc(slices.Clone(s.NodeGroups), func(g NodeGroup) bool { return g.Status == statusDeleting })
	s.Addons = slices.DeleteFunc(slices.Clone(s.Addons), func(a Addon) bool { return a.Status == statusDeleting })
	s.Nodes = slices.Clone(s.Nodes)
	for _, op := range s.Running {
		switch op.Part {
		case ControlPlanePart:
			if op.Version != "" {
				s.Version = spec.MinorOf(op.Version)
			}
		case NodeGroupPart:
			s.settleGroup(op)
		case AddonPart:
			if i := slices.IndexFunc(s.Addons, func(a Addon) bool { return a.Name == op.Name }); i >= 0 {
				s.Addons[i].Status = statusActive
				if op.Version != "" {
					s.Addons[i].Version = op.Version
				}
			}
		}
	}
	return s
}

func (s *State) settleGroup(op Operation) {
	i := slices.IndexFunc(s.NodeGroups, func(g NodeGroup) bool { return g.Name == op.Name })
	if i >= 0 && op.TemplateVersion != "" {
		s.NodeGroups[i].TemplateVersion = op.TemplateVersion
	}
	if i >= 0 && op.Version != "" {
		s.NodeGroups[i].Version = spec.MinorOf(op.Version)
	}
	if i < 0 || op.Version != "" {
		s.Nodes = slices.DeleteFunc(s.Nodes, func(n Node) bool { return n.Group == op.Name })
	}
}
