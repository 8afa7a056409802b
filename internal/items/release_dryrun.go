package items

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// planObject adds to the plan how one object is created or changed, and the findings of its dry run.
func (r *releaseItem) surveyObject(ctx context.Context, report *report, o releaseObject) error {
	live, err := r.find(ctx, o)
	if err != nil || o.isCollected(live) {
		return err
	}
	if live == nil || live.GetDeletionTimestamp() != nil {
		created := plan.Field{Path: o.ref.String(), To: "created"}
		if o.repair {
			created.To = "created again"
		}
		report.fields = append(report.fields, created)
		return r.tryCreate(ctx, report, o)
	}

	switch owner, err := r.foreignOwnerOf(ctx, o, live); {
	case err != nil:
		return err
	case owner == nil:
	case owner.release.Name == "":
		report.block(checkOwner, r.nameOf(o), r.handOver(o.ref), "it exists already, and neither Helm nor eksflow made it")
		report.fields = append(report.fields, plan.Field{Path: o.ref.String(), From: "present", To: "taken over"})
		return nil
	default:
		from := inventory.ReleaseID(owner.release.Namespace, owner.release.Name)
		report.TakesFrom = append(report.TakesFrom, plan.Owned{Object: plan.RefOf(o.ref), Release: from})
	}
	if !o.served {
		report.fields = append(report.fields, plan.Field{Path: o.ref.String(), From: live.GetAPIVersion(), To: o.ref.APIVersion})
		return nil
	}

	return r.surveyUpdate(ctx, report, o, live)
}

func (r *release) surveyUpdate(ctx context.Context, report *report, o releaseObject, live *kube.Object) error {
	u, err := r.tryUpdate(ctx, o, live)
	if err != nil {
		return err
	}
	if len(u.fields) > 0 {
		report.fields = append(report.fields, u.fields...)
		r.redefined = append(r.redefined, kube.DefinitionsIn(o.object)...)
	}
	if u.after != nil {
		lost, err := r.Kube.UpdateDeletions(ctx, live, u.after)
		if err != nil {
			return err
		}
		report.deletes = append(report.deletes, lost...)
	}
	for _, field := range u.yielded {
		report.warn("field-owner", r.nameOf(o), "set the same value in the chart, or stop that manager from changing it",
			fmt.Sprintf("%s differs from the chart's, and stays as %q has set it", field.Path, field.Manager))
	}
	r.reportUnknown(report, o, u.unknown)
	return r.judge(report, o, u.refusal, true)
}

// getLive returns the live object, or nil if it does not exist or there is no Kubernetes access.
func (r *release) find(ctx context.Context, o releaseObject) (*kube.Object, error) {
	if r.Kube == nil {
		return nil, nil
	}
	return r.Kube.Get(ctx, o.ref)
}

// dryRunCreate dry-runs creating an object, and adds the findings to the plan. An object whose Namespace does not
// exist yet is validated in the default one.
func (r *release) tryCreate(ctx context.Context, report *report, o releaseObject) error {
	if !o.served {
		return nil
	}
	var unknown []string
	ctx = kube.NoteUnknownFields(ctx, &unknown)
	_, refusal := r.Kube.Create(ctx, o.ref, o.object, dryRunAsHelm)
	if apierrors.IsNotFound(refusal) && o.ref.Namespace != "" {
		elsewhere := spec.ObjectRef{APIVersion: o.ref.APIVersion, Kind: o.ref.Kind}
		object := o.object.DeepCopy()
		elsewhere.Namespace = metav1.NamespaceDefault
		object.SetNamespace(elsewhere.Namespace)
		// Only validation errors count: the default Namespace's policies and quotas may differ from the real one's.
		_, refusal = r.Kube.Create(ctx, elsewhere, object, dryRunAsHelm)
		if !apierrors.IsInvalid(refusal) && !apierrors.IsBadRequest(refusal) || kube.PolicyDenied(refusal) {
			return nil
		}
	}
	r.reportUnknown(report, o, unknown)
	if apierrors.IsAlreadyExists(refusal) {
		return nil // The API server checks the name last, so the rest is valid.
	}
	return r.judge(report, o, refusal, false)
}

// changesCRDOf reports whether the release changes the schema of the object's kind, which makes its dry run
// meaningless.
func (r *release) redefines(ref spec.ObjectRef) bool {
	return slices.ContainsFunc(r.redefined, func(d kube.Definition) bool { return d.GroupKind == kube.KindOf(ref) })
}

// reportUnknownFields warns of fields that the API server drops. It does not block, because Helm allows them and
// charts rely on that.
func (r *release) reportUnknown(report *report, o releaseObject, fields []string) {
	if len(fields) > 0 && !o.repair && !r.redefines(o.ref) {
		report.warn("unknown-field", r.nameOf(o), "correct the chart or its values",
			"the API server does not know, and will drop, "+text.Some(slices.Compact(slices.Sorted(slices.Values(fields))), 5))
	}
}

// reportDryRunError adds a finding for a dry run's error. It returns the error instead if the object is not at fault.
func (r *release) judge(report *report, o releaseObject, refusal error, exists bool) error {
	switch {
	case refusal == nil, apierrors.IsNotFound(refusal):
	case exists && isImmutable(refusal):
		report.block("immutable-field", r.nameOf(o), "make the values give what the object has, or delete the object", refusal)
	case kube.WebhookDown(refusal):
		report.warn("server-dry-run", r.nameOf(o), "bring the webhook's backend up; the run will wait for it", refusal)
	case !kube.Invalid(refusal):
		return refusal
	case r.redefines(o.ref):
	case exists || !apierrors.IsForbidden(refusal) || kube.PolicyDenied(refusal):
		// Any other 403 may only mean that something which this same release creates is missing.
		report.doubt("server-dry-run", r.nameOf(o), "correct the chart or its values", refusal)
	}
	return nil
}
