package items

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/helm"
	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/manifest"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// The stages in which a release's objects are deleted. Each is gone before the next begins.
const (
	// customStage is first, since a finalizer may need a controller of the same release.
	customStage = iota
	builtInStage
	// containerStage has Namespaces and CRDs, which by then hold only what is not the release's.
	containerStage
	stageCount
)

func stageOf(ref spec.ObjectRef) int {
	switch {
	case kube.IsCustom(ref):
		return customStage
	case isNamespace(ref), ref.Kind == crdKind:
		return containerStage
	}
	return builtInStage
}

// toDelete returns the live objects that go when a release no longer has them, by stage. An object stays if another
// item has taken it, or if it has the keep policy, whether in the cluster or in the last revision that had it.
func (r *release) toDelete(ctx context.Context, dropped, staying []releaseObject) ([][]*kube.Object, error) {
	stages := make([][]*kube.Object, stageCount)
	if len(dropped) == 0 {
		return stages, nil
	}
	stays := map[guard.Ref]bool{}
	for _, ref := range r.keep {
		stays[ref] = true
	}
	for _, o := range staying {
		stays[plan.RefOf(o.ref)] = true
	}
	slices.SortStableFunc(dropped, func(a, b releaseObject) int {
		return cmp.Compare(helm.UninstallRank(a.ref.Kind), helm.UninstallRank(b.ref.Kind))
	})
	for _, o := range dropped {
		live, err := r.Kube.Get(ctx, o.ref)
		if err != nil {
			return nil, err
		}
		if live == nil || !r.marks(live) || helm.HasKeepPolicy(live) || helm.HasKeepPolicy(o.earlier[len(o.earlier)-1]) {
			continue
		}
		// Only the live object tells whether a kind of a removed API version has a namespace.
		if ref := plan.RefOf(manifest.RefOf(live)); !stays[ref] {
			stages[stageOf(o.ref)] = append(stages[stageOf(o.ref)], live)
			stays[ref] = true
		}
	}
	return stages, nil
}

// delete waits out a webhook that is down.
func (r *release) delete(ctx context.Context, live *kube.Object) error {
	ref := manifest.RefOf(live)
	if err := r.awaitEmpty(ctx, ref); err != nil {
		return err
	}
	return r.Await(func() error {
		err := r.Kube.Delete(ctx, ref, live)
		if apierrors.IsConflict(err) {
			return nil // It is gone, and another object has its name.
		}
		return explain(ref, err)
	})
}

func (r *release) deleteAll(ctx context.Context, objects []*kube.Object) (going []spec.ObjectRef, err error) {
	for _, live := range objects {
		if err := r.delete(ctx, live); err != nil {
			return nil, err
		}
		going = append(going, manifest.RefOf(live))
	}
	return going, nil
}

func (r *release) deleteInStages(ctx context.Context, stages [][]*kube.Object) error {
	for _, stage := range stages {
		going, err := r.deleteAll(ctx, stage)
		if err == nil {
			err = r.awaitGone(ctx, going)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w Work) recordedRelease(record inventory.Record, keep []guard.Ref) *release {
	return &release{Work: w, id: helm.ID{Namespace: record.Release.Namespace, Name: record.Release.Name}, keep: keep}
}

// toUninstall returns what an uninstall deletes, by stage.
func (r *release) toUninstall(ctx context.Context) ([][]*kube.Object, error) {
	_, all, err := r.compare(nil)
	if err != nil {
		return nil, err
	}
	return r.toDelete(ctx, all, nil)
}

// HasDeleteHooks is true if removing a recorded item runs a Job or a pod, and so needs a node.
func (w Work) HasDeleteHooks(ctx context.Context, id string) (bool, error) {
	record, err := inventory.In(w.Kube).Get(ctx, id)
	if err != nil || record.Release == nil || record.Release.Adopted {
		return false, err
	}
	r := w.recordedRelease(record, nil)
	if err := r.read(); err != nil || r.history.Last() == nil {
		return false, err
	}
	before, after, err := r.uninstallHooks()
	return slices.ContainsFunc(objectsOfHooks(slices.Concat(before, after)), releaseObject.runs), err
}

// planUninstall lists what uninstall deletes.
func (w Work) planUninstall(ctx context.Context, record inventory.Record) ([]guard.Deletion, error) {
	if record.Release.Adopted {
		return nil, nil
	}
	r := w.recordedRelease(record, nil)
	if err := r.read(); err != nil || r.history.Last() == nil {
		return nil, err
	}
	stages, err := r.toUninstall(ctx)
	if err != nil {
		return nil, err
	}
	all, err := w.Kube.DeletionsOfAll(ctx, slices.Concat(stages...))
	if err != nil {
		return nil, err
	}
	before, after, err := r.uninstallHooks()
	if err != nil {
		return nil, err
	}
	for _, hook := range slices.Concat(before, after) {
		for _, o := range hook.objects {
			live, err := w.Kube.Get(ctx, o.ref)
			if err != nil {
				return nil, err
			}
			if live != nil && !r.mayReplace(live) {
				continue
			}
			deletions, err := r.hookDeletions(ctx, hook, o, live)
			if err != nil {
				return nil, err
			}
			all = append(all, deletions...)
		}
	}
	return all, nil
}

func (r *release) uninstallHooks() (before, after []releaseHook, err error) {
	if before, err = r.hooksOf(r.history.Last(), helm.PreDelete); err != nil {
		return nil, nil, err
	}
	after, err = r.hooksOf(r.history.Last(), helm.PostDelete)
	return before, after, err
}

// uninstall removes a release that eksflow installed. Its history goes last, so that a retry or a new plan still
// knows what is left.
func (w Work) uninstall(ctx context.Context, record inventory.Record, keep []guard.Ref) error {
	if record.Release.Adopted {
		return nil
	}
	r := w.recordedRelease(record, keep)
	if err := r.awaitTurn(); err != nil {
		return err
	}
	if r.history.Last() != nil {
		if err := r.removeAll(ctx); err != nil {
			return err
		}
	}
	return r.history.Purge()
}

func (r *release) removeAll(ctx context.Context) error {
	if err := r.history.BeginUninstall(); err != nil {
		return err
	}
	before, after, err := r.uninstallHooks()
	if err != nil {
		return err
	}
	if err := r.runHooks(ctx, r.history.Last(), helm.PreDelete, before); err != nil {
		return err
	}
	stages, err := r.toUninstall(ctx)
	if err != nil {
		return err
	}
	if err := r.deleteInStages(ctx, stages[:builtInStage]); err != nil {
		return err
	}
	// A post-delete hook may be what frees these, and may itself run in one of the release's Namespaces.
	going, err := r.deleteAll(ctx, stages[builtInStage])
	if err != nil {
		return err
	}
	if err := r.runHooks(ctx, r.history.Last(), helm.PostDelete, after); err != nil {
		return err
	}
	if err := r.awaitGone(ctx, going); err != nil {
		return err
	}
	return r.deleteInStages(ctx, stages[containerStage:])
}
