package items

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/eksflow/eksflow/internal/helm"
	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

var (
	asHelm       = kube.WriteOptions{Manager: helm.FieldManager}
	dryRunAsHelm = kube.WriteOptions{Manager: helm.FieldManager, DryRun: true}
)

// objectUpdate is a patch for a live object, with the result of its dry run.
type update struct {
	// patch is nil if nothing would change.
	patch   []byte
	fields  []plan.Field
	yielded []helm.Yielded
	// after is the dry run's result.
	after   *kube.Object
	refusal error
	// unknownFields are the fields that the API server drops.
	unknown []string
}

// planUpdate computes and dry-runs the patch for a live object. Both planning and applying use it.
func (r *release) tryUpdate(ctx context.Context, o releaseObject, live *kube.Object) (update, error) {
	r.Secrets.RememberIn(live.Object)
	merge := helm.Update{Live: live, Target: o.object, Earlier: o.earlier, TakeOver: len(o.earlier) == 0 || !r.marks(live)}
	u, err := r.dryRun(ctx, o.ref, merge)
	if err != nil || u.patch == nil || !o.repair || merge.TakeOver {
		return u, err
	}
	merge.LeaveRemoved, err = r.isPatched(ctx, o.ref)
	if err != nil || !merge.LeaveRemoved {
		return u, err
	}
	return r.dryRun(ctx, o.ref, merge)
}

func (r *release) dryRun(ctx context.Context, ref spec.ObjectRef, merge helm.Update) (u update, err error) {
	u.patch, u.yielded, err = merge.Patch()
	if err != nil || u.patch == nil {
		return u, err
	}
	after, refusal := r.Kube.MergePatch(kube.NoteUnknownFields(ctx, &u.unknown), ref, u.patch, dryRunAsHelm)
	u.refusal = refusal
	if refusal != nil {
		u.fields = []plan.Field{{Path: ref.String(), From: "present", To: "changed"}}
		return u, nil //nolint:nilerr // A refusal is a result.
	}
	// Diff the dry run's result: only the API server knows that 0.5 equals 500m, and what defaults and webhooks
	// restore.
	u.fields = r.renderedChanges(ref, merge.Live, after)
	if len(u.fields) == 0 {
		u.patch = nil
		return u, nil
	}
	u.after = after
	return u, nil
}

// isPatchTarget reports whether a recorded patch targets the object.
func (r *release) isPatched(ctx context.Context, ref spec.ObjectRef) (bool, error) {
	records, err := inventory.In(r.Kube).All(ctx)
	return slices.ContainsFunc(records, func(record inventory.Record) bool {
		if record.Patch == nil {
			return false
		}
		target, _ := r.Kube.Locate(record.Patch.Target, "") // A target of an unknown kind is not this object.
		return target.Key() == ref.Key()
	}), err
}

// isCollectedJob reports whether o is a Job of a deployed revision that has since been deleted. It is not run again.
func (o releaseObject) isCollected(live *kube.Object) bool {
	return o.repair && live == nil && kube.KindOf(o.ref) == kube.JobKind
}

// writeObject creates or patches one object to match the revision. It waits while a webhook is down or the kind is not
// served yet.
func (r *release) write(ctx context.Context, o releaseObject) error {
	return r.Await(func() error {
		err := r.writeOnce(ctx, o)
		if errors.Is(err, kube.ErrUnknownKind) {
			r.Kube.Rediscover()
		}
		return explain(o.ref, r.explainTerminatingNamespace(ctx, o.ref, err))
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

// withResourceVersion makes a merge patch fail if the object has changed since it was read. The patch replaces whole
// lists, so it could otherwise undo a concurrent write.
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
