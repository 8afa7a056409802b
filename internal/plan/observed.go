package plan

import (
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/workflows/api"
)

// Observed is a resource as EKS describes it.
type Observed[T any] struct {
	// Spec is the resource as a cluster file would give it. The Name of a replacement is the one in the file.
	Spec T
	// ID is its name or ID in EKS.
	ID, ARN, Status string
	CreatedAt       time.Time
	Tags            map[string]string
	Issues          []string
}

// Statuses that node groups and add-ons share.
const (
	StatusActive   = "ACTIVE"
	StatusDeleting = "DELETING"
)

// IsOwned reports whether eksflow created the resource.
func (o Observed[T]) IsOwned() bool { return o.Tags[spec.OwnedTag] == "true" }

// IsUsable reports whether the resource has neither failed nor started deleting.
func (o Observed[T]) IsUsable() bool {
	return !slices.Contains([]string{"CREATE_FAILED", "DELETE_FAILED", StatusDeleting}, o.Status)
}

// FindObserved returns the element of resources that has an ID, or nil.
func FindObserved[T any](resources []Observed[T], id string) *Observed[T] {
	if i := slices.IndexFunc(resources, func(o Observed[T]) bool { return o.ID == id }); i >= 0 {
		return &resources[i]
	}
	return nil
}

// IDs returns the IDs of resources.
func IDs[T any](resources []Observed[T]) (ids []string) {
	for _, resource := range resources {
		ids = append(ids, resource.ID)
	}
	return ids
}

// DesiredSize returns how many nodes a managed node group should have now.
func DesiredSize(group Observed[api.NodeGroup]) int {
	return int(ptr.Deref(group.Spec.ScalingConfig.DesiredSize, 0))
}
