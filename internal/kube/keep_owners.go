package kube

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/eksflow/eksflow/workflows/api"
)

const (
	// editManager owns the fields of an edit between its two writes.
	editManager = "eksflow-edit"
	// ownersAnnotation has the fields' earlier owners for that time, so that any later edit can return them.
	ownersAnnotation = "eksflow.io/field-owners"
)

// EditKeepingOwners edits an object, and leaves the field at path with the managers that had it. Whatever else the edit
// adds has no owner. The API server gives a changed field to the writer, so a second write returns it. The edit may be
// called again on its own result. An object that does not exist is ignored.
func (c *Client) EditKeepingOwners(
	ctx context.Context, ref api.ObjectRef, path []string, edit func(*Object) error,
) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := c.Get(ctx, ref)
		if live == nil {
			return err
		}
		if live, err = c.returnFields(ctx, ref, live); err != nil {
			return err
		}
		edited := live.DeepCopy()
		if err := edit(edited); err != nil || reflect.DeepEqual(live, edited) {
			return err
		}
		owners, err := json.Marshal(OwnersOf(live, path))
		if err != nil {
			return err
		}
		SetAnnotation(edited, ownersAnnotation, string(owners))
		if live, err = c.patchUnlessChanged(ctx, ref, live, edited, nil); err != nil {
			return err
		}
		_, err = c.returnFields(ctx, ref, live)
		return err
	})
}

// HasUnfinishedEdit reports whether an EditKeepingOwners has yet to return an object's fields.
func HasUnfinishedEdit(object metav1.Object) bool {
	return object.GetAnnotations()[ownersAnnotation] != ""
}

// OwnersOf returns the managedFields entries that own the field at a path, each reduced to that field.
func OwnersOf(object metav1.Object, path []string) (owners []metav1.ManagedFieldsEntry) {
	var field fieldpath.Path
	for _, name := range path {
		field = append(field, fieldpath.PathElement{FieldName: &name})
	}
	for _, entry := range object.GetManagedFields() {
		if fieldsOf(entry).Has(field) {
			owners = append(owners, withFields(entry, fieldpath.NewSet(field)))
		}
	}
	return owners
}

// SetAnnotation sets an annotation, or removes it if the value is empty.
func SetAnnotation(object *Object, key, value string) {
	if value == "" {
		unstructured.RemoveNestedField(object.Object, "metadata", "annotations", key)
		return
	}
	metadata := metav1.ObjectMeta{Annotations: object.GetAnnotations()}
	metav1.SetMetaDataAnnotation(&metadata, key, value)
	object.SetAnnotations(metadata.Annotations)
}

// returnFields finishes an edit. A field that somebody has written since stays theirs.
func (c *Client) returnFields(ctx context.Context, ref api.ObjectRef, live *Object) (*Object, error) {
	if !HasUnfinishedEdit(live) {
		return live, nil
	}
	var owners, entries []metav1.ManagedFieldsEntry
	_ = json.Unmarshal([]byte(live.GetAnnotations()[ownersAnnotation]), &owners) // If damaged, nobody gets them.
	taken := &fieldpath.Set{}
	for _, entry := range live.GetManagedFields() {
		if entry.Manager == editManager {
			taken = taken.Union(fieldsOf(entry))
		} else {
			entries = append(entries, entry)
		}
	}
	for _, owner := range owners {
		returned := fieldsOf(owner).Intersection(taken)
		i := slices.IndexFunc(entries, func(e metav1.ManagedFieldsEntry) bool {
			return e.Manager == owner.Manager && e.Operation == owner.Operation && e.APIVersion == owner.APIVersion &&
				e.Subresource == owner.Subresource
		})
		switch {
		case returned.Empty():
		case i < 0:
			entries = append(entries, withFields(owner, returned))
		default:
			entries[i] = withFields(entries[i], fieldsOf(entries[i]).Union(returned))
		}
	}
	if len(entries) == 0 {
		entries = []metav1.ManagedFieldsEntry{{}} // The API server ignores an empty list.
	}
	finished := live.DeepCopy()
	SetAnnotation(finished, ownersAnnotation, "")
	return c.patchUnlessChanged(ctx, ref, live, finished, entries)
}

// patchUnlessChanged patches live into edited, with other managedFields if they are given. It fails with a conflict if
// the object has changed.
func (c *Client) patchUnlessChanged(
	ctx context.Context, ref api.ObjectRef, live, edited *Object, managedFields []metav1.ManagedFieldsEntry,
) (*Object, error) {
	body, err := mergePatch(live, edited)
	if err != nil {
		return nil, err
	}
	patch := &Object{}
	if err := json.Unmarshal(body, &patch.Object); err != nil {
		return nil, err
	}
	patch.SetResourceVersion(live.GetResourceVersion())
	patch.SetManagedFields(managedFields)
	if body, err = json.Marshal(patch.Object); err != nil {
		return nil, err
	}
	return c.Patch(ctx, ref, types.MergePatchType, body, WriteOptions{Manager: editManager})
}
