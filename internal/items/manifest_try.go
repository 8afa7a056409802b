package items

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// objectTrial is the dry run of one of a manifest's objects.
type objectTrial struct {
	ref spec.ObjectRef
	// live is nil if there is no such object. marked is what to send, and after is what that would give.
	live, marked, after *kube.Object
	// takeover, if set, must come before the write.
	takeover *kube.Takeover
	// replaces is set if live has to go first. The dry run is then of its replacement.
	replaces bool
	// refusal is the dry run's error.
	refusal error
}

// try reads an object and dry-runs the wanted one over it.
func (m *manifestItem) try(ctx context.Context, ref spec.ObjectRef, wanted *kube.Object) (t objectTrial, err error) {
	t.ref = ref
	if t.live, err = m.Kube.Get(ctx, ref); err != nil {
		return t, err
	}
	created := true
	if t.live != nil {
		m.Secrets.RememberIn(t.live.Object)
		if t.takeover, created, err = m.adoption(ctx, t.live); err != nil {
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
	t.replaces, t.refusal = true, m.proveReplacement(ctx, t)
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
	// A manifest that has only a part of an object, such as one annotation, cannot stand in for the earlier client.
	if t.takeover == nil || refusal == nil {
		t.after, t.refusal, t.takeover = after, refusal, nil
	}
}

// mark returns the object as it is sent.
func (m *manifestItem) mark(ref spec.ObjectRef, wanted *kube.Object, created bool) *kube.Object {
	object := wanted.DeepCopy()
	kube.DropPlaceholders(object)
	annotations := labels.Merge(object.GetAnnotations(), labels.Set{manifestMark: m.Name, createdMark: "true"})
	if !created {
		delete(annotations, createdMark)
	}
	object.SetAnnotations(annotations)
	object.SetNamespace(ref.Namespace)
	// What kubectl get prints can be applied too.
	for _, field := range []string{"resourceVersion", "uid", "managedFields", "creationTimestamp", "generation"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	return object
}

// fields are what the write would change.
func (t objectTrial) fields() []plan.Field {
	whole := plan.Field{Path: t.ref.String(), From: "present"}
	switch {
	case t.live == nil:
		whole.From, whole.To = "", "created"
	case t.live.GetDeletionTimestamp() != nil:
		whole.From, whole.To = "being deleted", "created again"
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
		whole.From, whole.To = "managed by "+strings.Join(t.takeover.Managers(), ", "), "managed by "+kube.FieldManager
		return slices.Insert(fields, 0, whole)
	}
	return []plan.Field{whole}
}

// withoutLastApplied leaves out kubectl's copy of the whole object, which goes with a takeover.
func withoutLastApplied(object *kube.Object) *kube.Object {
	object = object.DeepCopy()
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	return object
}

const helmFieldManager = "helm"

// installers are the field managers of the commands that write a whole object from a file. An edit by hand
// (kubectl-edit, kubectl-patch) or by a controller is no installer's, and stays a conflict.
var installers = []string{"kubectl", "kubectl-client-side-apply", "kubectl-last-applied", "kubectl-create", "kubectl-replace", "flux"}

// adoption returns what the manifest takes over from earlier clients, and whether eksflow created the object.
func (m *manifestItem) adoption(ctx context.Context, live *kube.Object) (takeover *kube.Takeover, created bool, err error) {
	marks := live.GetAnnotations()
	created = marks[createdMark] != ""
	withHelm := append(slices.Clone(installers), helmFieldManager)
	if marks[manifestMark] != "" {
		// It has been adopted, so a field that only another client has is that client's later work.
		return kube.TakeShared(live, withHelm), created, nil
	}
	namespace, name := marks["meta.helm.sh/release-namespace"], marks["meta.helm.sh/release-name"]
	if name == "" {
		return kube.TakeAll(live, withHelm), created, nil
	}
	record, err := inventory.In(m.Kube).Get(ctx, inventory.ReleaseID(namespace, name))
	if err != nil {
		return nil, false, err
	}
	if record.Release != nil {
		return kube.TakeAll(live, withHelm), created || !record.Release.Adopted, nil
	}
	// Somebody else's release keeps its fields for as long as it is installed.
	managers := withHelm
	revisions := labels.Set{"owner": "helm", "name": name}.String() + ",status notin (uninstalled,superseded)"
	err = m.Kube.EachMetadata(ctx, corev1.SchemeGroupVersion.WithResource("secrets"), revisions, func(revision *metav1.PartialObjectMetadata) {
		if revision.Namespace == namespace {
			managers = installers
		}
	})
	return kube.TakeAll(live, managers), created, err
}
