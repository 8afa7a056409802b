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

	"github.com/eksflow/eksflow/internal/spec"
)

// Takeover moves an object's fields from the clients that wrote it earlier to eksflow. Without it, server-side apply
// calls a change to such a field a conflict, and leaves the field in place when the manifest drops it.
type Takeover struct {
	live *Object
	// taken has the fields that each of live's managedFields entries gives up.
	taken map[int]*fieldpath.Set
}

// TakeAll takes every field of the given managers. It returns nil if they have none.
func TakeAll(live *Object, managers []string) *Takeover {
	return newTakeover(live, managers, func(fields *fieldpath.Set) *fieldpath.Set { return fields })
}

// TakeShared takes only the fields that the given managers share with eksflow. It returns nil if there are none.
func TakeShared(live *Object, managers []string) *Takeover {
	entries := live.GetManagedFields()
	own := slices.IndexFunc(entries, isOwnEntry)
	if own < 0 {
		return nil
	}
	return newTakeover(live, managers, func(fields *fieldpath.Set) *fieldpath.Set { return fields.Intersection(fieldsOf(entries[own])) })
}

func newTakeover(live *Object, managers []string, pick func(*fieldpath.Set) *fieldpath.Set) *Takeover {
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
	return entry.Manager == FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == ""
}

func fieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	fields := &fieldpath.Set{}
	if entry.FieldsV1 != nil {
		_ = fields.FromJSON(entry.FieldsV1.GetRawReader()) // The API server wrote it.
	}
	return fields
}

// Managers names those who give up fields.
func (t *Takeover) Managers() (names []string) {
	for i, entry := range t.live.GetManagedFields() {
		if t.taken[i] != nil && !slices.Contains(names, entry.Manager) {
			names = append(names, entry.Manager)
		}
	}
	slices.Sort(names)
	return names
}

// DryRunTakeover returns what applying an object would give after the takeover, which a dry run cannot include.
// So it forces the conflicts that the takeover would end, removes what the apply would then drop, and tries that.
func (c *Client) DryRunTakeover(ctx context.Context, t *Takeover, ref spec.ObjectRef, object *Object, force bool) (*Object, error) {
	after, err := c.Apply(ctx, ref, object, WriteOptions{DryRun: true, Force: force})
	if t.ends(err) {
		after, err = c.Apply(ctx, ref, object, WriteOptions{DryRun: true, Force: true})
	}
	switch {
	case apierrors.IsInvalid(err):
		// The earlier fields may be what is in the way, as an old probe's handler is of a new one.
		after = t.live.DeepCopy()
		removeFields(after.Object, t.fields(), t.remaining(nil))
		overlay(after.Object, object.DeepCopy().Object)
	case err != nil:
		return nil, err
	case !removeFields(after.Object, t.fields(), t.remaining(after)):
		return after, nil
	}
	patch, err := mergePatch(t.live, after)
	if err != nil {
		return nil, err
	}
	return c.Patch(ctx, ref, types.MergePatchType, patch, WriteOptions{DryRun: true})
}

// ends is true of a conflict that is only with fields that are taken.
func (t *Takeover) ends(refusal error) bool {
	refused, ok := errors.AsType[*apierrors.StatusError](refusal)
	if !ok || !apierrors.HasStatusCause(refusal, metav1.CauseTypeFieldManagerConflict) {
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
		return !slices.ContainsFunc(takenFrom[cause.Field], func(manager string) bool { return strings.Contains(cause.Message, manager) })
	})
}

// fields are all that are taken.
func (t *Takeover) fields() *fieldpath.Set {
	all := &fieldpath.Set{}
	for _, fields := range t.taken {
		all = all.Union(fields)
	}
	return all
}

// remaining are the fields that other managers keep, and those that eksflow has in applied, if that is given.
func (t *Takeover) remaining(applied *Object) *fieldpath.Set {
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

// mergePatch turns from into to, but for what the API server keeps itself.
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

// TakeOver rewrites the object's managedFields and nothing else. It fails with a conflict if the object has changed.
func (c *Client) TakeOver(ctx context.Context, t *Takeover, ref spec.ObjectRef) error {
	earlier := t.live.GetManagedFields()
	model := slices.IndexFunc(earlier, isOwnEntry)
	if model < 0 {
		model = slices.Min(slices.Collect(maps.Keys(t.taken)))
	}
	own := earlier[model]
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
			// One entry has one API version, so the paths of any other are only given up.
			if entry.APIVersion == own.APIVersion {
				ownFields = ownFields.Union(taken)
			}
			if rest := fieldsOf(entry).Difference(taken); !rest.Empty() {
				entries = append(entries, withFields(entry, rest))
			}
		}
	}
	metadata := metav1.ObjectMeta{ResourceVersion: t.live.GetResourceVersion(), ManagedFields: append(entries, withFields(own, ownFields))}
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
