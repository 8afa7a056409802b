package plan

import (
	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/workflows/api"
)

// Live is an observed cluster, in the types of a cluster file.
type Live struct {
	State
	// Exists is false if there is no cluster yet. Only the principal, the future ARN and the available versions are
	// then set.
	Exists bool
	// NoKubeAccess is set if Kubernetes was not read, for example because the run has yet to grant itself access.
	NoKubeAccess bool
	// Principal is the IAM role or user that the worker acts as.
	Principal string

	Cluster         Observed[api.ClusterSettings]
	AccessEntries   []Observed[api.AccessEntry]
	PodIdentities   []Observed[api.PodIdentity]
	FargateProfiles []Observed[api.FargateProfile]

	// AddonIdentities are the pod identities that add-ons own, which PodIdentities leaves out.
	AddonIdentities []Observed[api.PodIdentity]
	// Issuer is the cluster's OIDC issuer, without the scheme.
	Issuer string

	// Network and IAM are what eksflow created around the cluster. An apply reads each only if its file has the field.
	Network Network
	IAM     IAM
	// LeavesNetwork is set if a file without a network gives the cluster subnets outside the one that it has.
	LeavesNetwork bool

	Mappings []api.AwsAuthMapping
	// MappingsError says why aws-auth could not be read.
	MappingsError        string
	CoreDNSUnschedulable bool
	// HasIdentityAgent is set if the pod identity agent's DaemonSet exists, whoever installed it.
	HasIdentityAgent bool
	Inventory        []InventoryItem
	// Cascades has the Kubernetes objects that are deleted with each resource that the plan deletes.
	Cascades map[api.Resource][]api.Deletion
	// DriverVolumes names the PersistentVolumes of each CSI driver. It is read only if the plan deletes such an add-on.
	DriverVolumes map[string][]string
	// OwnedMappings are the ARNs that eksflow added to aws-auth.
	OwnedMappings []string
}

// InventoryItem is a manifest, patch or release in the cluster's inventory.
type InventoryItem struct {
	ID, Name  string
	DependsOn []string
	// RemovalTitle is the title of the step that would remove it.
	RemovalTitle string
	// InventoryOnly is set if that step changes nothing but the inventory.
	InventoryOnly bool
	// Deletes is what removing it deletes. It is read only for an item that the run removes.
	Deletes []api.Deletion
}

// SamePrincipal reports whether two ARNs name the same principal. It ignores role paths, which a session's ARN does
// not show.
func SamePrincipal(a, b string) bool { return spec.WithoutRolePath(a) == spec.WithoutRolePath(b) }

// PodIdentityAgent is the DaemonSet that gives pods the credentials of their pod identity.
var PodIdentityAgent = api.ObjectRef{
	APIVersion: "apps/v1", Kind: "DaemonSet", Namespace: "kube-system", Name: "eks-pod-identity-agent",
}
