package cleanup

import (
	"context"
	"fmt"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/eksflow/eksflow/internal/deploy/manifest"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan/teardown"
	"github.com/eksflow/eksflow/workflows/api"
)

// patchWithRestore applies a merge patch, and in the same write records on the object the patch that undoes it. An
// object that has changed since it was read is left for the next pass.
func (c *Cleaner) patchWithRestore(ctx context.Context, object *kube.Object, patch string) error {
	body, err := addRestoreRecord(object, []byte(patch))
	if err != nil {
		return fmt.Errorf("change %s: %w", manifest.RefOf(object), err)
	}
	_, err = c.kube.Patch(ctx, manifest.RefOf(object), types.MergePatchType, body, kube.WriteOptions{})
	if apierrors.IsConflict(err) {
		return nil
	}
	return kube.IgnoreNotFound(err)
}

// getAndPatch reads an object and patches it with a restore record. It does nothing if the object is gone.
func (c *Cleaner) getAndPatch(ctx context.Context, ref api.ObjectRef, patch string) error {
	object, err := c.kube.Get(ctx, ref)
	if err != nil || object == nil {
		return err
	}
	return c.patchWithRestore(ctx, object, patch)
}

// addRestoreRecord adds the restore record to a patch. The record restores the state before the first change, however
// many follow.
func addRestoreRecord(object *kube.Object, patch []byte) ([]byte, error) {
	earlier := object.GetAnnotations()[teardown.RestoreKey]
	marked := object.DeepCopy()
	marked.SetLabels(labels.Merge(object.GetLabels(), labels.Set{teardown.RestoreKey: "true"}))
	marked.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{teardown.RestoreKey: "{}"}))
	before, err := marked.MarshalJSON()
	if err != nil {
		return nil, err
	}
	after, err := jsonpatch.MergePatch(before, patch)
	if err != nil {
		return nil, err
	}
	original := before
	// This fails where there is no earlier record, or somebody has damaged it.
	if restored, err := jsonpatch.MergePatch(before, []byte(earlier)); err == nil {
		original = restored
	}
	original, err = jsonpatch.MergePatch(original, restoreMarkPatch("null", "null"))
	if err != nil {
		return nil, err
	}
	restore, err := jsonpatch.CreateMergePatch(after, original)
	if err != nil {
		return nil, err
	}
	patch, err = jsonpatch.MergeMergePatches(patch, restoreMarkPatch(`"true"`, jsonOf(string(restore))))
	if err != nil {
		return nil, err
	}
	return jsonpatch.MergeMergePatches(patch,
		fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q}}`, object.GetResourceVersion()))
}

// restoreMarkPatch returns the patch that sets the restore record's label and annotation to two JSON values.
func restoreMarkPatch(label, annotation string) []byte {
	return fmt.Appendf(nil, `{"metadata":{"labels":{%[1]q:%[2]s},"annotations":{%[1]q:%[3]s}}}`,
		teardown.RestoreKey, label, annotation)
}
