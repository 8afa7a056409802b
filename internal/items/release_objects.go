package items

import (
	"cmp"
	"errors"
	"regexp"
	"slices"

	"github.com/eksflow/eksflow/internal/helm"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/manifest"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// releaseObject is one object of a revision or of a hook.
type releaseObject struct {
	ref    spec.ObjectRef
	object *kube.Object
	// served is false if the cluster does not have the object's API version, or not yet.
	served bool
	// previous has the object from each revision that may have been applied, oldest first.
	earlier []*kube.Object
	// deployed is set if the revision is already deployed, so that any difference is drift.
	repair bool
}

// loadObjects returns a revision's objects with Helm's ownership metadata set. For the last or next revision, it also
// adds the kinds that its CRDs define to definedKinds.
func (r *release) objectsIn(revision *helm.Revision) ([]releaseObject, error) {
	if known, ok := r.decoded[revision]; ok {
		return slices.Clone(known), nil
	}
	objects, err := revision.Objects()
	if err != nil {
		return nil, problem.New(problem.Refused, "revision %d of %s cannot be read: %v", revision.Number(), r, err)
	}
	for _, object := range objects {
		r.id.Mark(object)
		if revision == r.history.Last() || revision.Number() == r.history.Next() {
			r.defined = append(r.defined, kube.DefinitionsIn(object)...)
		}
	}
	located, err := r.locate(objects)
	if err == nil {
		r.decoded[revision] = located
	}
	return slices.Clone(located), err
}

// clusterScopedKinds matches the common cluster-scoped kinds, for planning without Kubernetes access.
var clusterWide = regexp.MustCompile(`^(Namespace|PersistentVolume|CustomResourceDefinition|APIService|CSIDriver|` +
	`ClusterRole(Binding)?|(Priority|Storage|Ingress|Runtime)Class|(Mutating|Validating)WebhookConfiguration)$`)

// resolveNamespaces sets each object's namespace, or clears it if the kind is cluster-scoped.
func (r *release) locate(objects []*kube.Object) (located []releaseObject, err error) {
	for _, object := range objects {
		ref := manifest.RefOf(object)
		unknown := kube.ErrUnknownKind
		if r.Kube != nil {
			ref, unknown = r.Kube.Locate(ref, r.id.Namespace)
		}
		if unknown != nil && !errors.Is(unknown, kube.ErrUnknownKind) {
			return nil, unknown
		}
		if unknown != nil {
			ref.Namespace = cmp.Or(ref.Namespace, r.id.Namespace)
			if definition, ok := r.definitionOf(ref); ok && !definition.Namespaced || clusterWide.MatchString(ref.Kind) {
				ref.Namespace = ""
			}
		}
		object.SetNamespace(ref.Namespace)
		located = append(located, releaseObject{ref: ref, object: object, served: unknown == nil})
	}
	return located, nil
}

func (r *release) definitionOf(ref spec.ObjectRef) (kube.Definition, bool) {
	i := slices.IndexFunc(r.defined, func(d kube.Definition) bool { return d.GroupKind == kube.KindOf(ref) })
	if i < 0 {
		return kube.Definition{}, false
	}
	return r.defined[i], true
}

func (r *release) defines(ref spec.ObjectRef) bool {
	_, ok := r.definitionOf(ref)
	return ok
}

// compareRevisions returns the objects of a revision, and the objects that only earlier revisions have. With a nil
// revision, every object is dropped.
func (r *release) compare(revision *helm.Revision) (wanted, dropped []releaseObject, err error) {
	if revision != nil {
		wanted, err = r.objectsIn(revision)
		if err != nil {
			return nil, nil, err
		}
	}
	earlier := map[string][]*kube.Object{}
	for _, applied := range r.history.Applied() {
		objects := wanted
		if applied != revision {
			objects, err = r.objectsIn(applied)
			if err != nil {
				return nil, nil, err
			}
		}
		for _, o := range objects {
			if earlier[o.ref.Key()] == nil {
				dropped = append(dropped, o)
			}
			earlier[o.ref.Key()] = append(earlier[o.ref.Key()], o.object)
		}
	}
	stays := map[string]bool{}
	for i, o := range wanted {
		stays[o.ref.Key()] = true
		wanted[i].earlier = earlier[o.ref.Key()]
		wanted[i].repair = revision.Deployed()
	}
	dropped = slices.DeleteFunc(dropped, func(o releaseObject) bool { return stays[o.ref.Key()] })
	for i, o := range dropped {
		dropped[i].earlier = earlier[o.ref.Key()]
	}
	return withoutRepeats(wanted), dropped, nil
}

// deduplicate keeps the last copy of each object, which is the one that helm upgrade leaves.
func withoutRepeats(objects []releaseObject) (distinct []releaseObject) {
	places := map[string]int{}
	for _, o := range objects {
		if i, seen := places[o.ref.Key()]; seen {
			distinct[i] = o
			continue
		}
		places[o.ref.Key()] = len(distinct)
		distinct = append(distinct, o)
	}
	return distinct
}
