package api

import "fmt"

// ResourceKind is a kind of resource in a cluster that has its own version or lifecycle.
type ResourceKind string

// The kinds of resource.
const (
	ResourceControlPlane   ResourceKind = "control plane"
	ResourceNodeGroup      ResourceKind = "node group"
	ResourceAddon          ResourceKind = "add-on"
	ResourceFargateProfile ResourceKind = "Fargate profile"
	ResourceCapability     ResourceKind = "capability"
	ResourceCluster        ResourceKind = "cluster"
	ResourceAccessEntry    ResourceKind = "access entry"
	ResourcePodIdentity    ResourceKind = "pod identity"
	ResourceAwsAuthMapping ResourceKind = "aws-auth mapping"
	ResourceItem           ResourceKind = "item"
	ResourceStage          ResourceKind = "stage"

	ResourceScalingGroup   ResourceKind = "Auto Scaling group"
	ResourceFargatePods    ResourceKind = "Fargate pods"
	ResourceKarpenterNodes ResourceKind = "Karpenter and Auto Mode nodes"
	ResourceNodePool       ResourceKind = "NodePool"
	ResourceRelease        ResourceKind = "release"
	ResourceHook           ResourceKind = "hook"

	ResourceNetwork      ResourceKind = "network"
	ResourceRole         ResourceKind = "IAM role"
	ResourceOIDCProvider ResourceKind = "OIDC provider"
)

// Resource identifies the target of an action. Name is empty for a kind of which a cluster has only one.
type Resource struct {
	Kind ResourceKind `json:"part"`
	Name string       `json:"name,omitempty"`
}

// String names the resource, such as "node group web" or "the control plane".
func (r Resource) String() string {
	if r.Name == "" {
		return "the " + string(r.Kind)
	}
	return string(r.Kind) + " " + r.Name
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
	ReleaseVersion  string `json:"releaseVersion,omitempty"`
}

// String describes the operation, with its update ID if it has one.
func (o Operation) String() string {
	switch {
	case o.UpdateID == "":
		return fmt.Sprintf("%s, which is %s", o.Resource, o.Type)
	case o.Version == "":
		return fmt.Sprintf("EKS update %s (%s of %s)", o.UpdateID, o.Type, o.Resource)
	}
	return fmt.Sprintf("EKS update %s (%s to %s)", o.UpdateID, o.Resource, o.Version)
}
