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
type Update struct {
	Live, Target *kube.Object
	// Previous has the object from each revision that may have been applied, oldest first. A field that one of them
	// has and Target lacks is removed.
	Earlier []*kube.Object
	// TakeOver removes the fields that the object's previous release or manifest set and Target lacks.
	TakeOver bool
	// SkipMissing does not restore fields that Live lacks, since a patch may have removed them.
	LeaveRemoved bool
}

// ControllerField is a field that keeps the value that a controller set, although the chart has another.
type Yielded struct{ Path, Manager string }

// Patch returns the JSON merge patch to send, or nil if nothing changes, and the fields left to controllers.
func (u Update) Patch() ([]byte, []Yielded, error) {
	if u.isUntouched() {
		return nil, nil, nil
	}
	live := u.Live.DeepCopy()
	live.SetManagedFields(nil)
	want := live.DeepCopy().Object
	if u.TakeOver {
		want = u.withoutPreviousOwners(want)
	}
	if u.LeaveRemoved {
		u.Target = u.Target.DeepCopy()
		dropAbsent(u.Target.Object, live.Object)
		u.Earlier = []*kube.Object{u.Target}
	}
	originals := u.Earlier
	if len(originals) == 0 {
		originals = []*kube.Object{u.Target}
	}
	for _, original := range originals {
		var err error
		want, err = threeWay(original, u.Target, want)
		if err != nil {
			return nil, nil, err
		}
	}
	if reflect.DeepEqual(want, live.Object) {
		return nil, nil, nil
	}
	want, yielded := u.yieldToControllers(want)
	if reflect.DeepEqual(want, live.Object) {
		return nil, yielded, nil
	}
	patch, err := mergePatch(live.Object, want, live.Object)
	return patch, yielded, err
}

// isUnchanged reports whether the live object is still as it was deployed. The merge and its dry run can then be
// skipped.
func (u Update) isUntouched() bool {
	edited := slices.ContainsFunc(u.Live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != FieldManager && isByHand(entry)
	})
	return !edited && !u.TakeOver && len(u.Earlier) == 1 && u.Earlier[0] == u.Target &&
		matches(u.Live.Object, u.Target.Object, scheme.Scheme.Recognizes(u.Target.GroupVersionKind()))
}

// matchesWithDefaults reports whether have is want plus defaulted fields. For a built-in kind it allows for the API
// server dropping empty maps and lists.
func matches(have, want any, builtIn bool) bool {
	switch want := want.(type) {
	case tree:
		have, present := have.(tree)
		for key := range want {
			if !matches(have[key], want[key], builtIn) {
				return false
			}
		}
		return present || builtIn
	case []any:
		have, present := have.([]any)
		return (present || builtIn) && slices.EqualFunc(have, want, func(a, b any) bool { return matches(a, b, builtIn) })
	}
	return have == want
}

// dropAbsent removes from want the fields that have lacks, and the lists that are shorter in have.
func dropAbsent(want, have tree) {
	for key := range want {
		fields, isMap := want[key].(tree)
		wanted, _ := want[key].([]any)
		present, _ := have[key].([]any)
		switch {
		case have[key] == nil, len(present) < len(wanted):
			delete(want, key)
		case isMap:
			inner, _ := have[key].(tree)
			dropAbsent(fields, inner)
		case len(present) == len(wanted):
			for i := range wanted {
				member, _ := wanted[i].(tree)
				inner, _ := present[i].(tree)
				dropAbsent(member, inner)
			}
		}
	}
}
