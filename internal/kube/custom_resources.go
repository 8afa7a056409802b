package kube

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/eksflow/eksflow/internal/spec"
)

// CustomResource is one that CustomResources found.
type CustomResource struct {
	spec.ObjectRef
	// Dependent is set if another of those found owns it, or if it comes and goes by itself.
	Dependent bool
}

// CustomResources returns the custom resources that a test picks, from the whole cluster, and the kinds or API groups
// that could not be listed. The test is told whether a controller's finalizer is on the object.
func (c *Client) CustomResources(
	ctx context.Context, picks func(ref spec.ObjectRef, finalized bool) bool,
) (picked []CustomResource, unlisted []string, err error) {
	kinds, down, err := c.storedKinds()
	if err != nil {
		return nil, nil, err
	}
	kinds = slices.DeleteFunc(kinds, func(kind Definition) bool { return !IsCustomGroup(kind.Group) || kindChurns(kind.GroupKind) })
	found, err := c.list(ctx, kinds, "", func(m member) bool { return picks(m.ObjectRef, dataIn(m) != "") })
	if err != nil {
		return nil, nil, err
	}
	uids := sets.New[types.UID]()
	for _, m := range found.members {
		uids.Insert(m.uid)
	}
	for _, m := range found.members {
		owned := slices.ContainsFunc(m.owners, func(owner metav1.OwnerReference) bool { return uids.Has(owner.UID) })
		picked = append(picked, CustomResource{ObjectRef: m.ObjectRef, Dependent: owned || m.churns()})
	}
	slices.SortFunc(picked, func(a, b CustomResource) int { return cmp.Compare(a.Key(), b.Key()) })
	for _, kind := range slices.Concat(found.unlisted, down) {
		unlisted = append(unlisted, nameOfUnlisted(kind))
	}
	return picked, slices.Compact(slices.Sorted(slices.Values(unlisted))), nil
}
