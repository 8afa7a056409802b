package deploy

import (
	"cmp"
	"errors"
	"regexp"
	"slices"

	"github.com/eksflow/eksflow/internal/deploy/helm"
	"github.com/eksflow/eksflow/internal/deploy/manifest"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

// releaseObject is one object of a revision or of a hook.
type releaseObject struct {
	ref    api.ObjectRef
	object *kube.Object
	// served is false if the cluster does not have the object's API version, or not yet.
	served bool
	// previous has the object from each revision that may have been applied, oldest first.
	previous []*kube.Object
	// deployed is set if the revision is already deployed, so that any difference is drift.
	deployed bool
}

// loadObjects returns a revision's objects with Helm's ownership metadata set. For the last or next revision, it also
// adds the kinds that its CRDs define to definedKinds.
func (r *release) loadObjects(revision *helm.Revision) ([]releaseObject, error) {
	if known, ok := r.decoded[revision]; ok {
		return slices.Clone(known), nil
	}
	objects, err := revision.Objects()
	if err != nil {
		return nil, problem.New(problem.Refused, "revision %d of %s cannot be read: %v", revision.Number(), r, err)
	}
	for _, object := range objects {
		r.id.SetOwnership(object)
		if revision == r.history.Last() || revision.Number() == r.history.NextNumber() {
			r.definedKinds = append(r.definedKinds, kube.DefinitionsIn(object)...)
		}
	}
	located, err := r.resolveNamespaces(objects)
	if err == nil {
		r.decoded[revision] = located
	}
	return slices.Clone(located), err
}

// clusterScopedKinds matches the common cluster-scoped kinds, for planning without Kubernetes access.
var clusterScopedKinds = regexp.MustCompile(
	`^(Namespace|PersistentVolume|CustomResourceDefinition|APIService|CSIDriver|` +
		`ClusterRole(Binding)?|(Priority|Storage|Ingress|Runtime)Class|(Mutating|Validating)WebhookConfiguration)$`)

// resolveNamespaces sets each object's namespace, or clears it if the kind is cluster-scoped.
func (r *release) resolveNamespaces(objects []*kube.Object) (located []releaseObject, err error) {
	for _, object := range objects {
		ref := manifest.RefOf(object)
		unknown := kube.ErrUnknownKind
		if r.Kube != nil {
			ref, unknown = r.Kube.ResolveNamespace(ref, r.id.Namespace)
		}
		if unknown != nil && !errors.Is(unknown, kube.ErrUnknownKind) {
			return nil, unknown
		}
		if unknown != nil {
			ref.Namespace = cmp.Or(ref.Namespace, r.id.Namespace)
			if definition, ok := r.definitionOf(ref); ok &&
				!definition.Namespaced || clusterScopedKinds.MatchString(ref.Kind) {
				ref.Namespace = ""
			}
		}
		object.SetNamespace(ref.Namespace)
		located = append(located, releaseObject{ref: ref, object: object, served: unknown == nil})
	}
	return located, nil
}

func (r *release) definitionOf(ref api.ObjectRef) (kube.Definition, bool) {
	i := slices.IndexFunc(r.definedKinds, func(d kube.Definition) bool { return d.GroupKind == kube.KindOf(ref) })
	if i < 0 {
		return kube.Definition{}, false
	}
	return r.definedKinds[i], true
}

func (r *release) definesKindOf(ref api.ObjectRef) bool {
	_, ok := r.definitionOf(ref)
	return ok
}

// compareRevisions returns the objects of a revision, and the objects that only earlier revisions have. With a nil
// revision, every object is dropped.
func (r *release) compareRevisions(revision *helm.Revision) (desired, dropped []releaseObject, err error) {
	if revision != nil {
		desired, err = r.loadObjects(revision)
		if err != nil {
			return nil, nil, err
		}
	}
	previous := map[string][]*kube.Object{}
	for _, applied := range r.history.Applied() {
		objects := desired
		if applied != revision {
			objects, err = r.loadObjects(applied)
			if err != nil {
				return nil, nil, err
			}
		}
		for _, o := range objects {
			if previous[o.ref.Key()] == nil {
				dropped = append(dropped, o)
			}
			previous[o.ref.Key()] = append(previous[o.ref.Key()], o.object)
		}
	}
	isDesired := map[string]bool{}
	for i, o := range desired {
		isDesired[o.ref.Key()] = true
		desired[i].previous = previous[o.ref.Key()]
		desired[i].deployed = revision.IsDeployed()
	}
	dropped = slices.DeleteFunc(dropped, func(o releaseObject) bool { return isDesired[o.ref.Key()] })
	for i, o := range dropped {
		dropped[i].previous = previous[o.ref.Key()]
	}
	return deduplicate(desired), dropped, nil
}

// deduplicate keeps the last copy of each object, which is the one that helm upgrade leaves.
func deduplicate(objects []releaseObject) (distinct []releaseObject) {
	indexes := map[string]int{}
	for _, o := range objects {
		if i, seen := indexes[o.ref.Key()]; seen {
			distinct[i] = o
			continue
		}
		indexes[o.ref.Key()] = len(distinct)
		distinct = append(distinct, o)
	}
	return distinct
}
