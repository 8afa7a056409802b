package items

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/helm"
	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

func (r *releaseItem) survey(ctx context.Context, report *report, old inventory.Record) (inventory.Record, error) {
	report.Kind, report.Rules = plan.DeployRelease, []guard.Rule{guard.Records}
	if err := r.read(); err != nil {
		return old, err
	}
	if err := r.settleValues(); err != nil {
		return old, err
	}
	if lost := r.lostValues(old); lost != nil {
		report.block("stored-values", r.String(), storedValuesFix, lost)
	}
	report.fields = r.differences()
	if err := r.surveyCRDs(ctx, report); err != nil {
		return old, err
	}

	revision, err := r.revision()
	if failure, ok := errors.AsType[chartError](err); ok {
		r.reportChart(report, failure)
		err = nil
	} else if err == nil {
		err = r.surveyRevision(ctx, report, revision)
	}
	r.describe(report, revision, old)
	return r.record(old), err
}

// describe gives the change its title, and says why there is a new revision where nothing else does.
func (r *releaseItem) describe(report *report, revision *helm.Revision, old inventory.Record) {
	last := r.history.Last()
	switch {
	case last == nil:
		report.change.Title = "Install " + r.String()
	case !last.Deployed():
		report.change = plan.Change{Title: "Upgrade " + r.String(), Disruptive: true}
		report.fields = slices.Insert(report.fields, 0, plan.Field{Path: "status", From: last.Status(), To: "deployed"})
	case revision != last:
		report.change = plan.Change{Title: "Upgrade " + r.String(), Disruptive: true}
		if len(r.differences()) == 0 {
			report.fields = slices.Insert(report.fields, 0, plan.Field{Path: "chart", From: last.Chart(), To: "rendered again"})
		}
	case len(report.fields) > 0:
		report.change = plan.Change{Title: "Repair " + r.String(), Disruptive: true}
	case old.Release == nil:
		report.change.Title = "Adopt " + r.String()
	default:
		report.change.Title = "Record " + r.String()
	}
}

func (r *releaseItem) reportChart(report *report, failure chartError) {
	switch {
	case errors.Is(failure.error, helm.ErrKubeVersion):
		report.block("chart", r.String(), "use a version of the chart that supports it", failure)
	case !failure.mayPass:
		report.block("chart", r.String(), "correct the chart or its values", failure)
	case r.Kube == nil:
		report.warn("chart", r.String(), "correct the values, unless the chart fails only for want of a cluster to look at", failure)
	default:
		report.doubt("chart", r.String(), "correct the chart or its values, or add the item that it needs to dependsOn", failure)
	}
}

// surveyRevision reports what deploying a revision creates, changes, runs and deletes.
func (r *releaseItem) surveyRevision(ctx context.Context, report *report, revision *helm.Revision) error {
	d, err := r.deploymentOf(revision)
	if err != nil {
		return err
	}
	if err := errors.Join(r.surveyAPIs(report, d), r.surveyNamespace(ctx, report, d)); err != nil {
		return err
	}
	for _, o := range d.objects {
		report.objects = append(report.objects, o.ref)
		if err := r.surveyObject(ctx, report, o); err != nil {
			return err
		}
	}
	for _, hook := range slices.Concat(d.before, d.after) {
		if err := r.surveyHook(ctx, report, hook); err != nil {
			return err
		}
	}
	if r.Kube == nil {
		return nil
	}
	going, err := r.toDelete(ctx, d.dropped, d.staying())
	if err != nil {
		return err
	}
	deletions, err := r.Kube.DeletionsOfAll(ctx, slices.Concat(going...))
	report.deletes = append(report.deletes, deletions...)
	return err
}

// surveyNamespace reports the namespace that an install creates, unless the chart has it.
func (r *releaseItem) surveyNamespace(ctx context.Context, report *report, d deployment) error {
	own := r.namespace()
	if r.Kube == nil || r.history.Last() != nil || slices.ContainsFunc(d.objects, func(o releaseObject) bool { return o.ref == own }) {
		return nil
	}
	live, err := r.Kube.Get(ctx, own)
	if live == nil && err == nil {
		report.fields = append(report.fields, plan.Field{Path: own.String(), To: "created"})
	}
	return err
}

// surveyAPIs reports each kind that the cluster will not serve when the release is deployed.
func (r *releaseItem) surveyAPIs(report *report, d deployment) error {
	if r.Kube == nil || d.revision.Deployed() && r.facts.KubeVersion == "" {
		return nil
	}
	cluster, err := r.cluster()
	if err != nil {
		return err
	}
	if d.revision.Deployed() {
		if unmet := cluster.Meets(r.facts.KubeVersion); unmet != nil && cluster.Upgrades() {
			report.warn("chart", r.String(), "move to a version of the chart that supports it, or the release cannot be upgraded", unmet)
		}
		return nil
	}
	// A hook that runs last may use a kind that the release's own controller installs.
	for _, o := range slices.Concat(objectsOfHooks(d.before), d.objects) {
		kind := o.object.GroupVersionKind()
		unknown := fmt.Errorf("%w: %s in %s", kube.ErrUnknownKind, kind.Kind, o.ref.APIVersion)
		switch {
		case cluster.Loses(kind):
			report.block("unknown-kind", r.nameOf(o), "use a chart or values that render a newer API version",
				fmt.Sprintf("Kubernetes %s does not serve %s in %s", r.kubernetes, kind.Kind, o.ref.APIVersion))
		case o.served, r.defines(o.ref), cluster.Gains(kind):
		case kube.IsCustom(o.ref):
			report.doubt("unknown-kind", r.nameOf(o), "install its CRD, or add the item that defines the kind to dependsOn", unknown)
		default:
			report.block("unknown-kind", r.nameOf(o), "use a chart or values that render an API version that is served", unknown)
		}
	}
	return nil
}

func (r *release) nameOf(o releaseObject) string { return fmt.Sprintf("%s in %s", o.ref, r) }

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

// find returns nil for an object that is absent, or out of sight for want of a way into the cluster.
func (r *release) find(ctx context.Context, o releaseObject) (*kube.Object, error) {
	if r.Kube == nil {
		return nil, nil
	}
	return r.Kube.Get(ctx, o.ref)
}

// tryCreate dry-runs a creation. An object whose namespace is still to come is validated in another.
func (r *release) tryCreate(ctx context.Context, report *report, o releaseObject) error {
	if !o.served {
		return nil
	}
	var unknown []string
	ctx = kube.NoteUnknownFields(ctx, &unknown)
	_, refusal := r.Kube.Create(ctx, o.ref, o.object, dryRunAsHelm)
	if apierrors.IsNotFound(refusal) && o.ref.Namespace != "" {
		elsewhere, object := spec.ObjectRef{APIVersion: o.ref.APIVersion, Kind: o.ref.Kind}, o.object.DeepCopy()
		elsewhere.Namespace = metav1.NamespaceDefault
		object.SetNamespace(elsewhere.Namespace)
		// That namespace's policies and quotas say nothing of the real one's.
		_, refusal = r.Kube.Create(ctx, elsewhere, object, dryRunAsHelm)
		if !apierrors.IsInvalid(refusal) && !apierrors.IsBadRequest(refusal) || kube.PolicyDenied(refusal) {
			return nil
		}
	}
	r.reportUnknown(report, o, unknown)
	if apierrors.IsAlreadyExists(refusal) {
		return nil // The name is checked last.
	}
	return r.judge(report, o, refusal, false)
}

// redefines is true of a kind whose schema the release is about to change, so that a dry run proves nothing.
func (r *release) redefines(ref spec.ObjectRef) bool {
	return slices.ContainsFunc(r.redefined, func(d kube.Definition) bool { return d.GroupKind == kube.KindOf(ref) })
}

// reportUnknown only warns, since Helm lets the server drop such fields, and charts rely on that.
func (r *release) reportUnknown(report *report, o releaseObject, fields []string) {
	if len(fields) > 0 && !o.repair && !r.redefines(o.ref) {
		report.warn("unknown-field", r.nameOf(o), "correct the chart or its values",
			"the API server does not know, and will drop, "+text.Some(slices.Compact(slices.Sorted(slices.Values(fields))), 5))
	}
}

// judge turns a dry run's refusal into a finding.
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
		// Otherwise it may only lack something that this very release brings.
		report.doubt("server-dry-run", r.nameOf(o), "correct the chart or its values", refusal)
	}
	return nil
}

// surveyHook reports a hook that will run, and the data that its delete policy destroys.
func (r *releaseItem) surveyHook(ctx context.Context, report *report, hook releaseHook) error {
	if !slices.Contains(report.Rules, guard.Hooks) {
		report.Rules = append(report.Rules, guard.Hooks)
	}
	for _, o := range hook.objects {
		if !hook.hasRun(o) {
			report.fields = append(report.fields, plan.Field{Path: o.ref.String(), To: "run as a " + string(hook.event) + " hook"})
		}
		live, err := r.find(ctx, o)
		if err != nil {
			return err
		}
		if live != nil && !r.mayReplace(live) {
			report.block(checkOwner, r.nameOf(o), "delete it, or have the chart name its hook otherwise",
				"a hook has the name of this object, which no hook made")
			continue
		}
		deletions, err := r.hookDeletions(ctx, hook, o, live)
		if err != nil {
			return err
		}
		report.deletes = append(report.deletes, deletions...)
		// What runs last may need all that the release brings, so only the first can be tried now.
		if hook.event == helm.PreInstall || hook.event == helm.PreUpgrade {
			if err := r.tryCreate(ctx, report, o); err != nil {
				return err
			}
		}
	}
	return nil
}
