package kube

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksflow/eksflow/workflows/api"
)

// CustomResource is a custom resource that was listed.
type CustomResource struct {
	api.ObjectRef
	// Dependent is set if another listed resource owns it, or if it churns.
	Dependent bool
}

// ListCustomResources returns the cluster's custom resources that match a filter, and the kinds or API groups that
// could not be listed. The filter is told whether the object has a controller's finalizer.
func (c *Client) ListCustomResources(
	ctx context.Context, filter func(ref api.ObjectRef, finalized bool) bool,
) (resources []CustomResource, unlisted []string, err error) {
	kinds, down, err := c.storedKinds()
	if err != nil {
		return nil, nil, err
	}
	kinds = slices.DeleteFunc(kinds, func(kind Definition) bool {
		return !isCustomGroup(kind.Group) || kindChurns(kind.GroupKind)
	})
	found, err := c.listMetadata(ctx, kinds, "", func(info objectInfo) bool {
		return filter(info.ObjectRef, dataReason(info) != "")
	})
	if err != nil {
		return nil, nil, err
	}
	uids := sets.New[types.UID]()
	for _, info := range found.objects {
		uids.Insert(info.uid)
	}
	for _, info := range found.objects {
		owned := slices.ContainsFunc(info.owners, func(owner metav1.OwnerReference) bool { return uids.Has(owner.UID) })
		resources = append(resources, CustomResource{ObjectRef: info.ObjectRef, Dependent: owned || info.churns()})
	}
	slices.SortFunc(resources, func(a, b CustomResource) int { return cmp.Compare(a.Key(), b.Key()) })
	for _, kind := range slices.Concat(found.unlisted, down) {
		unlisted = append(unlisted, nameOfUnlisted(kind))
	}
	return resources, slices.Compact(slices.Sorted(slices.Values(unlisted))), nil
}
