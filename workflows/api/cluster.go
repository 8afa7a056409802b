package api

import "github.com/aws/aws-sdk-go-v2/service/eks/types"

// The apiVersion and kind of a cluster file.
const (
	APIVersion  = "eksflow/v1"
	ClusterKind = "Cluster"
)

// Cluster is a cluster file. AWS fields have the EKS API's names and shapes.
// A field that is left out is left alone, so lists and maps keep nil apart from empty.
type Cluster struct {
	APIVersion string      `json:"apiVersion,omitempty" schema:"required" doc:"eksflow/v1"`
	Kind       string      `json:"kind,omitempty" schema:"required" doc:"Cluster"`
	Name       string      `json:"name" doc:"The EKS cluster's name. --name overrides it."`
	Region     string      `json:"region" doc:"The AWS region."`
	Account    string      `json:"account,omitempty" doc:"A guard: stop unless the credentials are in this account."`
	AssumeRole *AssumeRole `json:"assumeRole,omitempty" doc:"A role for the worker to assume."`
	Version    Version     `json:"version,omitempty" doc:"The Kubernetes minor. Raising it upgrades the cluster. A new cluster gets the default of EKS if it is left out."`
	TTL        Duration    `json:"ttl,omitempty" doc:"Tear the cluster down after this time, such as 8h."`
	ClusterSettings

	Network *Network `json:"network,omitempty" doc:"A VPC for eksflow to create, in place of resourcesVpcConfig.subnetIds."`
	IAM     *IAM     `json:"iam,omitempty" doc:"IAM roles for eksflow to create, in place of role ARNs."`

	AccessEntries   []AccessEntry    `json:"accessEntries,omitempty"`
	AwsAuth         AwsAuth          `json:"awsAuth,omitzero" doc:"Mappings to merge into the aws-auth ConfigMap, by ARN."`
	PodIdentities   []PodIdentity    `json:"podIdentities,omitempty"`
	NodeGroups      []NodeGroup      `json:"nodeGroups,omitempty" doc:"Managed node groups."`
	FargateProfiles []FargateProfile `json:"fargateProfiles,omitempty"`
	Addons          []Addon          `json:"addons,omitempty" doc:"Managed add-ons."`

	Manifests []Manifest `json:"manifests,omitempty" doc:"Kubernetes objects, applied server-side."`
	Patches   []Patch    `json:"patches,omitempty" doc:"Changes to objects that something else made."`
	Releases  []Release  `json:"releases,omitempty" doc:"Helm releases."`
}

// Ref returns the reference to the file's cluster.
func (c Cluster) Ref() ClusterRef {
	return ClusterRef{Name: c.Name, Region: c.Region, Account: c.Account, AssumeRole: c.AssumeRole}
}

// ClusterSettings are the fields of the EKS cluster itself.
type ClusterSettings struct {
	RoleARN                    string             `json:"roleArn,omitempty" doc:"The cluster's IAM role. It cannot change."`
	ResourcesVpcConfig         VpcConfig          `json:"resourcesVpcConfig,omitzero"`
	KubernetesNetworkConfig    NetworkConfig      `json:"kubernetesNetworkConfig,omitzero"`
	AccessConfig               AccessConfig       `json:"accessConfig,omitzero"`
	Logging                    Logging            `json:"logging,omitzero"`
	EncryptionConfig           []EncryptionConfig `json:"encryptionConfig,omitempty" doc:"It can be added, but not changed."`
	UpgradePolicy              UpgradePolicy      `json:"upgradePolicy,omitzero"`
	DeletionProtection         *bool              `json:"deletionProtection,omitempty"`
	ComputeConfig              ComputeConfig      `json:"computeConfig,omitzero" doc:"Auto Mode. Storage and load balancing follow its switch."`
	StorageConfig              StorageConfig      `json:"storageConfig,omitzero"`
	BootstrapSelfManagedAddons *bool              `json:"bootstrapSelfManagedAddons,omitempty" doc:"Read only when the cluster is created."`
	Tags                       map[string]string  `json:"tags,omitempty" doc:"Added to the cluster's tags."`
}

// VpcConfig is the control plane's network and endpoint.
type VpcConfig struct {
	SubnetIDs             []string `json:"subnetIds,omitzero"`
	SecurityGroupIDs      []string `json:"securityGroupIds,omitzero"`
	EndpointPublicAccess  *bool    `json:"endpointPublicAccess,omitempty"`
	EndpointPrivateAccess *bool    `json:"endpointPrivateAccess,omitempty"`
	PublicAccessCidrs     []string `json:"publicAccessCidrs,omitzero"`
}

// NetworkConfig is the network within Kubernetes.
type NetworkConfig struct {
	ServiceIpv4Cidr      string         `json:"serviceIpv4Cidr,omitempty"`
	IPFamily             types.IpFamily `json:"ipFamily,omitempty"`
	ElasticLoadBalancing Toggle         `json:"elasticLoadBalancing,omitzero"`
}

// Toggle turns a feature on or off.
type Toggle struct {
	Enabled *bool `json:"enabled,omitempty"`
}

// AccessConfig says how logins are mapped.
type AccessConfig struct {
	AuthenticationMode                      types.AuthenticationMode `json:"authenticationMode,omitempty" doc:"API_AND_CONFIG_MAP for a new cluster, if left out."`
	BootstrapClusterCreatorAdminPermissions *bool                    `json:"bootstrapClusterCreatorAdminPermissions,omitempty" doc:"Read only when the cluster is created."`
}

// Logging turns control plane logs on and off.
type Logging struct {
	ClusterLogging []LogSetup `json:"clusterLogging,omitempty"`
}

// LogSetup is one group of log types.
type LogSetup struct {
	Types   []types.LogType `json:"types" schema:"required"`
	Enabled *bool           `json:"enabled" schema:"required"`
}

// EncryptionConfig is envelope encryption with a key of the user's.
type EncryptionConfig struct {
	Resources []string    `json:"resources,omitempty"`
	Provider  KeyProvider `json:"provider" schema:"required"`
}

// KeyProvider names a KMS key.
type KeyProvider struct {
	KeyARN string `json:"keyArn" schema:"required"`
}

// UpgradePolicy says whether the cluster may enter extended support.
type UpgradePolicy struct {
	SupportType types.SupportType `json:"supportType,omitempty"`
}

// ComputeConfig is Auto Mode's compute.
type ComputeConfig struct {
	Enabled     *bool    `json:"enabled,omitempty"`
	NodePools   []string `json:"nodePools,omitzero"`
	NodeRoleARN string   `json:"nodeRoleArn,omitempty"`
}

// StorageConfig is Auto Mode's storage.
type StorageConfig struct {
	BlockStorage Toggle `json:"blockStorage,omitzero"`
}
