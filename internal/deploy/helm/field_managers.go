package helm

import (
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/eksflow/eksflow/internal/kube"
)

// dropPreviousOwnersFields removes the fields that Helm or eksflow own and Target lacks. It cuts each path at the
// first element that Target lacks.
func (m Merge) dropPreviousOwnersFields(want jsonObject) jsonObject {
	for _, entry := range m.Live.GetManagedFields() {
		if entry.Manager != FieldManager && entry.Manager != kube.FieldManager {
			continue
		}
		for _, path := range ownedPaths(entry) {
			for depth := 1; depth <= len(path); depth++ {
				if valueAt(m.Target.Object, path[:depth]) == nil {
					want, _ = setValue(want, path[:depth], nil).(jsonObject)
					break
				}
			}
		}
	}
	return want
}

// keepControllerFields restores the values that controllers have set, except where this update changes the chart's
// value. It also returns the fields to warn about.
func (m Merge) keepControllerFields(want jsonObject) (_ jsonObject, kept []ControllerField) {
	for _, entry := range m.Live.GetManagedFields() {
		if !isController(entry) {
			continue
		}
		for _, path := range ownedPaths(entry) {
			have := valueAt(m.Live.Object, path)
			target := valueAt(m.Target.Object, path)
			if have == nil || reflect.DeepEqual(have, valueAt(want, path)) || m.targetChanges(path) {
				continue
			}
			whole := m.truncateAtAddedElement(path)
			want, _ = setValue(want, whole, runtime.DeepCopyJSONValue(valueAt(m.Live.Object, whole))).(jsonObject)
			if isSet(target) && !matchesWithDefaults(have, target, true) && !isExpectedOwner(entry, path) {
				kept = append(kept, ControllerField{
					Path: strings.TrimPrefix(path.String(), "."), Manager: entry.Manager,
				})
			}
		}
	}
	return want, kept
}

func isSet(value any) bool {
	list, isList := value.([]any)
	return value != nil && value != "" && (!isList || len(list) > 0)
}

// truncateAtAddedElement cuts a path at the first list element that the chart has never had.
func (m Merge) truncateAtAddedElement(path fieldpath.Path) fieldpath.Path {
	for i, step := range path {
		member := path[:i+1]
		if step.Key != nil && len(m.Previous) > 0 &&
			valueAt(m.Previous[0].Object, member) == nil && valueAt(m.Target.Object, member) == nil {
			return member
		}
	}
	return path
}

// targetChanges reports whether Target gives a field a new value.
func (m Merge) targetChanges(path fieldpath.Path) bool {
	target := valueAt(m.Target.Object, path)
	return len(m.Previous) > 0 && target != nil && !reflect.DeepEqual(target, valueAt(m.Previous[0].Object, path))
}

// manualManagers are prefixes of the field managers of tools for editing objects by hand.
var manualManagers = []string{
	"kubectl", "k9s", "helm", "curl", "dashboard", "headlamp", "lens", "freelens", "node-fetch", "mozilla",
	"openapi-generator", "before-first-apply", "unknown",
}

func isManualEdit(entry metav1.ManagedFieldsEntry) bool {
	return slices.ContainsFunc(manualManagers, func(tool string) bool {
		return strings.HasPrefix(strings.ToLower(entry.Manager), tool)
	})
}

func isController(entry metav1.ManagedFieldsEntry) bool {
	return entry.Subresource != "status" && entry.Manager != kube.FieldManager && !isManualEdit(entry)
}

// isExpectedOwner reports whether another owner is normal for the field: an autoscaler, a CA injector, or one of the
// file's own patches.
func isExpectedOwner(entry metav1.ManagedFieldsEntry, path fieldpath.Path) bool {
	name := path.String()
	return entry.Subresource == "scale" || name == ".spec.replicas" || strings.HasSuffix(name, ".caBundle") ||
		strings.HasPrefix(entry.Manager, kube.FieldManager)
}
