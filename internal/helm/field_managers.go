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
func (u Update) withoutPreviousOwners(want tree) tree {
	for _, entry := range u.Live.GetManagedFields() {
		if entry.Manager != FieldManager && entry.Manager != kube.FieldManager {
			continue
		}
		for _, path := range pathsOf(entry) {
			for depth := 1; depth <= len(path); depth++ {
				if valueAt(u.Target.Object, path[:depth]) == nil {
					want, _ = withValue(want, path[:depth], nil).(tree)
					break
				}
			}
		}
	}
	return want
}

// keepControllerFields restores the values that controllers have set, except where this update changes the chart's
// value. It also returns the fields to warn about.
func (u Update) yieldToControllers(want tree) (_ tree, yielded []Yielded) {
	for _, entry := range u.Live.GetManagedFields() {
		if !isController(entry) {
			continue
		}
		for _, path := range pathsOf(entry) {
			have := valueAt(u.Live.Object, path)
			target := valueAt(u.Target.Object, path)
			if have == nil || reflect.DeepEqual(have, valueAt(want, path)) || u.changes(path) {
				continue
			}
			whole := u.addedMember(path)
			want, _ = withValue(want, whole, runtime.DeepCopyJSONValue(valueAt(u.Live.Object, whole))).(tree)
			if isSet(target) && !matches(have, target, true) && !isExpected(entry, path) {
				yielded = append(yielded, Yielded{Path: strings.TrimPrefix(path.String(), "."), Manager: entry.Manager})
			}
		}
	}
	return want, yielded
}

func isSet(value any) bool {
	list, isList := value.([]any)
	return value != nil && value != "" && (!isList || len(list) > 0)
}

// truncateAtAddedElement cuts a path at the first list element that the chart has never had.
func (u Update) addedMember(path fieldpath.Path) fieldpath.Path {
	for i, step := range path {
		member := path[:i+1]
		if step.Key != nil && len(u.Earlier) > 0 &&
			valueAt(u.Earlier[0].Object, member) == nil && valueAt(u.Target.Object, member) == nil {
			return member
		}
	}
	return path
}

// targetChanges reports whether Target gives a field a new value.
func (u Update) changes(path fieldpath.Path) bool {
	target := valueAt(u.Target.Object, path)
	return len(u.Earlier) > 0 && target != nil && !reflect.DeepEqual(target, valueAt(u.Earlier[0].Object, path))
}

// manualManagers are prefixes of the field managers of tools for editing objects by hand.
var byHand = []string{
	"kubectl", "k9s", "helm", "curl", "dashboard", "headlamp", "lens", "freelens", "node-fetch", "mozilla",
	"openapi-generator", "before-first-apply", "unknown",
}

func isByHand(entry metav1.ManagedFieldsEntry) bool {
	return slices.ContainsFunc(byHand, func(tool string) bool { return strings.HasPrefix(strings.ToLower(entry.Manager), tool) })
}

func isController(entry metav1.ManagedFieldsEntry) bool {
	return entry.Subresource != "status" && entry.Manager != kube.FieldManager && !isByHand(entry)
}

// isExpectedOwner reports whether another owner is normal for the field: an autoscaler, a CA injector, or one of the
// file's own patches.
func isExpected(entry metav1.ManagedFieldsEntry, path fieldpath.Path) bool {
	name := path.String()
	return entry.Subresource == "scale" || name == ".spec.replicas" || strings.HasSuffix(name, ".caBundle") ||
		strings.HasPrefix(entry.Manager, kube.FieldManager)
}
