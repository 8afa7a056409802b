package kube

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/eksflow/eksflow/workflows/api"
)

// Takeover moves the ownership of an object's fields from earlier field managers to eksflow. Without it, server-side
// apply reports a change to such a field as a conflict, and leaves the field in place when the manifest drops it.
type Takeover struct {
	live *Object
	// taken has the fields that each of live's managedFields entries gives up.
	taken map[int]*fieldpath.Set
}

// NewTakeover plans a takeover of every field of the given managers. It returns nil if they have none.
func NewTakeover(live *Object, managers []string) *Takeover {
	return buildTakeover(live, managers, func(fields *fieldpath.Set) *fieldpath.Set { return fields })
}

// NewSharedTakeover plans a takeover of only the fields that the given managers share with eksflow. It
// returns nil if there are none.
func NewSharedTakeover(live *Object, managers []string) *Takeover {
	entries := live.GetManagedFields()
	own := slices.IndexFunc(entries, isOwnEntry)
	if own < 0 {
		return nil
	}
	return buildTakeover(live, managers, func(fields *fieldpath.Set) *fieldpath.Set {
		return fields.Intersection(fieldsOf(entries[own]))
	})
}

func buildTakeover(live *Object, managers []string, pick func(*fieldpath.Set) *fieldpath.Set) *Takeover {
	t := &Takeover{live: live, taken: map[int]*fieldpath.Set{}}
	for i, entry := range live.GetManagedFields() {
		if entry.Subresource != "" || isOwnEntry(entry) || !slices.Contains(managers, entry.Manager) {
			continue
		}
		if fields := pick(fieldsOf(entry)); !fields.Empty() {
			t.taken[i] = fields
		}
	}
	if len(t.taken) == 0 {
		return nil
	}
	return t
}

func isOwnEntry(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply &&
		entry.Subresource == ""
}

func fieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	fields := &fieldpath.Set{}
	if entry.FieldsV1 != nil {
		_ = fields.FromJSON(entry.FieldsV1.GetRawReader()) // The API server wrote it.
	}
	return fields
}

// Managers lists the field managers that give up fields.
func (t *Takeover) Managers() (names []string) {
	for i, entry := range t.live.GetManagedFields() {
		if t.taken[i] != nil && !slices.Contains(names, entry.Manager) {
			names = append(names, entry.Manager)
		}
	}
	slices.Sort(names)
	return names
}

// DryRunTakeover returns the result of applying an object after the takeover. A dry run cannot include the takeover,
// so this forces the conflicts that it would resolve, removes the fields that the apply would then drop, and sends the
// result as a dry run.
func (c *Client) DryRunTakeover(
	ctx context.Context, t *Takeover, ref api.ObjectRef, object *Object, force bool,
) (*Object, error) {
	after, err := c.Apply(ctx, ref, object, WriteOptions{DryRun: true, Force: force})
	if t.resolvesConflict(err) {
		after, err = c.Apply(ctx, ref, object, WriteOptions{DryRun: true, Force: true})
	}
	switch {
	case apierrors.IsInvalid(err):
		// The old fields may be what is invalid: an old probe's handler cannot be combined with a new one's.
		after = t.live.DeepCopy()
		removeFields(after.Object, t.takenFields(), t.keptFields(nil))
		mergeInto(after.Object, object.DeepCopy().Object)
	case err != nil:
		return nil, err
	case !removeFields(after.Object, t.takenFields(), t.keptFields(after)):
		return after, nil
	}
	patch, err := mergePatch(t.live, after)
	if err != nil {
		return nil, err
	}
	return c.Patch(ctx, ref, types.MergePatchType, patch, WriteOptions{DryRun: true})
}

// resolvesConflict reports whether an error is a conflict only over fields that are taken over.
func (t *Takeover) resolvesConflict(refusal error) bool {
	refused, ok := errors.AsType[*apierrors.StatusError](refusal)
	if !ok || !IsFieldConflict(refusal) {
		return false
	}
	takenFrom := map[string][]string{}
	for i, entry := range t.live.GetManagedFields() {
		if fields := t.taken[i]; fields != nil {
			fields.Iterate(func(path fieldpath.Path) {
				takenFrom[path.String()] = append(takenFrom[path.String()], strconv.Quote(entry.Manager))
			})
		}
	}
	return !slices.ContainsFunc(refused.Status().Details.Causes, func(cause metav1.StatusCause) bool {
		return !slices.ContainsFunc(takenFrom[cause.Field], func(manager string) bool {
			return strings.Contains(cause.Message, manager)
		})
	})
}

// takenFields returns all fields that are taken over.
func (t *Takeover) takenFields() *fieldpath.Set {
	all := &fieldpath.Set{}
	for _, fields := range t.taken {
		all = all.Union(fields)
	}
	return all
}

// keptFields returns the fields that other managers keep, and those that eksflow owns in applied, unless that is nil.
func (t *Takeover) keptFields(applied *Object) *fieldpath.Set {
	all := &fieldpath.Set{}
	for i, entry := range t.live.GetManagedFields() {
		if t.taken[i] != nil {
			all = all.Union(fieldsOf(entry).Difference(t.taken[i]))
		} else if !isOwnEntry(entry) {
			all = all.Union(fieldsOf(entry))
		}
	}
	if applied != nil {
		for _, entry := range applied.GetManagedFields() {
			if isOwnEntry(entry) {
				all = all.Union(fieldsOf(entry))
			}
		}
	}
	return all
}

// mergePatch returns the patch from one object to another, without the fields that the API server maintains.
func mergePatch(from, to *Object) ([]byte, error) {
	var encoded [2][]byte
	for i, object := range []*Object{from.DeepCopy(), to.DeepCopy()} {
		delete(object.Object, "status")
		for _, field := range []string{"managedFields", "resourceVersion", "generation"} {
			unstructured.RemoveNestedField(object.Object, "metadata", field)
		}
		data, err := object.MarshalJSON()
		if err != nil {
			return nil, err
		}
		encoded[i] = data
	}
	return jsonmergepatch.CreateThreeWayJSONMergePatch(encoded[0], encoded[1], encoded[0])
}

// TakeOverFields rewrites the object's managedFields and nothing else. It fails with a conflict if the
// object has changed.
func (c *Client) TakeOverFields(ctx context.Context, t *Takeover, ref api.ObjectRef) error {
	earlier := t.live.GetManagedFields()
	template := slices.IndexFunc(earlier, isOwnEntry)
	if template < 0 {
		template = slices.Min(slices.Collect(maps.Keys(t.taken)))
	}
	own := earlier[template]
	own.Manager = FieldManager
	own.Operation = metav1.ManagedFieldsOperationApply
	ownFields := fieldsOf(own)
	var entries []metav1.ManagedFieldsEntry
	for i, entry := range earlier {
		switch taken := t.taken[i]; {
		case isOwnEntry(entry):
		case taken == nil:
			entries = append(entries, entry)
		default:
			// An entry has one API version, so fields of another version are released but not taken.
			if entry.APIVersion == own.APIVersion {
				ownFields = ownFields.Union(taken)
			}
			if rest := fieldsOf(entry).Difference(taken); !rest.Empty() {
				entries = append(entries, withFields(entry, rest))
			}
		}
	}
	metadata := metav1.ObjectMeta{
		ResourceVersion: t.live.GetResourceVersion(), ManagedFields: append(entries, withFields(own, ownFields)),
	}
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metadata})
	if err != nil {
		return err
	}
	_, err = c.Patch(ctx, ref, types.MergePatchType, patch, WriteOptions{})
	return err
}

func withFields(entry metav1.ManagedFieldsEntry, fields *fieldpath.Set) metav1.ManagedFieldsEntry {
	encoded, _ := fields.ToJSON() // Its paths were decoded from JSON.
	entry.FieldsV1 = &metav1.FieldsV1{}
	entry.FieldsV1.SetRawBytes(encoded)
	return entry
}
