package plan

import "github.com/eksflow/eksflow/workflows/api"

// TagIntent is the intent of an action that adds tags to a resource.
type TagIntent struct {
	ARN  string            `json:"arn"`
	Tags map[string]string `json:"tags"`
}

// DeleteIntent is the intent of an action that deletes a resource that EKS deletes asynchronously.
type DeleteIntent struct {
	api.Resource
	// Preserve leaves an add-on's objects in the cluster.
	Preserve bool `json:"preserve,omitempty"`
}

// CreateClusterIntent describes the cluster to create.
type CreateClusterIntent struct {
	Version api.Version `json:"version"`
	api.ClusterSettings
}

// DisableAwsAuthIntent describes the switch to access entries only.
type DisableAwsAuthIntent struct {
	// Leaving are the principals in aws-auth that are meant to lose their access.
	Leaving []string `json:"leaving,omitempty"`
}

// NewNodeGroup is a node group to create, under its name in EKS.
type NewNodeGroup struct {
	api.NodeGroup
	// Replaces names the old group, whose size the new one starts at.
	Replaces string `json:"replaces,omitempty"`
	// HopLimit, if set, is the metadata hop limit to set through a launch template, unless the group's own template
	// sets one.
	HopLimit int32 `json:"metadataHopLimit,omitempty"`
}

// Retirement is the intent of an action that drains a node group within PodDisruptionBudgets, and then deletes it.
type Retirement struct {
	Name string `json:"name"`
	// Successor names the replacement group, which must be Ready first.
	Successor string `json:"successor,omitempty"`
	// KeepRole is the group's role, if other nodes may share it. EKS would delete the role's mapping with the group.
	KeepRole string `json:"keepRole,omitempty"`
	// Force deletes the group even if PodDisruptionBudgets keep pods on it.
	Force bool `json:"force,omitempty"`
	// MaxSurge is how many nodes are drained at once, if the request says.
	MaxSurge api.Surge `json:"maxSurge,omitempty"`
}

var _ DriftingIntent = Retirement{}

// Stable omits KeepRole, which depends on which nodes happen to be running.
func (r Retirement) Stable() any {
	r.KeepRole = ""
	return r
}

// ItemIntent applies one manifest, patch or release of the request.
type ItemIntent struct {
	api.Item
	// Content is a digest of the item's definition and downloads.
	Content string `json:"content,omitempty"`
	// Keep lists the objects that the item no longer has, but another item of the file does.
	Keep []api.ResourceRef `json:"keep,omitempty"`
	// Take are objects that the item takes from an adopted release of the file.
	Take []api.ResourceRef `json:"take,omitempty"`
}

// ItemRemoval removes a recorded item, or only the objects that it has dropped.
type ItemRemoval struct {
	ID          string `json:"id"`
	OnlyDropped bool   `json:"onlyDropped,omitempty"`
	// Keep are objects of the item that must stay.
	Keep []api.ResourceRef `json:"keep,omitempty"`
}

// FleetStage is the intent of one stage: its rules, and the plans of its clusters.
type FleetStage struct {
	Position          int          `json:"position"`
	Approval          bool         `json:"approval,omitempty"`
	MaxParallel       int          `json:"maxParallel"`
	ToleratedFailures int          `json:"toleratedFailures,omitempty"`
	Soak              api.Duration `json:"soak,omitempty"`
	Windows           []api.Window `json:"windows,omitempty"`
	Freezes           []api.Freeze `json:"freezes,omitempty"`
	// Plans is a digest of the hashes of its clusters' plans.
	Plans string `json:"plans"`
}
