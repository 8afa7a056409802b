package kube

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/eksflow/eksflow/workflows/api"
)

var crdResource = schema.GroupVersionResource{
	Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions",
}

const (
	snapshotGroup      = "snapshot.storage.k8s.io"
	groupSnapshotGroup = "groupsnapshot.storage.k8s.io"
)

// JobKind is the kind of a batch Job.
var JobKind = schema.GroupKind{Group: batchv1.GroupName, Kind: "Job"}

var (
	podKind                   = schema.GroupKind{Kind: "Pod"}
	replicationControllerKind = schema.GroupKind{Kind: "ReplicationController"}
	replicaSetKind            = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
	rolloutKind               = schema.GroupKind{Group: "argoproj.io", Kind: "Rollout"}
	namespaceKind             = schema.GroupKind{Kind: "Namespace"}
	claimKind                 = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	volumeKind                = schema.GroupKind{Kind: "PersistentVolume"}
	statefulSetKind           = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	crdKind                   = schema.GroupKind{Group: crdResource.Group, Kind: "CustomResourceDefinition"}
	xrdKind                   = schema.GroupKind{
		Group: "apiextensions.crossplane.io", Kind: "CompositeResourceDefinition",
	}
	nodeClaimKind = schema.GroupKind{Group: "karpenter.sh", Kind: "NodeClaim"}

	snapshotKinds = sets.New(
		schema.GroupKind{Group: snapshotGroup, Kind: "VolumeSnapshot"},
		schema.GroupKind{Group: groupSnapshotGroup, Kind: "VolumeGroupSnapshot"})
	snapshotContentKinds = sets.New(
		schema.GroupKind{Group: snapshotGroup, Kind: "VolumeSnapshotContent"},
		schema.GroupKind{Group: groupSnapshotGroup, Kind: "VolumeGroupSnapshotContent"})
)

// isCustomGroup reports whether an API group is one that Kubernetes itself does not serve.
func isCustomGroup(group string) bool {
	return !scheme.Scheme.IsGroupRegistered(group) && group != crdResource.Group && group != "apiregistration.k8s.io"
}

// IsCustom reports whether an object is a custom resource.
func IsCustom(ref api.ObjectRef) bool { return isCustomGroup(KindOf(ref).Group) }

// KindOf returns an object's group and kind.
func KindOf(ref api.ObjectRef) schema.GroupKind {
	return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
}

// Definition describes a kind: one that discovery lists, or that a CRD or a Crossplane XRD defines.
type Definition struct {
	schema.GroupKind
	Plural     string
	Namespaced bool
	// Versions are the served versions. A CRD's storage version is first, since it needs no conversion webhook.
	Versions []string
}

// DefinitionsIn returns the kind that a CRD defines, or an XRD's composite and claim. Other objects define none.
func DefinitionsIn(object *Object) (definitions []Definition) {
	kind := object.GroupVersionKind().GroupKind()
	if kind != crdKind && kind != xrdKind {
		return nil
	}
	var served []string
	versions, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "versions")
	items, _ := versions.([]any)
	for _, item := range items {
		version, _ := item.(map[string]any)
		name, _ := version["name"].(string)
		switch {
		case version["served"] != true:
		case version["storage"] == true, version["referenceable"] == true:
			served = slices.Insert(served, 0, name)
		default:
			served = append(served, name)
		}
	}
	scope := stringAt(object, "spec", "scope")
	namespaced := scope == "Namespaced" || scope == "" && object.GetAPIVersion() == xrdKind.Group+"/v2"
	for _, names := range []string{"names", "claimNames"} {
		if defined := stringAt(object, "spec", names, "kind"); defined != "" {
			definitions = append(definitions, Definition{
				GroupKind:  schema.GroupKind{Group: stringAt(object, "spec", "group"), Kind: defined},
				Plural:     stringAt(object, "spec", names, "plural"),
				Namespaced: namespaced || names == "claimNames",
				Versions:   served,
			})
		}
	}
	return definitions
}
