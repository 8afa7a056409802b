package deploy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/eksflow/eksflow/internal/deploy/helm"
	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/workflows/api"
)

var (
	helmWrite  = kube.WriteOptions{Manager: helm.FieldManager}
	helmDryRun = kube.WriteOptions{Manager: helm.FieldManager, DryRun: true}
)

// objectUpdate is a patch for a live object, with the result of its dry run.
type objectUpdate struct {
	// patch is nil if nothing would change.
	patch            []byte
	fields           []api.FieldChange
	controllerFields []helm.ControllerField
	// after is the dry run's result.
	after     *kube.Object
	dryRunErr error
	// unknownFields are the fields that the API server drops.
	unknownFields []string
}

// planUpdate computes and dry-runs the patch for a live object. Both planning and applying use it.
func (r *release) planUpdate(ctx context.Context, o releaseObject, live *kube.Object) (objectUpdate, error) {
	r.Secrets.RememberIn(live.Object)
	merge := helm.Merge{
		Live: live, Target: o.object, Previous: o.previous, TakeOver: len(o.previous) == 0 || !r.owns(live),
	}
	update, err := r.dryRunMerge(ctx, o.ref, merge)
	if err != nil || update.patch == nil || !o.deployed || merge.TakeOver {
		return update, err
	}
	merge.SkipMissing, err = r.isPatchTarget(ctx, o.ref)
	if err != nil || !merge.SkipMissing {
		return update, err
	}
	return r.dryRunMerge(ctx, o.ref, merge)
}

func (r *release) dryRunMerge(
	ctx context.Context, ref api.ObjectRef, merge helm.Merge,
) (update objectUpdate, err error) {
	update.patch, update.controllerFields, err = merge.Patch()
	if err != nil || update.patch == nil {
		return update, err
	}
	after, dryRunErr := r.Kube.MergePatch(kube.CollectUnknownFields(ctx, &update.unknownFields), ref,
		update.patch, helmDryRun)
	update.dryRunErr = dryRunErr
	if dryRunErr != nil {
		update.fields = []api.FieldChange{{Path: ref.String(), From: "present", To: "changed"}}
		return update, nil //nolint:nilerr // The dry run's error is part of the result.
	}
	// Diff the dry run's result: only the API server knows that 0.5 equals 500m, and what defaults and webhooks
	// restore.
	update.fields = r.diffRenderedObject(ref, merge.Live, after)
	if len(update.fields) == 0 {
		update.patch = nil
		return update, nil
	}
	update.after = after
	return update, nil
}

// isPatchTarget reports whether a recorded patch targets the object.
func (r *release) isPatchTarget(ctx context.Context, ref api.ObjectRef) (bool, error) {
	records, err := inventory.NewStore(r.Kube).List(ctx)
	return slices.ContainsFunc(records, func(record inventory.Record) bool {
		if record.Patch == nil {
			return false
		}
		target, _ := r.Kube.ResolveNamespace(record.Patch.Target, "") // A target of an unknown kind is not this object.
		return target.Key() == ref.Key()
	}), err
}

// isCollectedJob reports whether o is a Job of a deployed revision that has since been deleted. It is not run again.
func (o releaseObject) isCollectedJob(live *kube.Object) bool {
	return o.deployed && live == nil && kube.KindOf(o.ref) == kube.JobKind
}

// writeObject creates or patches one object to match the revision. It waits while a webhook is down or the kind is not
// served yet.
func (r *release) writeObject(ctx context.Context, o releaseObject) error {
	return r.Poll(func() error {
		err := r.createOrPatch(ctx, o)
		if errors.Is(err, kube.ErrUnknownKind) {
			r.Kube.ResetDiscovery()
		}
		return kube.ClassifyWrite(o.ref, r.Kube.ExplainTerminatingNamespace(ctx, o.ref, err))
	})
}

func (r *release) createOrPatch(ctx context.Context, o releaseObject) error {
	if _, err := r.Kube.ResolveNamespace(o.ref, ""); err != nil {
		return err
	}
	live, err := r.Kube.Get(ctx, o.ref)
	switch {
	case err != nil, o.isCollectedJob(live):
		return err
	case live == nil:
		_, err := r.Kube.Create(ctx, o.ref, o.object, helmWrite)
		return err
	case live.GetDeletionTimestamp() != nil:
		return problem.Await("%s to be gone, so that it can be created again", kube.DescribeTerminating(o.ref, live))
	}
	if err := r.checkOwnership(ctx, o, live); err != nil {
		return err
	}
	update, err := r.planUpdate(ctx, o, live)
	if err := cmp.Or(err, update.dryRunErr); err != nil || update.patch == nil {
		return err
	}
	if err := r.checkUpdateDeletions(ctx, live, update.after); err != nil {
		return err
	}
	patch, err := withResourceVersion(update.patch, live)
	if err == nil {
		_, err = r.Kube.MergePatch(ctx, o.ref, patch, helmWrite)
	}
	return err
}

// withResourceVersion makes a merge patch fail if the object has changed since it was read. The patch replaces whole
// lists, so it could otherwise undo a concurrent write.
func withResourceVersion(patch []byte, live *kube.Object) ([]byte, error) {
	var body map[string]any
	if err := utiljson.Unmarshal(patch, &body); err != nil {
		return nil, err
	}
	if err := unstructured.SetNestedField(body, live.GetResourceVersion(), "metadata", "resourceVersion"); err != nil {
		return nil, err
	}
	return json.Marshal(body)
}
