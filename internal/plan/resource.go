package plan

import "fmt"

// ThisCluster is the target of an action on the cluster as a whole.
var ThisCluster = Resource{Part: ClusterPart}

// Part is a kind of resource in a cluster that has its own version or lifecycle.
type Part string

// The kinds of resource.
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

// Resource identifies the target of an action. Name is empty for a kind of which a cluster has only one.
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

// Operation is an update, creation or deletion that EKS has in progress.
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
