package items

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/manifest"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/source"
	"github.com/eksflow/eksflow/internal/spec"
)

type manifestItem struct {
	Work
	spec.Manifest
	objects []*manifestObject
	digest  string
	// definedKinds has the kinds that the manifest's own CRDs and XRDs define.
	defined map[schema.GroupKind]kube.Definition
}

// manifestObject is one object as the file has it.
type manifestObject struct {
	ref    spec.ObjectRef
	wanted *kube.Object
	// unknownKind is set if neither the cluster nor the manifest defines the object's kind.
	unknown error
	// jobDigest is set only for a Job with ttlSecondsAfterFinished.
	run string
}

func (d Work) openManifest(ctx context.Context, request Request) (kind, error) {
	m := &manifestItem{Work: d, Manifest: *request.Manifest, defined: map[schema.GroupKind]kube.Definition{}}
	documents, err := m.documents(ctx)
	if err != nil {
		return nil, err
	}
	if m.URL == "" && !request.Encrypted && manifest.HasLiteralSecret(documents) {
		return nil, problem.New(problem.BadInput, "spec.%s: holds a literal secret. %s", request.Path, spec.RotateAdvice)
	}
	objects, err := manifest.Objects(documents)
	if err != nil {
		return nil, problem.New(problem.BadInput, "manifest %s: %v", m.Name, err)
	}
	pinned := []any{m.Namespace, m.ForceConflicts, m.Recreate, waits(m.Wait)}
	for _, object := range objects {
		ref := manifest.RefOf(object)
		if ref.IsSecret() {
			pinned = append(pinned, withoutValues(object))
			err = d.resolveSecret(ctx, object.Object)
		} else {
			pinned = append(pinned, object.Object)
			_, err = d.Secrets.Tree(ctx, object.Object) // It has no references, but may have escaped ones.
		}
		if err != nil {
			return nil, err
		}
		d.Secrets.RememberIn(object.Object)
		for _, definition := range kube.DefinitionsIn(object) {
			m.defined[definition.GroupKind] = definition
		}
		m.objects = append(m.objects, &manifestObject{ref: ref, wanted: object, run: runDigest(object)})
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
		data, err = m.fetcher(m.Remote).Get(ctx, m.URL)
		if err != nil {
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

func (m *manifestItem) content() string { return m.digest }

// resolveAndSort fills in each object's namespace, and sorts the objects into apply order. It also handles kinds that
// the cluster does not serve yet.
func (m *manifestItem) locate() error {
	for _, o := range m.objects {
		err := kube.ErrUnknownKind
		if m.Kube != nil {
			o.ref, err = m.Kube.Locate(o.ref, m.Namespace)
		}
		definition, defined := m.defined[kube.KindOf(o.ref)]
		switch {
		case !errors.Is(err, kube.ErrUnknownKind):
			if err != nil {
				return err
			}
		case !defined:
			o.unknown = err
		case definition.Namespaced:
			o.ref.Namespace = cmp.Or(o.ref.Namespace, m.Namespace, metav1.NamespaceDefault)
		default:
			o.ref.Namespace = ""
		}
	}
	slices.SortStableFunc(m.objects, func(a, b *manifestObject) int { return cmp.Compare(a.rank(), b.rank()) })
	return nil
}

// applyRank returns an object's place in the apply order: Namespaces and CRDs, other cluster-scoped objects, objects
// that pods refer to, workloads, and then webhooks and APIServices, which could block their own backends. Custom
// resources are last, since their webhooks and controllers may be among the rest.
func (o *manifestObject) rank() int {
	switch kind := kube.KindOf(o.ref); {
	case kube.IsCustom(o.ref) && len(kube.DefinitionsIn(o.wanted)) > 0:
		return 5
	case kube.IsCustom(o.ref):
		return 6
	case kind.Kind == crdKind, kind.Kind == "Namespace":
		return 0
	case kind.Group == admissionv1.GroupName, kind.Kind == "APIService":
		return 4
	case o.ref.Namespace == "" && o.unknown == nil:
		return 1
	case slices.Contains([]string{"ServiceAccount", "ConfigMap", "Secret", "LimitRange"}, kind.Kind):
		return 2
	}
	return 3
}

// buildRecord returns the inventory record that the manifest has once it is fully applied.
func (m *manifestItem) record(old inventory.Record) (inventory.Record, error) {
	record := inventory.Record{Ran: map[string]string{}}
	present := map[string]bool{}
	for _, o := range m.objects {
		if present[o.ref.Key()] {
			return record, problem.New(problem.BadInput, "manifest %s has %s twice; keep one", m.Name, o.ref)
		}
		present[o.ref.Key()] = true
		record.Objects = append(record.Objects, o.ref)
		if o.run != "" {
			record.Ran[o.ref.Key()] = o.run
		}
	}
	record.Dropped = slices.DeleteFunc(slices.Concat(old.Dropped, old.Objects), func(ref spec.ObjectRef) bool { return present[ref.Key()] })
	return record, nil
}

// filterOwned returns the dropped objects that still exist and that no other item has taken over.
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
