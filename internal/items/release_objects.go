package items

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/eksflow/eksflow/internal/helm"
	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/manifest"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

var (
	asHelm       = kube.WriteOptions{Manager: helm.FieldManager}
	dryRunAsHelm = kube.WriteOptions{Manager: helm.FieldManager, DryRun: true}
)

// releaseObject is one object of a revision or of a hook.
type releaseObject struct {
	ref    spec.ObjectRef
	object *kube.Object
	// served is false if the cluster does not have the object's API version, or not yet.
	served bool
	// earlier is the object in each revision that may have been applied, the oldest first.
	earlier []*kube.Object
	// repair is set if the revision is deployed already, so that any difference is drift.
	repair bool
}

// objectsIn returns a revision's objects, marked as the release's.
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

// clusterWide has the common kinds with no namespace, for a plan that is made before there is a cluster to ask.
var clusterWide = regexp.MustCompile(`^(Namespace|PersistentVolume|CustomResourceDefinition|APIService|CSIDriver|` +
	`ClusterRole(Binding)?|(Priority|Storage|Ingress|Runtime)Class|(Mutating|Validating)WebhookConfiguration)$`)

// locate gives each object the namespace that its kind calls for.
func (r *release) locate(objects []*kube.Object) (located []releaseObject, err error) {
	for _, object := range objects {
		ref, unknown := manifest.RefOf(object), kube.ErrUnknownKind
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

// compare returns the objects of a revision, and those that only the revisions before it have.
func (r *release) compare(revision *helm.Revision) (wanted, dropped []releaseObject, err error) {
	if revision != nil {
		if wanted, err = r.objectsIn(revision); err != nil {
			return nil, nil, err
		}
	}
	earlier := map[string][]*kube.Object{}
	for _, applied := range r.history.Applied() {
		objects := wanted
		if applied != revision {
			if objects, err = r.objectsIn(applied); err != nil {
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
		wanted[i].earlier, wanted[i].repair = earlier[o.ref.Key()], revision.Deployed()
	}
	dropped = slices.DeleteFunc(dropped, func(o releaseObject) bool { return stays[o.ref.Key()] })
	for i, o := range dropped {
		dropped[i].earlier = earlier[o.ref.Key()]
	}
	return withoutRepeats(wanted), dropped, nil
}

// withoutRepeats keeps the last of each object, as an upgrade by Helm ends up with.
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

// update is a change to a live object, tried against the server.
type update struct {
	// patch is nil if nothing would change.
	patch   []byte
	fields  []plan.Field
	yielded []helm.Yielded
	// after is the dry run's result.
	after   *kube.Object
	refusal error
	// unknown are the fields that the server drops.
	unknown []string
}

// tryUpdate works out and dry-runs the change to a live object. The plan and the run both go by it.
func (r *release) tryUpdate(ctx context.Context, o releaseObject, live *kube.Object) (update, error) {
	r.Secrets.RememberIn(live.Object)
	merge := helm.Update{Live: live, Target: o.object, Earlier: o.earlier, TakeOver: len(o.earlier) == 0 || !r.marks(live)}
	u, err := r.dryRun(ctx, o.ref, merge)
	if err != nil || u.patch == nil || !o.repair || merge.TakeOver {
		return u, err
	}
	if merge.LeaveRemoved, err = r.isPatched(ctx, o.ref); err != nil || !merge.LeaveRemoved {
		return u, err
	}
	return r.dryRun(ctx, o.ref, merge)
}

func (r *release) dryRun(ctx context.Context, ref spec.ObjectRef, merge helm.Update) (u update, err error) {
	if u.patch, u.yielded, err = merge.Patch(); err != nil || u.patch == nil {
		return u, err
	}
	after, refusal := r.Kube.MergePatch(kube.NoteUnknownFields(ctx, &u.unknown), ref, u.patch, dryRunAsHelm)
	if u.refusal = refusal; refusal != nil {
		u.fields = []plan.Field{{Path: ref.String(), From: "present", To: "changed"}}
		return u, nil //nolint:nilerr // A refusal is a result.
	}
	// Only the server knows that 0.5 and 500m are the same, and what its defaults and webhooks put back.
	if u.fields = r.renderedChanges(ref, merge.Live, after); len(u.fields) == 0 {
		u.patch = nil
		return u, nil
	}
	u.after = after
	return u, nil
}

// isPatched is true of the target of one of the file's patches.
func (r *release) isPatched(ctx context.Context, ref spec.ObjectRef) (bool, error) {
	records, err := inventory.In(r.Kube).All(ctx)
	return slices.ContainsFunc(records, func(record inventory.Record) bool {
		if record.Patch == nil {
			return false
		}
		target, _ := r.Kube.Locate(record.Patch.Target, "") // One of an unknown kind is another object.
		return target.Key() == ref.Key()
	}), err
}

// isCollected is true of a Job that a deployed revision has run, and that has since been removed.
func (o releaseObject) isCollected(live *kube.Object) bool {
	return o.repair && live == nil && kube.KindOf(o.ref) == kube.JobKind
}

// write brings one object to what the revision has. It waits out a webhook that is down, and a kind that is on its way.
func (r *release) write(ctx context.Context, o releaseObject) error {
	return r.Await(func() error {
		err := r.writeOnce(ctx, o)
		if errors.Is(err, kube.ErrUnknownKind) {
			r.Kube.Rediscover()
		}
		return explain(o.ref, err)
	})
}

func (r *release) writeOnce(ctx context.Context, o releaseObject) error {
	if _, err := r.Kube.Locate(o.ref, ""); err != nil {
		return err
	}
	live, err := r.Kube.Get(ctx, o.ref)
	switch {
	case err != nil, o.isCollected(live):
		return err
	case live == nil:
		_, err := r.Kube.Create(ctx, o.ref, o.object, asHelm)
		return err
	case live.GetDeletionTimestamp() != nil:
		return problem.Await("%s to be gone, so that it can be created again", kube.Lingering(o.ref, live))
	}
	if err := r.requireOwn(ctx, o, live); err != nil {
		return err
	}
	u, err := r.tryUpdate(ctx, o, live)
	if err := cmp.Or(err, u.refusal); err != nil || u.patch == nil {
		return err
	}
	if err := r.checkUpdate(ctx, live, u.after); err != nil {
		return err
	}
	patch, err := pinned(u.patch, live)
	if err == nil {
		_, err = r.Kube.MergePatch(ctx, o.ref, patch, asHelm)
	}
	return err
}

// pinned makes a patch fail if the object has changed since it was read, for the patch replaces whole lists.
func pinned(patch []byte, live *kube.Object) ([]byte, error) {
	var body map[string]any
	if err := utiljson.Unmarshal(patch, &body); err != nil {
		return nil, err
	}
	if err := unstructured.SetNestedField(body, live.GetResourceVersion(), "metadata", "resourceVersion"); err != nil {
		return nil, err
	}
	return json.Marshal(body)
}
