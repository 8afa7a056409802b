package deploy

import (
	"context"
	"slices"

	"github.com/eksflow/eksflow/internal/deploy/helm"
	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/workflows/api"
)

func (d Deployer) recordedRelease(record inventory.Record, keep []api.ResourceRef) *release {
	return &release{
		Deployer: d, id: helm.ID{Namespace: record.Release.Namespace, Name: record.Release.Name}, keep: keep,
	}
}

// listObjectsToUninstall returns the live objects that an uninstall deletes, by stage.
func (r *release) listObjectsToUninstall(ctx context.Context) ([][]*kube.Object, error) {
	_, all, err := r.compareRevisions(nil)
	if err != nil {
		return nil, err
	}
	return r.listObjectsToDelete(ctx, all, nil)
}

// HasDeleteHooks reports whether removing a recorded item runs a Job or a pod, and so needs a node.
func (d Deployer) HasDeleteHooks(ctx context.Context, id string) (bool, error) {
	record, err := inventory.NewStore(d.Kube).Get(ctx, id)
	if err != nil || record.Release == nil || record.Release.Adopted {
		return false, err
	}
	r := d.recordedRelease(record, nil)
	if err := r.loadHistory(); err != nil || r.history.Last() == nil {
		return false, err
	}
	before, after, err := r.loadDeleteHooks()
	return slices.ContainsFunc(objectsOfHooks(slices.Concat(before, after)), releaseObject.isJobOrPod), err
}

// planUninstall returns what uninstall would delete.
func (d Deployer) planUninstall(ctx context.Context, record inventory.Record) ([]api.Deletion, error) {
	if record.Release.Adopted {
		return nil, nil
	}
	r := d.recordedRelease(record, nil)
	if err := r.loadHistory(); err != nil || r.history.Last() == nil {
		return nil, err
	}
	stages, err := r.listObjectsToUninstall(ctx)
	if err != nil {
		return nil, err
	}
	all, err := d.Kube.DeletionsOfAll(ctx, slices.Concat(stages...))
	if err != nil {
		return nil, err
	}
	before, after, err := r.loadDeleteHooks()
	if err != nil {
		return nil, err
	}
	for _, hook := range slices.Concat(before, after) {
		for _, o := range hook.objects {
			live, err := d.Kube.Get(ctx, o.ref)
			if err != nil {
				return nil, err
			}
			if live != nil && !r.hookMayReplace(live) {
				continue
			}
			deletions, err := r.listHookDeletions(ctx, hook, o, live)
			if err != nil {
				return nil, err
			}
			all = append(all, deletions...)
		}
	}
	return all, nil
}

func (r *release) loadDeleteHooks() (before, after []releaseHook, err error) {
	before, err = r.loadHooks(r.history.Last(), helm.PreDelete)
	if err != nil {
		return nil, nil, err
	}
	after, err = r.loadHooks(r.history.Last(), helm.PostDelete)
	return before, after, err
}

// uninstall removes a release that eksflow installed, and leaves an adopted one alone. It deletes the history last, so
// that a retry or a new plan still knows what is left.
func (d Deployer) uninstall(ctx context.Context, record inventory.Record, keep []api.ResourceRef) error {
	if record.Release.Adopted {
		return nil
	}
	r := d.recordedRelease(record, keep)
	if err := r.waitForOtherClients(); err != nil {
		return err
	}
	if r.history.Last() != nil {
		if err := r.deleteObjectsWithHooks(ctx); err != nil {
			return err
		}
	}
	return r.history.Purge()
}

// deleteObjectsWithHooks runs the delete hooks and deletes the release's objects.
func (r *release) deleteObjectsWithHooks(ctx context.Context) error {
	if err := r.history.BeginUninstall(); err != nil {
		return err
	}
	before, after, err := r.loadDeleteHooks()
	if err != nil {
		return err
	}
	if err := r.runHooks(ctx, r.history.Last(), helm.PreDelete, before); err != nil {
		return err
	}
	stages, err := r.listObjectsToUninstall(ctx)
	if err != nil {
		return err
	}
	if err := r.deleteInStages(ctx, stages[:builtInStage]); err != nil {
		return err
	}
	// Post-delete hooks run before the wait and before Namespaces go: a hook may remove these objects' finalizers, and
	// may itself run in one of the release's Namespaces.
	deleted, err := r.deleteObjects(ctx, stages[builtInStage])
	if err != nil {
		return err
	}
	if err := r.runHooks(ctx, r.history.Last(), helm.PostDelete, after); err != nil {
		return err
	}
	if err := r.waitForDeletion(ctx, deleted); err != nil {
		return err
	}
	return r.deleteInStages(ctx, stages[namespaceAndCRDStage:])
}
