package items

import (
	"context"
	"slices"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// PlanRemoval lists what removing a recorded item deletes.
func (w Work) PlanRemoval(ctx context.Context, id string) ([]guard.Deletion, error) {
	record, err := inventory.In(w.Kube).Get(ctx, id)
	switch {
	case err != nil, record.Patch != nil:
		return nil, err
	case record.Release != nil:
		return w.planUninstall(ctx, record)
	}
	return w.planObjectRemoval(ctx, record.Name, slices.Concat(record.Dropped, record.Objects))
}

// planObjectRemoval lists what removeObjects deletes.
func (w Work) planObjectRemoval(ctx context.Context, manifest string, refs []spec.ObjectRef) ([]guard.Deletion, error) {
	return w.deletionsOf(ctx, refs, func(live *kube.Object) bool {
		marks := live.GetAnnotations()
		return marks[manifestMark] == manifest && marks[createdMark] != "" && live.GetKind() != crdKind
	})
}

// deletionsOf lists those of some objects that exist and are to go, with their cascades.
func (w Work) deletionsOf(ctx context.Context, refs []spec.ObjectRef, goes func(live *kube.Object) bool) (all []guard.Deletion, err error) {
	for _, ref := range refs {
		live, err := w.Kube.Get(ctx, ref)
		if err != nil {
			return nil, err
		}
		if live == nil || !goes(live) {
			continue
		}
		deletions, err := w.Kube.Deletions(ctx, live)
		if err != nil {
			return nil, err
		}
		all = append(all, deletions...)
	}
	return all, nil
}

// Remove undoes a recorded item, and returns what it left on purpose.
func (w Work) Remove(ctx context.Context, removal plan.ItemRemoval) (kept []string, err error) {
	store := inventory.In(w.Kube)
	record, err := store.Get(ctx, removal.ID)
	switch {
	case err != nil || record.Format == 0:
		return nil, err
	case removal.OnlyDropped:
		if kept, err = w.removeObjects(ctx, record.Name, record.Dropped); err != nil {
			return nil, err
		}
		record.Dropped = nil
		return kept, store.Put(ctx, record)
	case record.Patch != nil:
		err = w.restore(ctx, record.Name, *record.Patch)
	case record.Release != nil:
		err = w.uninstall(ctx, record, removal.Keep)
	default:
		refs := slices.DeleteFunc(slices.Concat(record.Dropped, record.Objects), func(ref spec.ObjectRef) bool { return removal.KeepNamespaces && ref.Kind == "Namespace" })
		kept, err = w.removeObjects(ctx, record.Name, refs)
	}
	if err != nil {
		return nil, err
	}
	return kept, store.Delete(ctx, record.ID)
}
