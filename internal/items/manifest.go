package items

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/manifest"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/source"
	"github.com/eksflow/eksflow/internal/spec"
)

type manifestItem struct {
	Work
	spec.Manifest
	objects []*kube.Object
	digest  string
	// clusterScoped has the kinds that the manifest's own CRDs define.
	clusterScoped map[string]bool
}

func (w Work) openManifest(ctx context.Context, request Request) (kind, error) {
	m := &manifestItem{Work: w, Manifest: *request.Manifest, clusterScoped: map[string]bool{}}
	documents, err := m.documents(ctx)
	if err != nil {
		return nil, err
	}
	if m.URL == "" && !request.Encrypted && manifest.HasLiteralSecret(documents) {
		return nil, problem.New(problem.BadInput, "spec.%s: holds a literal secret. %s", request.Path, spec.RotateAdvice)
	}
	if m.objects, err = manifest.Objects(documents); err != nil {
		return nil, problem.New(problem.BadInput, "manifest %s: %v", m.Name, err)
	}
	slices.SortStableFunc(m.objects, func(a, b *kube.Object) int { return cmp.Compare(rank(a), rank(b)) })

	pinned := []any{m.Namespace, m.ForceConflicts, m.Recreate}
	for _, object := range m.objects {
		if manifest.RefOf(object).IsSecret() {
			// A digest of a short secret could be searched for, so a Secret counts by name, and by which keys change.
			pinned, err = append(pinned, manifest.RefOf(object)), w.resolveSecret(ctx, object.Object)
		} else {
			pinned = append(pinned, object.Object)
			_, err = w.Secrets.Tree(ctx, object.Object) // It has no references, but may have escaped ones.
		}
		if err != nil {
			return nil, err
		}
		if object.GetKind() == crdKind {
			field := func(path ...string) string { s, _, _ := unstructured.NestedString(object.Object, path...); return s }
			m.clusterScoped[field("spec", "group")+"/"+field("spec", "names", "kind")] = field("spec", "scope") == "Cluster"
		}
	}
	data, err := json.Marshal(pinned)
	m.digest = source.Digest(data)
	return m, err
}

func (m *manifestItem) documents(ctx context.Context) ([]json.RawMessage, error) {
	if len(m.Objects) > 0 {
		return m.Objects, nil
	}
	data, err := m.Content.Bytes()
	if m.URL != "" {
		if data, err = m.fetcher(m.Remote).Get(ctx, m.URL); err != nil {
			return nil, err
		}
	}
	var documents []json.RawMessage
	if err == nil {
		documents, err = manifest.Unpack(data)
	}
	if err != nil {
		return nil, problem.New(problem.BadInput, "manifest %s: %v", m.Name, err)
	}
	return documents, nil
}

// rank puts first what others live in, and last the webhooks that could keep out their own backend.
func rank(object *kube.Object) int {
	switch kind := object.GetKind(); {
	case kind == crdKind, kind == "Namespace":
		return 0
	case kind == "ServiceAccount", kind == "PriorityClass", kind == "ConfigMap", kind == "Secret", kind == "StorageClass":
		return 1
	case strings.HasSuffix(kind, "WebhookConfiguration"):
		return 3
	case !builtIn.MatchString(object.GetAPIVersion()):
		return 4
	}
	return 2
}

func (m *manifestItem) content() string { return m.digest }

func (m *manifestItem) definesKindOf(object *kube.Object) (clusterScoped, defined bool) {
	clusterScoped, defined = m.clusterScoped[object.GroupVersionKind().Group+"/"+object.GetKind()]
	return clusterScoped, defined
}

// locate works for kinds that the cluster does not have yet, too. It reports those that the manifest will not add.
func (m *manifestItem) locate(object *kube.Object) (spec.ObjectRef, error) {
	ref, err := manifest.RefOf(object), kube.ErrUnknownKind
	if m.Kube != nil {
		ref, err = m.Kube.Locate(ref, m.Namespace)
	}
	if clusterScoped, defined := m.definesKindOf(object); defined && errors.Is(err, kube.ErrUnknownKind) {
		if ref.Namespace = cmp.Or(ref.Namespace, m.Namespace, metav1.NamespaceDefault); clusterScoped {
			ref.Namespace = ""
		}
		return ref, nil
	}
	return ref, err
}

// look reads an object, marks the wanted one, and dry-runs it. refusal is the dry run's error.
func (m *manifestItem) look(ctx context.Context, ref spec.ObjectRef, object *kube.Object) (live *kube.Object, fields []plan.Field, refusal, err error) {
	if live, err = m.Kube.Get(ctx, ref); err != nil {
		return nil, nil, nil, err
	}
	marks := labels.Set{manifestMark: m.Name}
	if live == nil || live.GetAnnotations()[createdMark] != "" {
		marks[createdMark] = "true"
	}
	annotations := object.GetAnnotations()
	delete(annotations, createdMark)
	object.SetAnnotations(labels.Merge(annotations, marks))
	object.SetNamespace(ref.Namespace)
	// What kubectl get prints can be applied too.
	for _, field := range []string{"resourceVersion", "uid", "managedFields", "creationTimestamp", "generation"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}

	after, refusal := m.Kube.Apply(ctx, ref, object, kube.WriteOptions{DryRun: true, Force: m.ForceConflicts})
	switch {
	case live == nil:
		fields = []plan.Field{{Path: ref.String(), To: "created"}}
	case refusal == nil:
		fields = changes(ref, live, after)
	case m.recreates(ref, refusal):
		fields = []plan.Field{{Path: ref.String(), From: "present", To: "deleted and created again"}}
	default:
		fields = []plan.Field{{Path: ref.String(), From: "present", To: "applied"}}
	}
	return live, fields, refusal, nil
}

func (m *manifestItem) recreates(ref spec.ObjectRef, refusal error) bool {
	return m.Recreate && isImmutable(refusal) && ref.Kind != crdKind
}

func (m *manifestItem) record(old inventory.Record, refs []spec.ObjectRef) (inventory.Record, error) {
	record, present := inventory.Record{Objects: refs}, map[string]bool{}
	for _, ref := range refs {
		if present[ref.Key()] {
			return record, problem.New(problem.BadInput, "manifest %s has %s twice; keep one", m.Name, ref)
		}
		present[ref.Key()] = true
	}
	record.Dropped = slices.DeleteFunc(slices.Concat(old.Dropped, old.Objects), func(ref spec.ObjectRef) bool { return present[ref.Key()] })
	return record, nil
}

// stillOurs forgets dropped objects that are gone, or that another manifest has taken over.
func (m *manifestItem) stillOurs(ctx context.Context, dropped []spec.ObjectRef) (ours []spec.ObjectRef, err error) {
	for _, ref := range dropped {
		live, err := m.Kube.Get(ctx, ref)
		if err != nil {
			return nil, err
		}
		if live != nil && live.GetAnnotations()[manifestMark] == m.Name {
			ours = append(ours, ref)
		}
	}
	return ours, nil
}

func (m *manifestItem) survey(ctx context.Context, r *report, old inventory.Record) (inventory.Record, error) {
	r.Kind, r.change.Title = plan.ApplyManifest, "Apply manifest "+m.Name
	var refs []spec.ObjectRef
	for _, object := range m.objects {
		ref, err := m.locate(object)
		refs = append(refs, ref)
		if m.Kube == nil || errors.Is(err, kube.ErrUnknownKind) {
			r.fields = append(r.fields, plan.Field{Path: ref.String(), To: "created"})
			if m.Kube != nil {
				r.doubt("unknown-kind", ref.String(), "correct it, or add the item that defines the kind to dependsOn", err)
			}
			continue
		}
		if err != nil {
			return old, err
		}
		live, fields, refusal, err := m.look(ctx, ref, object)
		if err == nil {
			r.fields, err = append(r.fields, fields...), m.judge(r, ref, object, live != nil, refusal)
		}
		if err != nil {
			return old, err
		}
		if live != nil && m.recreates(ref, refusal) {
			deletions, err := m.Kube.Deletions(ctx, live)
			if err != nil {
				return old, err
			}
			r.deletes = append(r.deletes, deletions...)
			continue
		}
		r.objects = append(r.objects, ref)
	}
	record, err := m.record(old, refs)
	if err != nil {
		return record, err
	}
	r.dropped, err = m.stillOurs(ctx, record.Dropped)
	return record, err
}

// judge turns a dry run's refusal into a finding.
func (m *manifestItem) judge(r *report, ref spec.ObjectRef, object *kube.Object, exists bool, refusal error) error {
	_, ownKind := m.definesKindOf(object)
	name := fmt.Sprintf("%s in manifest %s", ref, m.Name)
	switch {
	case refusal == nil, apierrors.IsNotFound(refusal), errors.Is(refusal, kube.ErrUnknownKind):
	case m.recreates(ref, refusal):
		r.change.Disruptive, r.change.OneWay = true, true
	case apierrors.HasStatusCause(refusal, metav1.CauseTypeFieldManagerConflict):
		r.block("field-conflict", name, "take the field out of the manifest, or take it over with forceConflicts: true", refusal)
	case exists && isImmutable(refusal):
		r.block("immutable-field", name, "put the old value back, or have the object deleted and created with recreate: true", refusal)
	case kube.WebhookDown(refusal):
		r.warn("server-dry-run", name, "bring the webhook's backend up; the run will wait for it", refusal)
	case !kube.Invalid(refusal):
		return refusal
	case !ownKind && (exists || !apierrors.IsForbidden(refusal) || kube.PolicyDenied(refusal)):
		// Otherwise it may only lack something that this very manifest brings.
		r.doubt("server-dry-run", name, "correct the object", refusal)
	}
	return nil
}

func (m *manifestItem) apply(ctx context.Context, old inventory.Record, register func(inventory.Record) error) error {
	m.Kube.Rediscover()
	var refs []spec.ObjectRef
	for _, object := range m.objects {
		ref, err := m.locate(object)
		if err != nil {
			return explain(ref, err)
		}
		refs = append(refs, ref)
	}
	record, err := m.record(old, refs)
	if err != nil {
		return err
	}
	if record.Dropped, err = m.stillOurs(ctx, record.Dropped); err != nil {
		return err
	}
	if err := register(record); err != nil {
		return err
	}
	for i, object := range m.objects {
		if err := m.Await(func() error { return explain(refs[i], m.applyObject(ctx, refs[i], object)) }); err != nil {
			return err
		}
	}
	return m.awaitReady(ctx, m.Wait, refs)
}

func (m *manifestItem) applyObject(ctx context.Context, ref spec.ObjectRef, object *kube.Object) error {
	live, fields, refusal, err := m.look(ctx, ref, object)
	switch {
	case err != nil:
		return err
	case live != nil && (live.GetDeletionTimestamp() != nil || m.recreates(ref, refusal)):
		if err := m.Kube.Delete(ctx, ref, live); err != nil {
			return err
		}
		return problem.Await("%s to be gone, so that it can be created again", kube.Lingering(ref, live))
	case errors.Is(refusal, kube.ErrUnknownKind):
		m.Kube.Rediscover()
		return refusal
	case refusal != nil || len(fields) == 0:
		return refusal
	}
	_, err = m.Kube.Apply(ctx, ref, object, kube.WriteOptions{Force: m.ForceConflicts})
	return err
}
