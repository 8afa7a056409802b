package helm

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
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

// threeWay merges as Helm does: lists of built-in kinds by their keys, and other lists as a whole.
func threeWay(original, target *kube.Object, live tree) (tree, error) {
	if typed, err := scheme.Scheme.New(target.GroupVersionKind()); err == nil {
		// A strategic merge muddles members that share its key, such as a port for both TCP and UDP.
		if merged, err := strategicMerge(original.Object, target.Object, live, typed); err == nil && covers(merged, target.Object) {
			return merged, nil
		}
	}
	body, err := mergePatch(original.Object, target.Object, live)
	if err != nil {
		return nil, err
	}
	var patch tree
	if err := utiljson.Unmarshal(body, &patch); err != nil {
		return nil, err
	}
	return overlay(live, patch), nil
}

func strategicMerge(original, target, live tree, typed runtime.Object) (merged tree, err error) {
	schema, err := strategicpatch.NewPatchMetaFromStruct(typed)
	if err != nil {
		return nil, err
	}
	documents, err := encode(original, target, live)
	if err != nil {
		return nil, err
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(documents[0], documents[1], documents[2], schema, true)
	if err != nil {
		return nil, err
	}
	result, err := strategicpatch.StrategicMergePatchUsingLookupPatchMeta(documents[2], patch, schema)
	if err != nil {
		return nil, err
	}
	return merged, utiljson.Unmarshal(result, &merged)
}

func mergePatch(original, target, live tree) ([]byte, error) {
	documents, err := encode(original, target, live)
	if err != nil {
		return nil, err
	}
	return jsonmergepatch.CreateThreeWayJSONMergePatch(documents[0], documents[1], documents[2])
}

func encode(trees ...tree) (documents [][]byte, err error) {
	for _, t := range trees {
		document, failure := json.Marshal(t)
		documents, err = append(documents, document), errors.Join(err, failure)
	}
	return documents, err
}

// overlay applies a JSON merge patch, in place.
func overlay(base, patch tree) tree {
	if base == nil {
		base = tree{}
	}
	for key, value := range patch {
		switch value := value.(type) {
		case nil:
			delete(base, key)
		case tree:
			below, _ := base[key].(tree)
			base[key] = overlay(below, value)
		default:
			base[key] = value
		}
	}
	return base
}

// covers is true if have holds all that want does.
func covers(have, want any) bool {
	switch want := want.(type) {
	case tree:
		have, _ := have.(tree)
		for key := range want {
			if !covers(have[key], want[key]) {
				return false
			}
		}
		return true
	case []any:
		have, _ := have.([]any)
		return !slices.ContainsFunc(want, func(wanted any) bool {
			return !slices.ContainsFunc(have, func(member any) bool { return covers(member, wanted) })
		})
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
