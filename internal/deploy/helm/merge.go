package helm

import (
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/eksflow/eksflow/internal/kube"
)

// Merge is the input of a three-way merge, which brings a live object to what a revision has. Unlike Helm's merge, it
// also compares a custom resource with its live state, and keeps the fields that a controller has taken over.
type Merge struct {
	Live, Target *kube.Object
	// Previous has the object from each revision that may have been applied, oldest first. A field that one of them
	// has and Target lacks is removed.
	Previous []*kube.Object
	// TakeOver removes the fields that the object's previous release or manifest set and Target lacks.
	TakeOver bool
	// SkipMissing does not restore fields that Live lacks, since a patch may have removed them.
	SkipMissing bool
}

// ControllerField is a field that keeps the value that a controller set, although the chart has another.
type ControllerField struct{ Path, Manager string }

// Patch returns the JSON merge patch to send, or nil if nothing changes, and the fields left to controllers.
func (m Merge) Patch() ([]byte, []ControllerField, error) {
	if m.isUnchanged() {
		return nil, nil, nil
	}
	live := m.Live.DeepCopy()
	live.SetManagedFields(nil)
	want := live.DeepCopy().Object
	if m.TakeOver {
		want = m.dropPreviousOwnersFields(want)
	}
	if m.SkipMissing {
		m.Target = m.Target.DeepCopy()
		dropAbsent(m.Target.Object, live.Object)
		m.Previous = []*kube.Object{m.Target}
	}
	originals := m.Previous
	if len(originals) == 0 {
		originals = []*kube.Object{m.Target}
	}
	for _, original := range originals {
		var err error
		want, err = threeWayMerge(original, m.Target, want)
		if err != nil {
			return nil, nil, err
		}
	}
	if reflect.DeepEqual(want, live.Object) {
		return nil, nil, nil
	}
	want, kept := m.keepControllerFields(want)
	if reflect.DeepEqual(want, live.Object) {
		return nil, kept, nil
	}
	patch, err := mergePatch(live.Object, want, live.Object)
	return patch, kept, err
}

// isUnchanged reports whether the live object is still as it was deployed. The merge and its dry run can then be
// skipped.
func (m Merge) isUnchanged() bool {
	edited := slices.ContainsFunc(m.Live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != FieldManager && isManualEdit(entry)
	})
	return !edited && !m.TakeOver && len(m.Previous) == 1 && m.Previous[0] == m.Target &&
		matchesWithDefaults(m.Live.Object, m.Target.Object, scheme.Scheme.Recognizes(m.Target.GroupVersionKind()))
}

// matchesWithDefaults reports whether have is want plus defaulted fields. For a built-in kind it allows for the API
// server dropping empty maps and lists.
func matchesWithDefaults(have, want any, builtIn bool) bool {
	switch want := want.(type) {
	case jsonObject:
		have, present := have.(jsonObject)
		for key := range want {
			if !matchesWithDefaults(have[key], want[key], builtIn) {
				return false
			}
		}
		return present || builtIn
	case []any:
		have, present := have.([]any)
		return (present || builtIn) && slices.EqualFunc(have, want, func(a, b any) bool {
			return matchesWithDefaults(a, b, builtIn)
		})
	}
	return have == want
}

// dropAbsent removes from want the fields that have lacks, and the lists that are shorter in have.
func dropAbsent(want, have jsonObject) {
	for key := range want {
		fields, isMap := want[key].(jsonObject)
		wanted, _ := want[key].([]any)
		present, _ := have[key].([]any)
		switch {
		case have[key] == nil, len(present) < len(wanted):
			delete(want, key)
		case isMap:
			inner, _ := have[key].(jsonObject)
			dropAbsent(fields, inner)
		case len(present) == len(wanted):
			for i := range wanted {
				member, _ := wanted[i].(jsonObject)
				inner, _ := present[i].(jsonObject)
				dropAbsent(member, inner)
			}
		}
	}
}
