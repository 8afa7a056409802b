package deploy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/deploy/manifest"
	"github.com/eksflow/eksflow/internal/deploy/source"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

type manifestItem struct {
	Deployer
	api.Manifest
	objects []*manifestObject
	digest  string
	// definedKinds has the kinds that the manifest's own CRDs and XRDs define.
	definedKinds map[schema.GroupKind]kube.Definition
}

// manifestObject is one object as the file has it.
type manifestObject struct {
	ref     api.ObjectRef
	desired *kube.Object
	// unknownKind is set if neither the cluster nor the manifest defines the object's kind.
	unknownKind error
	// jobDigest is set only for a Job with ttlSecondsAfterFinished.
	jobDigest string
}

func (d Deployer) loadManifest(ctx context.Context, request Request) (deployable, error) {
	m := &manifestItem{Deployer: d, Manifest: *request.Manifest, definedKinds: map[schema.GroupKind]kube.Definition{}}
	documents, err := m.readDocuments(ctx)
	if err != nil {
		return nil, err
	}
	if m.URL == "" && !request.Encrypted && manifest.HasLiteralSecret(documents) {
		return nil, problem.New(problem.BadInput,
			"spec.%s: holds a literal secret. %s", request.Path, validate.RotateAdvice)
	}
	objects, err := manifest.Objects(documents)
	if err != nil {
		return nil, problem.New(problem.BadInput, "manifest %s: %v", m.Name, err)
	}
	digestInput := []any{m.Namespace, m.ForceConflicts, m.Recreate, shouldWait(m.Wait)}
	for _, object := range objects {
		written := object
		if object, err = d.expandObject(written); err != nil {
			return nil, err
		}
		ref := manifest.RefOf(object)
		if ref.IsSecret() {
			digestInput = append(digestInput, withoutValues(written))
			err = d.resolveSecret(ctx, object.Object)
		} else {
			digestInput = append(digestInput, written.Object)
			_, err = d.Secrets.ResolveTree(ctx, object.Object) // Only a Secret has references, but this unescapes $${.
		}
		if err != nil {
			return nil, err
		}
		d.Secrets.RememberIn(object.Object)
		for _, definition := range kube.DefinitionsIn(object) {
			m.definedKinds[definition.GroupKind] = definition
		}
		m.objects = append(m.objects, &manifestObject{ref: ref, desired: object, jobDigest: jobDigestOf(object)})
	}
	data, err := json.Marshal(digestInput)
	m.digest = source.Digest(data)
	return m, err
}

func (m *manifestItem) readDocuments(ctx context.Context) ([]json.RawMessage, error) {
	if len(m.Objects) > 0 {
		return m.Objects, nil
	}
	data, err := spec.Unpack(m.Content)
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

func (m *manifestItem) contentDigest() string { return m.digest }

// resolveAndSort fills in each object's namespace, and sorts the objects into apply order. It also handles kinds that
// the cluster does not serve yet.
func (m *manifestItem) resolveAndSort() error {
	for _, o := range m.objects {
		err := kube.ErrUnknownKind
		if m.Kube != nil {
			o.ref, err = m.Kube.ResolveNamespace(o.ref, m.Namespace)
		}
		definition, defined := m.definedKinds[kube.KindOf(o.ref)]
		switch {
		case !errors.Is(err, kube.ErrUnknownKind):
			if err != nil {
				return err
			}
		case !defined:
			o.unknownKind = err
		case definition.Namespaced:
			o.ref.Namespace = cmp.Or(o.ref.Namespace, m.Namespace, metav1.NamespaceDefault)
		default:
			o.ref.Namespace = ""
		}
	}
	slices.SortStableFunc(m.objects, func(a, b *manifestObject) int {
		return cmp.Compare(a.applyRank(), b.applyRank())
	})
	return nil
}

// applyRank returns an object's place in the apply order: Namespaces and CRDs, other cluster-scoped objects, objects
// that pods refer to, workloads, and then webhooks and APIServices, which could block their own backends. Custom
// resources are last, since their webhooks and controllers may be among the rest.
func (o *manifestObject) applyRank() int {
	switch kind := kube.KindOf(o.ref); {
	case kube.IsCustom(o.ref) && len(kube.DefinitionsIn(o.desired)) > 0:
		return 5
	case kube.IsCustom(o.ref):
		return 6
	case kind.Kind == crdKind, kind.Kind == "Namespace":
		return 0
	case kind.Group == admissionv1.GroupName, kind.Kind == "APIService":
		return 4
	case o.ref.Namespace == "" && o.unknownKind == nil:
		return 1
	case slices.Contains([]string{"ServiceAccount", "ConfigMap", "Secret", "LimitRange"}, kind.Kind):
		return 2
	}
	return 3
}

// buildRecord returns the inventory record that the manifest has once it is fully applied.
func (m *manifestItem) buildRecord(old inventory.Record) (inventory.Record, error) {
	record := inventory.Record{SucceededJobs: map[string]string{}}
	present := map[string]bool{}
	for _, o := range m.objects {
		if present[o.ref.Key()] {
			return record, problem.New(problem.BadInput, "manifest %s has %s twice; keep one", m.Name, o.ref)
		}
		present[o.ref.Key()] = true
		record.Objects = append(record.Objects, o.ref)
		if o.jobDigest != "" {
			record.SucceededJobs[o.ref.Key()] = o.jobDigest
		}
	}
	record.Dropped = slices.DeleteFunc(slices.Concat(old.Dropped, old.Objects), func(ref api.ObjectRef) bool {
		return present[ref.Key()]
	})
	return record, nil
}

// filterOwned returns the dropped objects that still exist and that no other item has taken over.
func (m *manifestItem) filterOwned(ctx context.Context, dropped []api.ObjectRef) (owned []api.ObjectRef, err error) {
	for _, ref := range dropped {
		live, err := m.Kube.Get(ctx, ref)
		if err != nil {
			return nil, err
		}
		if live != nil && live.GetAnnotations()[manifestAnnotation] == m.Name {
			owned = append(owned, ref)
		}
	}
	return owned, nil
}
