package deploy

import (
	"context"
	"slices"

	"github.com/eksflow/eksflow/internal/deploy/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/api"
)

// PlanRemoval returns what removing a recorded item would delete.
func (d Deployer) PlanRemoval(ctx context.Context, id string) ([]api.Deletion, error) {
	record, err := inventory.NewStore(d.Kube).Get(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case record.Patch != nil:
		return d.planRestore(ctx, record.Name, *record.Patch)
	case record.Release != nil:
		return d.planUninstall(ctx, record)
	}
	return d.PlanObjectRemoval(ctx, record.Name, slices.Concat(record.Dropped, record.Objects))
}

// PlanObjectRemoval returns what removing some of a manifest's objects would delete.
func (d Deployer) PlanObjectRemoval(
	ctx context.Context, manifest string, refs []api.ObjectRef,
) ([]api.Deletion, error) {
	var toDelete []*kube.Object
	for _, ref := range slices.Concat(groupByStage(refs)...) {
		live, err := d.Kube.Get(ctx, ref)
		if err != nil {
			return nil, err
		}
		if live != nil && live.GetAnnotations()[manifestAnnotation] == manifest && keepReason(live) == "" {
			toDelete = append(toDelete, live)
		}
	}
	return d.Kube.DeletionsOfAll(ctx, toDelete)
}

// keepReason returns why an object is not deleted with its manifest, or "" if it is.
func keepReason(live *kube.Object) string {
	switch {
	case live.GetAnnotations()[createdAnnotation] == "":
		return "which eksflow did not create"
	case live.GetKind() == crdKind:
		return "since eksflow never deletes a CRD"
	}
	return ""
}

// Remove deletes a manifest's objects, restores a patch's target or uninstalls a release, and then deletes the item's
// inventory record. With OnlyDropped it prunes a manifest's dropped objects and keeps the record. It returns the
// objects that it kept on purpose, each with the reason.
func (d Deployer) Remove(ctx context.Context, removal plan.ItemRemoval) (kept []string, err error) {
	store := inventory.NewStore(d.Kube)
	record, err := store.Get(ctx, removal.ID)
	withoutKept := func(refs ...[]api.ObjectRef) []api.ObjectRef {
		return slices.DeleteFunc(slices.Concat(refs...), func(ref api.ObjectRef) bool {
			return slices.Contains(removal.Keep, plan.RefOf(ref))
		})
	}
	switch {
	case err != nil || record.Format == 0:
		return nil, err
	case removal.OnlyDropped:
		kept, err = d.removeObjects(ctx, record.Name, withoutKept(record.Dropped))
		if err != nil {
			return nil, err
		}
		record.Dropped = nil
		return kept, store.Put(ctx, record)
	case record.Patch != nil:
		err = d.restore(ctx, record.Name, *record.Patch)
	case record.Release != nil:
		err = d.uninstall(ctx, record, removal.Keep)
	default:
		kept, err = d.removeObjects(ctx, record.Name, withoutKept(record.Dropped, record.Objects))
	}
	if err != nil {
		return nil, err
	}
	return kept, store.Delete(ctx, record.ID)
}

// removeObjects deletes the objects that a manifest created. It waits for each stage to be gone before the next.
func (d Deployer) removeObjects(ctx context.Context, manifest string, refs []api.ObjectRef) (kept []string, err error) {
	for _, stage := range groupByStage(refs) {
		var deleted []api.ObjectRef
		for _, ref := range stage {
			live, err := d.Kube.Get(ctx, ref)
			switch {
			case err != nil:
				return nil, err
			case live == nil, live.GetAnnotations()[manifestAnnotation] != manifest: // Another item has taken it over.
			case keepReason(live) != "":
				kept = append(kept, ref.String()+", "+keepReason(live))
			default:
				if err := d.waitForEmptyNamespace(ctx, ref); err != nil {
					return nil, err
				}
				if err := d.Kube.Delete(ctx, ref, live); err != nil {
					return nil, kube.ClassifyWrite(ref, err)
				}
				deleted = append(deleted, ref)
			}
		}
		if err := d.waitForDeletion(ctx, deleted); err != nil {
			return nil, err
		}
	}
	return kept, nil
}
