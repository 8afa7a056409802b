package items

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// dryRunResult is the result of dry-running one object of a manifest.
type objectTrial struct {
	ref spec.ObjectRef
	// live is nil if the object does not exist. toApply is what to send, and after is what that would produce.
	live, marked, after *kube.Object
	// takeover, if set, moves field ownership to eksflow, and must be written before the apply.
	takeover *kube.Takeover
	// recreate is set if live must be deleted first. The dry run was then of its replacement.
	replaces bool
	// dryRunErr is the API server's answer to the dry run.
	refusal error
}

// dryRunObject reads the live object and dry-runs the desired one against it.
func (m *manifestItem) try(ctx context.Context, ref spec.ObjectRef, wanted *kube.Object) (t objectTrial, err error) {
	t.ref = ref
	t.live, err = m.Kube.Get(ctx, ref)
	if err != nil {
		return t, err
	}
	created := true
	if t.live != nil {
		m.Secrets.RememberIn(t.live.Object)
		t.takeover, created, err = m.adoption(ctx, t.live)
		if err != nil {
			return t, err
		}
	}
	t.marked = m.mark(ref, wanted, created)
	if t.live == nil || t.live.GetDeletionTimestamp() == nil {
		m.dryRun(ctx, &t)
		if t.live == nil || !m.Recreate || !isImmutable(t.refusal) || ref.Kind == crdKind {
			return t, nil
		}
	}
	t.replaces = true
	t.refusal = m.proveReplacement(ctx, t)
	return t, nil
}

func (m *manifestItem) dryRun(ctx context.Context, t *objectTrial) {
	if t.takeover != nil {
		t.after, t.refusal = m.Kube.DryRunTakeover(ctx, t.takeover, t.ref, t.marked, m.ForceConflicts)
		if !kube.Invalid(t.refusal) {
			return
		}
	}
	after, refusal := m.Kube.Apply(ctx, t.ref, t.marked, kube.WriteOptions{DryRun: true, Force: m.ForceConflicts})
	// A manifest with only part of an object, such as one annotation, cannot take over from the earlier client.
	if t.takeover == nil || refusal == nil {
		t.after = after
		t.refusal = refusal
		t.takeover = nil
	}
}

// prepareForApply returns a copy of the object with eksflow's annotations and without server-set metadata.
func (m *manifestItem) mark(ref spec.ObjectRef, wanted *kube.Object, created bool) *kube.Object {
	object := wanted.DeepCopy()
	kube.DropPlaceholders(object)
	annotations := labels.Merge(object.GetAnnotations(), labels.Set{manifestMark: m.Name, createdMark: "true"})
	if !created {
		delete(annotations, createdMark)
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
func (t objectTrial) fields() []plan.Field {
	whole := plan.Field{Path: t.ref.String(), From: "present"}
	switch {
	case t.live == nil:
		whole.From = ""
		whole.To = "created"
	case t.live.GetDeletionTimestamp() != nil:
		whole.From = "being deleted"
		whole.To = "created again"
	case t.replaces:
		whole.To = "deleted and created again"
	case t.refusal != nil:
		whole.To = "applied"
	case t.takeover == nil:
		return changes(t.ref, t.live, t.after)
	default:
		fields := changes(t.ref, withoutLastApplied(t.live), withoutLastApplied(t.after))
		if len(fields) == 0 {
			return nil
		}
		whole.From = "managed by " + strings.Join(t.takeover.Managers(), ", ")
		whole.To = "managed by " + kube.FieldManager
		return slices.Insert(fields, 0, whole)
	}
	return []plan.Field{whole}
}

// withoutLastApplied returns a copy without kubectl's last-applied annotation, which a takeover removes.
func withoutLastApplied(object *kube.Object) *kube.Object {
	object = object.DeepCopy()
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	return object
}
