package helm

import (
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/eksflow/eksflow/internal/kube"
)

// Update brings a live object to what a revision has. It is Helm's three-way merge, except that it also
// compares a custom resource with its live state, and leaves the fields that a controller has taken over.
type Update struct {
	Live, Target *kube.Object
	// Earlier is the object in each revision that may have been applied, the oldest first. A field that one of
	// them has, and Target lacks, is removed.
	Earlier []*kube.Object
	// TakeOver removes the fields that the object's previous release or manifest set, and Target lacks.
	TakeOver bool
	// LeaveRemoved does not put back what Live lacks, since a patch may have removed it.
	LeaveRemoved bool
}

// Yielded is a field that stays as a controller has set it, and not as the chart has it.
type Yielded struct{ Path, Manager string }

// Patch returns the JSON merge patch to send, or nil if there is nothing to change.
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
		if want, err = threeWay(original, u.Target, want); err != nil {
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

// isUntouched spares the merge, and the dry run that follows it, for an object that is as it was deployed.
func (u Update) isUntouched() bool {
	edited := slices.ContainsFunc(u.Live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != FieldManager && isByHand(entry)
	})
	return !edited && !u.TakeOver && len(u.Earlier) == 1 && u.Earlier[0] == u.Target &&
		matches(u.Live.Object, u.Target.Object, scheme.Scheme.Recognizes(u.Target.GroupVersionKind()))
}

// matches is true if have is want with defaults filled in. A built-in kind does not keep empty maps and lists.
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

// dropAbsent removes from want the fields that have lacks, and the lists of which it has fewer members.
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
