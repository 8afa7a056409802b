package api

import (
	"encoding/json"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
)

// NodeGroup is a managed node group.
type NodeGroup struct {
	Name           string  `json:"name" schema:"required"`
	Version        Version `json:"version,omitempty" doc:"Holds the group on the older version that it has. Leave it out to follow the cluster."`
	ReleaseVersion string  `json:"releaseVersion,omitempty" doc:"The release of EKS's image, such as 1.34.3-20261201. A change rolls the group. Leave it out to let upgrades and patches choose."`
	NodeShape
	NodeConfig
	LaunchTemplate LaunchTemplate    `json:"launchTemplate,omitzero" doc:"A new version rolls the group. Another template replaces it."`
	Tags           map[string]string `json:"tags,omitempty"`
	MaxSurge       Surge             `json:"maxSurge,omitempty" doc:"How many nodes are replaced at once when an apply rolls or replaces the group: a count, or a share such as 33%. EKS does not store it."`
}

// NodeShape has the fields of a group that EKS cannot change. A change here replaces the group.
type NodeShape struct {
	NodeRole      string              `json:"nodeRole,omitempty" doc:"A change replaces the group."`
	Subnets       []string            `json:"subnets,omitzero" doc:"The cluster's, if left out. A change replaces the group."`
	InstanceTypes []string            `json:"instanceTypes,omitzero" doc:"A change replaces the group."`
	AMIType       types.AMITypes      `json:"amiType,omitempty" doc:"A change replaces the group."`
	CapacityType  types.CapacityTypes `json:"capacityType,omitempty" doc:"A change replaces the group."`
	DiskSize      *int32              `json:"diskSize,omitempty" doc:"In GiB. A change replaces the group."`
	RemoteAccess  RemoteAccess        `json:"remoteAccess,omitzero" doc:"A change replaces the group."`
}

// RemoteAccess is SSH to the nodes.
type RemoteAccess struct {
	Ec2SSHKey            string   `json:"ec2SshKey,omitempty"`
	SourceSecurityGroups []string `json:"sourceSecurityGroups,omitzero"`
}

// NodeConfig has the fields of a group that EKS changes in place.
type NodeConfig struct {
	ScalingConfig    Scaling           `json:"scalingConfig,omitzero"`
	Labels           map[string]string `json:"labels,omitzero" doc:"If given, the group has these and no others."`
	Taints           []Taint           `json:"taints,omitzero" doc:"If given, the group has these and no others."`
	UpdateConfig     UpdateConfig      `json:"updateConfig,omitzero"`
	NodeRepairConfig Toggle            `json:"nodeRepairConfig,omitzero"`
}

// Scaling is a group's size.
type Scaling struct {
	MinSize     *int32 `json:"minSize,omitempty"`
	MaxSize     *int32 `json:"maxSize,omitempty"`
	DesiredSize *int32 `json:"desiredSize,omitempty" doc:"Leave it out where an autoscaler sets it."`
}

// Taint is a taint on every node of a group.
type Taint struct {
	Key    string            `json:"key" schema:"required"`
	Value  string            `json:"value,omitempty"`
	Effect types.TaintEffect `json:"effect" schema:"required"`
}

// UpdateConfig says how many nodes EKS replaces at once.
type UpdateConfig struct {
	MaxUnavailable           *int32                          `json:"maxUnavailable,omitempty"`
	MaxUnavailablePercentage *int32                          `json:"maxUnavailablePercentage,omitempty"`
	UpdateStrategy           types.NodegroupUpdateStrategies `json:"updateStrategy,omitempty"`
}

// LaunchTemplate is named by ID or by name.
type LaunchTemplate struct {
	ID      string `json:"id,omitempty"`
	Name    string `json:"name,omitempty"`
	Version string `json:"version,omitempty"`
}

// FargateProfile is a Fargate profile. EKS can change only its tags, so any other change replaces it.
type FargateProfile struct {
	Name string `json:"name" schema:"required"`
	FargateShape
	Tags map[string]string `json:"tags,omitempty"`
}

// FargateShape has the fields of a profile that EKS cannot change.
type FargateShape struct {
	PodExecutionRoleARN string            `json:"podExecutionRoleArn,omitempty" doc:"Required, unless the file has iam."`
	Subnets             []string          `json:"subnets,omitzero" doc:"Private subnets. The cluster's, if left out."`
	Selectors           []FargateSelector `json:"selectors" schema:"required"`
}

// FargateSelector picks the pods that run on Fargate.
type FargateSelector struct {
	Namespace string            `json:"namespace" schema:"required"`
	Labels    map[string]string `json:"labels,omitempty"`
}

// Addon is a managed add-on.
type Addon struct {
	Name    string `json:"name" schema:"required"`
	Version string `json:"version,omitempty" doc:"default (if left out), latest, or an exact version."`
	AddonSettings
	Tags map[string]string `json:"tags,omitempty"`
}

// AddonSettings are an add-on's fields besides its version.
type AddonSettings struct {
	ConfigurationValues   json.RawMessage        `json:"configurationValues,omitempty" doc:"An object, or JSON or YAML as text."`
	ServiceAccountRoleARN string                 `json:"serviceAccountRoleArn,omitempty"`
	ResolveConflicts      types.ResolveConflicts `json:"resolveConflicts,omitempty" doc:"What to do about edits made in the cluster."`

	PodIdentityAssociations []AddonPodIdentity `json:"podIdentityAssociations,omitzero" doc:"If given, the add-on has these and no others."`
}

// AddonPodIdentity gives one of an add-on's service accounts an IAM role.
type AddonPodIdentity struct {
	ServiceAccount string `json:"serviceAccount" schema:"required"`
	RoleARN        string `json:"roleArn" schema:"required"`
}
