package deploy

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/apply"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// planObject adds to the plan how one object is created or changed, and the findings of its dry run.
func (r *releaseItem) planObject(ctx context.Context, b *planBuilder, o releaseObject) error {
	live, err := r.getLive(ctx, o)
	if err != nil || o.isCollectedJob(live) {
		return err
	}
	if live == nil || live.GetDeletionTimestamp() != nil {
		created := api.FieldChange{Path: o.ref.String(), To: "created"}
		if o.deployed {
			created.To = "created again"
		}
		b.fields = append(b.fields, created)
		return r.dryRunCreate(ctx, b, o)
	}

	switch owner, err := r.findForeignOwner(ctx, o, live); {
	case err != nil:
		return err
	case owner == nil:
	case owner.release.Name == "":
		b.addBlocker(ownerCheck, r.describeObject(o), r.ownershipFix(o.ref),
			"it exists already, and neither Helm nor eksflow made it")
		b.fields = append(b.fields, api.FieldChange{Path: o.ref.String(), From: "present", To: "taken over"})
		return nil
	default:
		from := inventory.ReleaseID(owner.release.Namespace, owner.release.Name)
		b.TakesFrom = append(b.TakesFrom, apply.ReleaseObject{Object: plan.RefOf(o.ref), Release: from})
	}
	if !o.served {
		b.fields = append(b.fields, api.FieldChange{
			Path: o.ref.String(), From: live.GetAPIVersion(), To: o.ref.APIVersion,
		})
		return nil
	}

	return r.planLiveObject(ctx, b, o, live)
}

func (r *release) planLiveObject(ctx context.Context, b *planBuilder, o releaseObject, live *kube.Object) error {
	update, err := r.planUpdate(ctx, o, live)
	if err != nil {
		return err
	}
	if len(update.fields) > 0 {
		b.fields = append(b.fields, update.fields...)
		r.changedKinds = append(r.changedKinds, kube.DefinitionsIn(o.object)...)
	}
	if update.after != nil {
		lost, err := r.Kube.UpdateDeletions(ctx, live, update.after)
		if err != nil {
			return err
		}
		b.deletes = append(b.deletes, lost...)
	}
	for _, field := range update.controllerFields {
		b.addWarning("field-owner", r.describeObject(o),
			"set the same value in the chart, or stop that manager from changing it",
			fmt.Sprintf("%s differs from the chart's, and stays as %q has set it", field.Path, field.Manager))
	}
	r.reportUnknownFields(b, o, update.unknownFields)
	return r.reportDryRunError(b, o, update.dryRunErr, true)
}

// getLive returns the live object, or nil if it does not exist or there is no Kubernetes access.
func (r *release) getLive(ctx context.Context, o releaseObject) (*kube.Object, error) {
	if r.Kube == nil {
		return nil, nil
	}
	return r.Kube.Get(ctx, o.ref)
}

// dryRunCreate dry-runs creating an object, and adds the findings to the plan. An object whose Namespace does not
// exist yet is validated in the default one.
func (r *release) dryRunCreate(ctx context.Context, b *planBuilder, o releaseObject) error {
	if !o.served {
		return nil
	}
	var unknown []string
	ctx = kube.CollectUnknownFields(ctx, &unknown)
	_, dryRunErr := r.Kube.Create(ctx, o.ref, o.object, helmDryRun)
	if apierrors.IsNotFound(dryRunErr) && o.ref.Namespace != "" {
		inDefault := api.ObjectRef{APIVersion: o.ref.APIVersion, Kind: o.ref.Kind}
		object := o.object.DeepCopy()
		inDefault.Namespace = metav1.NamespaceDefault
		object.SetNamespace(inDefault.Namespace)
		// Only validation errors count: the default Namespace's policies and quotas may differ from the real one's.
		_, dryRunErr = r.Kube.Create(ctx, inDefault, object, helmDryRun)
		if !kube.IsInvalidObject(dryRunErr) {
			return nil
		}
	}
	r.reportUnknownFields(b, o, unknown)
	if apierrors.IsAlreadyExists(dryRunErr) {
		return nil // The API server checks the name last, so the rest is valid.
	}
	return r.reportDryRunError(b, o, dryRunErr, false)
}

// changesCRDOf reports whether the release changes the schema of the object's kind, which makes its dry run
// meaningless.
func (r *release) changesCRDOf(ref api.ObjectRef) bool {
	return slices.ContainsFunc(r.changedKinds, func(d kube.Definition) bool { return d.GroupKind == kube.KindOf(ref) })
}

// reportUnknownFields warns of fields that the API server drops. It does not block, because Helm allows them and
// charts rely on that.
func (r *release) reportUnknownFields(b *planBuilder, o releaseObject, fields []string) {
	if len(fields) > 0 && !o.deployed && !r.changesCRDOf(o.ref) {
		b.addWarning("unknown-field", r.describeObject(o), "correct the chart or its values",
			"the API server does not know, and will drop, "+
				text.JoinFirst(slices.Compact(slices.Sorted(slices.Values(fields))), 5))
	}
}

// reportDryRunError adds a finding for a dry run's error. It returns the error instead if the object is not at fault.
func (r *release) reportDryRunError(b *planBuilder, o releaseObject, dryRunErr error, exists bool) error {
	switch {
	case dryRunErr == nil, apierrors.IsNotFound(dryRunErr):
	case exists && kube.IsImmutable(dryRunErr):
		b.addBlocker("immutable-field", r.describeObject(o),
			"set the values to match the live object, or delete the object", dryRunErr)
	case kube.IsWebhookDown(dryRunErr):
		b.addWarning("server-dry-run", r.describeObject(o),
			"bring the webhook's backend up; the run will wait for it", dryRunErr)
	case !kube.IsRejected(dryRunErr):
		return dryRunErr
	case r.changesCRDOf(o.ref):
	case !exists && kube.MayBeMissingDependency(dryRunErr):
		// The object may only be missing something that this same release creates.
	default:
		b.addConditionalBlocker("server-dry-run", r.describeObject(o), "correct the chart or its values", dryRunErr)
	}
	return nil
}
