package plan

import (
	"slices"
	"time"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/spec"
)

// The tags by which eksflow knows its own in AWS.
const (
	// OwnedTag is on whatever eksflow created.
	OwnedTag = spec.TagPrefix + "owned"
	// NameTag is a node group's or profile's name in the file, which a replacement cannot have in EKS.
	NameTag = spec.TagPrefix + "name"
	// SizeTag is the desiredSize that the file last gave, which tells an edit from an autoscaler's work.
	SizeTag = spec.TagPrefix + "desired-size"
)

// Live is a cluster in the terms of a file.
type Live struct {
	State
	// Exists is false if the rest holds only the principal, the ARN to be and what EKS offers.
	Exists bool
	// Blind is set where Kubernetes cannot be read until the run has made a way in.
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
	// Cascades has what goes with each resource that the plan deletes.
	Cascades map[Resource][]guard.Deletion
	// OurMappings are the ARNs that eksflow added to aws-auth.
	OurMappings []string
}

// Held is something that EKS holds.
type Held[T any] struct {
	Spec T
	// ID is its name or ID in EKS.
	ID, ARN, Status string
	CreatedAt       time.Time
	Tags            map[string]string
	Issues          []string
}

// Ours is true of what eksflow created.
func (h Held[T]) Ours() bool { return h.Tags[OwnedTag] == "true" }

// Usable is false of what failed to come up, or is on its way out.
func (h Held[T]) Usable() bool {
	return !slices.Contains([]string{"CREATE_FAILED", "DELETE_FAILED", statusDeleting}, h.Status)
}

// Recorded is an item in the cluster's inventory.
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

func find[T any](held []Held[T], id string) *Held[T] {
	if i := slices.IndexFunc(held, func(h Held[T]) bool { return h.ID == id }); i >= 0 {
		return &held[i]
	}
	return nil
}
