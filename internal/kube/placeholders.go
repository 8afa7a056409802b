package kube

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// DropPlaceholders removes the empty fields that a manifest leaves for a controller to fill: an aggregated role's
// rules, and a caBundle that is injected. If they were sent, every apply would conflict with that controller.
func DropPlaceholders(object *Object) {
	switch kind := object.GroupVersionKind(); {
	case kind.Group == "rbac.authorization.k8s.io" && object.Object["aggregationRule"] != nil:
		unstructured.RemoveNestedField(object.Object, "rules")
	case slices.Contains([]string{"admissionregistration.k8s.io", "apiregistration.k8s.io", crdKind.Group}, kind.Group):
		dropEmptyBundles(object.Object)
	}
}

func dropEmptyBundles(node any) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			dropEmptyBundles(item)
		}
	case map[string]any:
		// Kubebuilder's placeholder is a line break, in base64.
		if node["caBundle"] == "" || node["caBundle"] == "Cg==" {
			delete(node, "caBundle")
		}
		for _, value := range node {
			dropEmptyBundles(value)
		}
	}
}
