package plan

import (
	"slices"
	"time"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
)

// Live is an observed cluster, in the types of a cluster file.
type Live struct {
	State
	// Exists is false if there is no cluster yet. Only the principal, the future ARN and the available versions are
	// then set.
	Exists bool
	// Blind is set if Kubernetes was not read, for example because the run has yet to grant itself access.
	Blind bool
	// Principal is the IAM role or user that the worker acts as.
	Principal string

	Cluster       Held[spec.Settings]
	Entries       []Held[spec.AccessEntry]
	PodIdentities []Held[spec.PodIdentity]
	Groups        []Held[spec.NodeGroup]
	Profiles      []Held[spec.FargateProfile]
	Installed     []Held[spec.Addon]

	Mappings []spec.Mapping
	// MappingsError says why aws-auth could not be read.
	MappingsError   string
	CoreDNSStranded bool
	// HasIdentityAgent is set if the pod identity agent's DaemonSet exists, whoever installed it.
	HasIdentityAgent bool
	Records          []Recorded
	// Cascades has the Kubernetes objects that are deleted with each resource that the plan deletes.
	Cascades map[Resource][]guard.Deletion
	// OurMappings are the ARNs that eksflow added to aws-auth.
	OurMappings []string
}

// Held is a resource as EKS describes it.
type Held[T any] struct {
	Spec T
	// ID is its name or ID in EKS.
	ID, ARN, Status string
	CreatedAt       time.Time
	Tags            map[string]string
	Issues          []string
}

// Ours reports whether eksflow created the resource.
func (h Held[T]) Ours() bool { return h.Tags[OwnedTag] == "true" }

// Usable reports whether the resource has neither failed nor started deleting.
func (h Held[T]) Usable() bool {
	return !slices.Contains([]string{"CREATE_FAILED", "DELETE_FAILED", StatusDeleting}, h.Status)
}

// Recorded is a manifest, patch or release in the cluster's inventory.
type Recorded struct {
	ID, Name  string
	DependsOn []string
	// Removal is the title of the step that would remove it.
	Removal string
	// OnlyForgets is set if that step changes nothing but the inventory.
	OnlyForgets bool
	// Deletes is what removing it deletes. It is read only for an item that the run removes.
	Deletes []guard.Deletion
}

// FindObserved returns the resource with an ID, or nil.
func FindObserved[T any](existing []Held[T], id string) *Held[T] {
	if i := slices.IndexFunc(existing, func(h Held[T]) bool { return h.ID == id }); i >= 0 {
		return &existing[i]
	}
	return nil
}

// SamePrincipal reports whether two ARNs name the same principal. It ignores role paths, which a session's ARN does
// not show.
func SamePrincipal(a, b string) bool { return spec.WithoutRolePath(a) == spec.WithoutRolePath(b) }

// IdentityAgent is the DaemonSet that gives pods the credentials of their pod identity.
var IdentityAgent = spec.ObjectRef{APIVersion: "apps/v1", Kind: "DaemonSet", Namespace: "kube-system", Name: "eks-pod-identity-agent"}
