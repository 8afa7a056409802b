package deploy

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/eksflow/eksflow/internal/deploy/helm"
	"github.com/eksflow/eksflow/internal/deploy/manifest"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// listObjectsToDelete returns the live objects to delete when a release drops them, by stage. It leaves out an object
// that another item has taken over, or that has the keep policy in the cluster or in the last revision that had it.
func (r *release) listObjectsToDelete(
	ctx context.Context, dropped, remaining []releaseObject,
) ([][]*kube.Object, error) {
	stages := make([][]*kube.Object, stageCount)
	if len(dropped) == 0 {
		return stages, nil
	}
	skip := map[api.ResourceRef]bool{}
	for _, ref := range r.keep {
		skip[ref] = true
	}
	for _, o := range remaining {
		skip[plan.RefOf(o.ref)] = true
	}
	slices.SortStableFunc(dropped, func(a, b releaseObject) int {
		return cmp.Compare(helm.UninstallRank(a.ref.Kind), helm.UninstallRank(b.ref.Kind))
	})
	for _, o := range dropped {
		live, err := r.Kube.Get(ctx, o.ref)
		if err != nil {
			return nil, err
		}
		if live == nil || !r.owns(live) || helm.HasKeepPolicy(live) ||
			helm.HasKeepPolicy(o.previous[len(o.previous)-1]) {
			continue
		}
		// Only the live object tells whether a kind of a removed API version has a namespace.
		if ref := plan.RefOf(manifest.RefOf(live)); !skip[ref] {
			stages[stageOf(o.ref)] = append(stages[stageOf(o.ref)], live)
			skip[ref] = true
		}
	}
	return stages, nil
}

// deleteObject deletes one object. It waits while a webhook is down.
func (r *release) deleteObject(ctx context.Context, live *kube.Object) error {
	ref := manifest.RefOf(live)
	if err := r.waitForEmptyNamespace(ctx, ref); err != nil {
		return err
	}
	return r.Poll(func() error {
		err := r.Kube.Delete(ctx, ref, live)
		if apierrors.IsConflict(err) {
			return nil // It is gone, and another object has its name.
		}
		return kube.ClassifyWrite(ref, err)
	})
}

func (r *release) deleteObjects(ctx context.Context, objects []*kube.Object) (deleted []api.ObjectRef, err error) {
	for _, live := range objects {
		if err := r.deleteObject(ctx, live); err != nil {
			return nil, err
		}
		deleted = append(deleted, manifest.RefOf(live))
	}
	return deleted, nil
}

func (r *release) deleteInStages(ctx context.Context, stages [][]*kube.Object) error {
	for _, stage := range stages {
		deleted, err := r.deleteObjects(ctx, stage)
		if err == nil {
			err = r.waitForDeletion(ctx, deleted)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
