package items

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/helm"
	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
)

func (r *releaseItem) survey(ctx context.Context, report *report, old inventory.Record) (inventory.Record, error) {
	report.Kind = plan.DeployRelease
	report.Rules = []guard.Rule{guard.Records}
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

// setTitle sets the change's title, and adds a field that explains a new revision if no other field does.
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

// planRevision adds to the plan what deploying a revision creates, changes, runs and deletes.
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
			return r.explainTerminatingNamespace(ctx, o.ref, err)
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

// planNamespace adds to the plan the Namespace that an install creates, unless the chart has it.
func (r *releaseItem) surveyNamespace(ctx context.Context, report *report, d deployment) error {
	own := namespaceRef(r.id.Namespace)
	if r.Kube == nil || r.history.Last() != nil || slices.ContainsFunc(d.objects, func(o releaseObject) bool { return o.ref == own }) {
		return nil
	}
	live, err := r.Kube.Get(ctx, own)
	if live == nil && err == nil {
		report.fields = append(report.fields, plan.Field{Path: own.String(), To: "created"})
	}
	return err
}

// checkAPIs adds a finding for each kind that the cluster will not serve when the release is deployed.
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
			report.warn("chart", r.String(), "move to a version of the chart that supports it", unmet)
		}
		return nil
	}
	// Post hooks are not checked, since they may use a kind that the release's own controller installs.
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

// planHook adds to the plan a hook that will run, and the data that its delete policy deletes.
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
		// Only pre hooks can be dry-run now, since a post hook may need the release's objects.
		if hook.event == helm.PreInstall || hook.event == helm.PreUpgrade {
			if err := r.tryCreate(ctx, report, o); err != nil {
				return err
			}
		}
	}
	return nil
}
