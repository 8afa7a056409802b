package kube

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/eksflow/eksflow/workflows/api"
)

// UpdateMayDelete reports whether updating an object of this kind can delete anything.
func UpdateMayDelete(ref api.ObjectRef) bool {
	kind := KindOf(ref)
	return kind == statefulSetKind || kind == volumeKind || kind == crdKind
}

// UpdateDeletions returns what is lost when live is updated to after, the result of a dry run. It makes no request
// unless something is lost. The delete guard cannot see such a deletion, so the caller must check it before writing.
func (c *Client) UpdateDeletions(ctx context.Context, live, after *Object) ([]api.Deletion, error) {
	self := GuardRef(live)
	walk := c.newCascade()
	// The object is not deleted. It is the root only so that the others name it in Via.
	walk.deletions = []api.Deletion{{ResourceRef: self}}
	var err error
	switch live.GroupVersionKind().GroupKind() {
	case statefulSetKind:
		if stringAt(after, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled") == "Delete" {
			err = walk.addClaims(ctx, self.Namespace, claimNames(live).Difference(claimNames(after)))
		}
	case volumeKind:
		if stringAt(live, "status", "phase") == string(corev1.VolumeReleased) && !reclaimDeletesData(live) &&
			reclaimDeletesData(after) {
			return []api.Deletion{
				{ResourceRef: self, Data: "it is a released volume, and its policy would no longer be Retain"},
			}, nil
		}
	case crdKind:
		return c.unservedObjects(ctx, live, after)
	}
	return walk.deletions[1:], err
}

// unservedObjects lists the objects that become unreadable when their CRD stops serving every version. The API server
// itself refuses to drop a version in which objects are stored.
func (c *Client) unservedObjects(ctx context.Context, live, after *Object) ([]api.Deletion, error) {
	before := DefinitionsIn(live)
	if len(before[0].Versions) == 0 || len(DefinitionsIn(after)[0].Versions) > 0 {
		return nil, nil
	}
	found, err := c.listMetadata(ctx, before, "", func(objectInfo) bool { return true })
	crd := GuardRef(live)
	if len(found.unlisted) > 0 {
		return []api.Deletion{
			{ResourceRef: crd, Data: "it would serve no version, and its objects could not be listed"},
		}, err
	}
	var lost []api.Deletion
	for _, info := range found.objects {
		lost = append(lost, api.Deletion{
			ResourceRef: info.guardRef(), Via: crd.String(), Data: "its CRD would serve no version to read it in",
		})
	}
	return lost, err
}

// claimNames returns the names of the claims that a StatefulSet's pods use.
func claimNames(object *Object) sets.Set[string] {
	var set appsv1.StatefulSet
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &set) // The API server has validated it.
	first := ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start
	names := sets.New[string]()
	for _, template := range set.Spec.VolumeClaimTemplates {
		for i := range ptr.Deref(set.Spec.Replicas, 1) {
			names.Insert(fmt.Sprintf("%s-%s-%d", template.Name, set.Name, first+i))
		}
	}
	return names
}
