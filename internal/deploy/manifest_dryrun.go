package deploy

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/workflows/api"
)

// dryRunResult is the result of dry-running one object of a manifest.
type dryRunResult struct {
	ref api.ObjectRef
	// live is nil if the object does not exist. toApply is what to send, and after is what that would produce.
	live, toApply, after *kube.Object
	// takeover, if set, moves field ownership to eksflow, and must be written before the apply.
	takeover *kube.Takeover
	// recreate is set if live must be deleted first. The dry run was then of its replacement.
	recreate bool
	// dryRunErr is the API server's answer to the dry run.
	dryRunErr error
}

// dryRunObject reads the live object and dry-runs the desired one against it.
func (m *manifestItem) dryRunObject(
	ctx context.Context, ref api.ObjectRef, desired *kube.Object,
) (result dryRunResult, err error) {
	result.ref = ref
	result.live, err = m.Kube.Get(ctx, ref)
	if err != nil {
		return result, err
	}
	created := true
	if result.live != nil {
		m.Secrets.RememberIn(result.live.Object)
		result.takeover, created, err = m.planAdoption(ctx, result.live)
		if err != nil {
			return result, err
		}
	}
	result.toApply = m.prepareForApply(ref, desired, created)
	if result.live == nil || result.live.GetDeletionTimestamp() == nil {
		m.dryRunApply(ctx, &result)
		if result.live == nil || !m.Recreate || !kube.IsImmutable(result.dryRunErr) || ref.Kind == crdKind {
			return result, nil
		}
	}
	result.recreate = true
	result.dryRunErr = m.validateReplacement(ctx, result)
	return result, nil
}

func (m *manifestItem) dryRunApply(ctx context.Context, result *dryRunResult) {
	if result.takeover != nil {
		result.after, result.dryRunErr = m.Kube.DryRunTakeover(ctx, result.takeover, result.ref, result.toApply,
			m.ForceConflicts)
		if !kube.IsRejected(result.dryRunErr) {
			return
		}
	}
	after, dryRunErr := m.Kube.Apply(ctx, result.ref, result.toApply,
		kube.WriteOptions{DryRun: true, Force: m.ForceConflicts})
	// A manifest with only part of an object, such as one annotation, cannot take over from the earlier client.
	if result.takeover == nil || dryRunErr == nil {
		result.after = after
		result.dryRunErr = dryRunErr
		result.takeover = nil
	}
}

// prepareForApply returns a copy of the object with eksflow's annotations and without server-set metadata.
func (m *manifestItem) prepareForApply(ref api.ObjectRef, desired *kube.Object, created bool) *kube.Object {
	object := desired.DeepCopy()
	kube.DropPlaceholders(object)
	annotations := labels.Merge(object.GetAnnotations(), labels.Set{
		manifestAnnotation: m.Name, createdAnnotation: "true",
	})
	if !created {
		delete(annotations, createdAnnotation)
	}
	object.SetAnnotations(annotations)
	object.SetNamespace(ref.Namespace)
	// This lets the output of kubectl get be applied.
	for _, field := range []string{"resourceVersion", "uid", "managedFields", "creationTimestamp", "generation"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	return object
}

// changedFields returns what the write would change.
func (result dryRunResult) changedFields() []api.FieldChange {
	whole := api.FieldChange{Path: result.ref.String(), From: "present"}
	switch {
	case result.live == nil:
		whole.From = ""
		whole.To = "created"
	case result.live.GetDeletionTimestamp() != nil:
		whole.From = "being deleted"
		whole.To = "created again"
	case result.recreate:
		whole.To = "deleted and created again"
	case result.dryRunErr != nil:
		whole.To = "applied"
	case result.takeover == nil:
		return diffObject(result.ref, result.live, result.after)
	default:
		fields := diffObject(result.ref, withoutLastApplied(result.live), withoutLastApplied(result.after))
		if len(fields) == 0 {
			return nil
		}
		whole.From = "managed by " + strings.Join(result.takeover.Managers(), ", ")
		whole.To = "managed by " + kube.FieldManager
		return slices.Insert(fields, 0, whole)
	}
	return []api.FieldChange{whole}
}

// withoutLastApplied returns a copy without kubectl's last-applied annotation, which a takeover removes.
func withoutLastApplied(object *kube.Object) *kube.Object {
	object = object.DeepCopy()
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	return object
}
