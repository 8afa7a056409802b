package deploy

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/eksflow/eksflow/internal/deploy/helm"
	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

func (r *releaseItem) buildPlan(ctx context.Context, b *planBuilder, old inventory.Record) (inventory.Record, error) {
	b.Kind = plan.DeployRelease
	b.Rules = []api.DeleteRule{guard.Records}
	if err := r.loadHistory(); err != nil {
		return old, err
	}
	if err := r.mergeStoredValues(); err != nil {
		return old, err
	}
	if lost := r.checkLostValues(old); lost != nil {
		b.addBlocker("stored-values", r.String(), storedValuesFix, lost)
	}
	b.fields = r.diffChartAndValues()
	if err := r.planCRDs(ctx, b); err != nil {
		return old, err
	}

	revision, err := r.desiredRevision()
	if failure, ok := errors.AsType[renderError](err); ok {
		r.reportRenderError(b, failure)
		err = nil
	} else if err == nil {
		err = r.planRevision(ctx, b, revision)
	}
	r.setTitle(b, revision, old)
	return r.buildRecord(old), err
}

// setTitle sets the change's title, and adds a field that explains a new revision if no other field does.
func (r *releaseItem) setTitle(b *planBuilder, revision *helm.Revision, old inventory.Record) {
	last := r.history.Last()
	switch {
	case last == nil:
		b.change.Title = "Install " + r.String()
	case !last.IsDeployed():
		b.change = api.Change{Title: "Upgrade " + r.String(), Disruptive: true}
		b.fields = slices.Insert(b.fields, 0, api.FieldChange{Path: "status", From: last.Status(), To: "deployed"})
	case revision != last:
		b.change = api.Change{Title: "Upgrade " + r.String(), Disruptive: true}
		if len(r.diffChartAndValues()) == 0 {
			b.fields = slices.Insert(b.fields, 0, api.FieldChange{
				Path: "chart", From: last.Chart(), To: "rendered again",
			})
		}
	case len(b.fields) > 0:
		b.change = api.Change{Title: "Repair " + r.String(), Disruptive: true}
	case old.Release == nil:
		b.change.Title = "Adopt " + r.String()
	default:
		b.change.Title = "Record " + r.String()
	}
}

func (r *releaseItem) reportRenderError(b *planBuilder, failure renderError) {
	switch {
	case errors.Is(failure.error, helm.ErrKubeVersion):
		b.addBlocker("chart", r.String(), "use a version of the chart that supports it", failure)
	case !failure.dependsOnCluster:
		b.addBlocker("chart", r.String(), "correct the chart or its values", failure)
	case r.Kube == nil:
		b.addWarning("chart", r.String(),
			"correct the values, unless the chart fails only because there is no cluster yet to look up objects in",
			failure)
	default:
		b.addConditionalBlocker("chart", r.String(),
			"correct the chart or its values, or add the item that it needs to dependsOn", failure)
	}
}

// planRevision adds to the plan what deploying a revision creates, changes, runs and deletes.
func (r *releaseItem) planRevision(ctx context.Context, b *planBuilder, revision *helm.Revision) error {
	work, err := r.loadRevisionWork(revision)
	if err != nil {
		return err
	}
	r.planned = work
	if err := errors.Join(r.checkAPIs(b, work), r.planNamespace(ctx, b, work)); err != nil {
		return err
	}
	for _, o := range work.objects {
		b.objects = append(b.objects, o.ref)
		if err := r.planObject(ctx, b, o); err != nil {
			return r.Kube.ExplainTerminatingNamespace(ctx, o.ref, err)
		}
	}
	for _, hook := range slices.Concat(work.preHooks, work.postHooks) {
		if err := r.planHook(ctx, b, hook); err != nil {
			return err
		}
	}
	if r.Kube == nil {
		return nil
	}
	stages, err := r.listObjectsToDelete(ctx, work.dropped, work.allObjects())
	if err != nil {
		return err
	}
	deletions, err := r.Kube.DeletionsOfAll(ctx, slices.Concat(stages...))
	b.deletes = append(b.deletes, deletions...)
	return err
}

// planNamespace adds to the plan the Namespace that an install creates, unless the chart has it.
func (r *releaseItem) planNamespace(ctx context.Context, b *planBuilder, work revisionWork) error {
	namespace := namespaceRef(r.id.Namespace)
	if r.Kube == nil || r.history.Last() != nil || slices.ContainsFunc(work.objects, func(o releaseObject) bool {
		return o.ref == namespace
	}) {
		return nil
	}
	live, err := r.Kube.Get(ctx, namespace)
	if live == nil && err == nil {
		b.fields = append(b.fields, api.FieldChange{Path: namespace.String(), To: "created"})
	}
	return err
}

// checkAPIs adds a finding for each kind that the cluster will not serve when the release is deployed.
func (r *releaseItem) checkAPIs(b *planBuilder, work revisionWork) error {
	if r.Kube == nil || work.revision.IsDeployed() && r.chartInfo.KubeVersion == "" {
		return nil
	}
	cluster, err := r.readCapabilities()
	if err != nil {
		return err
	}
	if work.revision.IsDeployed() {
		if unmet := cluster.CheckKubeVersion(r.chartInfo.KubeVersion); unmet != nil && cluster.WillUpgrade() {
			b.addWarning("chart", r.String(), "move to a version of the chart that supports it", unmet)
		}
		return nil
	}
	// Post hooks are not checked, since they may use a kind that the release's own controller installs.
	for _, o := range slices.Concat(objectsOfHooks(work.preHooks), work.objects) {
		kind := o.object.GroupVersionKind()
		unknown := fmt.Errorf("%w: %s in %s", kube.ErrUnknownKind, kind.Kind, o.ref.APIVersion)
		switch {
		case cluster.UpgradeRemoves(kind):
			b.addBlocker("unknown-kind", r.describeObject(o), "use a chart or values that render a newer API version",
				fmt.Sprintf("Kubernetes %s does not serve %s in %s", r.kubeVersion, kind.Kind, o.ref.APIVersion))
		case o.served, r.definesKindOf(o.ref), cluster.UpgradeServes(kind):
		case kube.IsCustom(o.ref):
			b.addConditionalBlocker("unknown-kind", r.describeObject(o),
				"install its CRD, or add the item that defines the kind to dependsOn", unknown)
		default:
			b.addBlocker("unknown-kind", r.describeObject(o),
				"use a chart or values that render an API version that is served", unknown)
		}
	}
	return nil
}

func (r *release) describeObject(o releaseObject) string { return fmt.Sprintf("%s in %s", o.ref, r) }

// planHook adds to the plan a hook that will run, and the data that its delete policy deletes.
func (r *releaseItem) planHook(ctx context.Context, b *planBuilder, hook releaseHook) error {
	if !slices.Contains(b.Rules, guard.Hooks) {
		b.Rules = append(b.Rules, guard.Hooks)
	}
	for _, o := range hook.objects {
		if !hook.hasSucceeded(o) {
			b.fields = append(b.fields, api.FieldChange{
				Path: o.ref.String(), To: "run as a " + string(hook.event) + " hook",
			})
		}
		live, err := r.getLive(ctx, o)
		if err != nil {
			return err
		}
		if live != nil && !r.hookMayReplace(live) {
			b.addBlocker(ownerCheck, r.describeObject(o), "delete it, or rename the hook in the chart",
				"a hook has the same name as this object, which no hook created")
			continue
		}
		deletions, err := r.listHookDeletions(ctx, hook, o, live)
		if err != nil {
			return err
		}
		b.deletes = append(b.deletes, deletions...)
		// Only pre hooks can be dry-run now, since a post hook may need the release's objects.
		if hook.event == helm.PreInstall || hook.event == helm.PreUpgrade {
			if err := r.dryRunCreate(ctx, b, o); err != nil {
				return err
			}
		}
	}
	return nil
}
