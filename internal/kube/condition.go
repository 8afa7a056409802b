package kube

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/eksflow/eksflow/workflows/api"
)

// WhyConditionIsNotMet is empty if a condition is True for the object's present spec, and otherwise says why not. As
// in kubectl wait, the type's case does not matter.
func WhyConditionIsNotMet(object *Object, kind string) string {
	if observed, ok := observedGeneration(object); ok && observed != object.GetGeneration() {
		return fmt.Sprintf("its controller has not seen generation %d yet", object.GetGeneration())
	}
	for _, c := range conditionsOf(object) {
		switch {
		case !strings.EqualFold(c.kind, kind):
		case c.status == string(corev1.ConditionTrue):
			return ""
		default:
			return withMessage("it is "+c.status, c.message)
		}
	}
	return "it has no such condition"
}

// IsWorkload reports whether an object is a Deployment, a StatefulSet or a DaemonSet.
func IsWorkload(object *Object) bool {
	kind := object.GroupVersionKind()
	return kind.Group == "apps" && (kind.Kind == "Deployment" || kind.Kind == "StatefulSet" || kind.Kind == "DaemonSet")
}

// WhyNotRolledOut is empty unless an object is a workload whose pods are not all current and available.
func WhyNotRolledOut(object *Object) string {
	if !IsWorkload(object) {
		return ""
	}
	// Only a pod's readiness can be an error.
	why, _ := whyBuiltInUnready(api.ObjectRef{APIVersion: object.GetAPIVersion(), Kind: object.GetKind()}, object)
	return why
}
