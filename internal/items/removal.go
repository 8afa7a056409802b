package items

import (
	"context"
	"slices"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/inventory"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/text"
)

// PlanRemoval lists what removing a recorded item deletes.
func (w Work) PlanRemoval(ctx context.Context, id string) ([]guard.Deletion, error) {
	record, err := inventory.In(w.Kube).Get(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case record.Patch != nil:
		return w.planRestore(ctx, record.Name, *record.Patch)
	case record.Release != nil:
		return w.planUninstall(ctx, record)
	}
	return w.PlanObjectRemoval(ctx, record.Name, slices.Concat(record.Dropped, record.Objects))
}

// PlanObjectRemoval lists what removing some of a manifest's objects deletes.
func (w Work) PlanObjectRemoval(ctx context.Context, manifest string, refs []spec.ObjectRef) ([]guard.Deletion, error) {
	var going []*kube.Object
	for _, ref := range slices.Concat(removalStages(refs)...) {
		live, err := w.Kube.Get(ctx, ref)
		if err != nil {
			return nil, err
		}
		if live != nil && live.GetAnnotations()[manifestMark] == manifest && whyKept(live) == "" {
			going = append(going, live)
		}
	}
	return w.Kube.DeletionsOfAll(ctx, going)
}

// whyKept is empty for an object that goes with its manifest.
func whyKept(live *kube.Object) string {
	switch {
	case live.GetAnnotations()[createdMark] == "":
		return "which eksflow did not create"
	case live.GetKind() == crdKind:
		return "since eksflow never deletes a CRD"
	}
	return ""
}

// Remove undoes a recorded item, and returns what it left on purpose.
func (w Work) Remove(ctx context.Context, removal plan.ItemRemoval) (kept []string, err error) {
	store := inventory.In(w.Kube)
	record, err := store.Get(ctx, removal.ID)
	lessKept := func(refs ...[]spec.ObjectRef) []spec.ObjectRef {
		return slices.DeleteFunc(slices.Concat(refs...), func(ref spec.ObjectRef) bool {
			return slices.Contains(removal.Keep, plan.RefOf(ref))
		})
	}
	switch {
	case err != nil || record.Format == 0:
		return nil, err
	case removal.OnlyDropped:
		if kept, err = w.removeObjects(ctx, record.Name, lessKept(record.Dropped)); err != nil {
			return nil, err
		}
		record.Dropped = nil
		return kept, store.Put(ctx, record)
	case record.Patch != nil:
		err = w.restore(ctx, record.Name, *record.Patch)
	case record.Release != nil:
		err = w.uninstall(ctx, record, removal.Keep)
	default:
		kept, err = w.removeObjects(ctx, record.Name, lessKept(record.Dropped, record.Objects))
	}
	if err != nil {
		return nil, err
	}
	return kept, store.Delete(ctx, record.ID)
}

func isNamespace(ref spec.ObjectRef) bool { return ref.APIVersion == "v1" && ref.Kind == "Namespace" }

// removalStages has custom resources, which may need a controller of the same manifest, then the rest, then Namespaces.
// Each is in the reverse of the order of applying.
func removalStages(refs []spec.ObjectRef) [][]spec.ObjectRef {
	var custom, builtIn, namespaces []spec.ObjectRef
	for _, ref := range slices.Backward(refs) {
		switch {
		case isNamespace(ref):
			namespaces = append(namespaces, ref)
		case kube.IsCustom(ref):
			custom = append(custom, ref)
		default:
			builtIn = append(builtIn, ref)
		}
	}
	return [][]spec.ObjectRef{custom, builtIn, namespaces}
}

// removeObjects deletes what a manifest created, and waits for each stage to be gone before the next.
func (w Work) removeObjects(ctx context.Context, manifest string, refs []spec.ObjectRef) (kept []string, err error) {
	for _, stage := range removalStages(refs) {
		var going []spec.ObjectRef
		for _, ref := range stage {
			live, err := w.Kube.Get(ctx, ref)
			switch {
			case err != nil:
				return nil, err
			case live == nil, live.GetAnnotations()[manifestMark] != manifest: // Another item has taken it over.
			case whyKept(live) != "":
				kept = append(kept, ref.String()+", "+whyKept(live))
			default:
				if err := w.awaitEmpty(ctx, ref); err != nil {
					return nil, err
				}
				if err := w.Kube.Delete(ctx, ref, live); err != nil {
					return nil, explain(ref, err)
				}
				going = append(going, ref)
			}
		}
		if err := w.awaitGone(ctx, going); err != nil {
			return nil, err
		}
	}
	return kept, nil
}

// awaitEmpty lets the garbage collector finish in a Namespace that was approved as empty. For other objects it does nothing.
func (w Work) awaitEmpty(ctx context.Context, ref spec.ObjectRef) error {
	if !isNamespace(ref) || guard.ApprovesData(ctx, plan.RefOf(ref)) {
		return nil
	}
	return w.Await(func() error {
		draining, err := w.Kube.Draining(ctx, ref.Name)
		if err == nil && len(draining) > 0 {
			return problem.Await("%s to be gone from %s", text.Some(draining, 5), ref)
		}
		return err
	})
}

func (w Work) awaitGone(ctx context.Context, refs []spec.ObjectRef) error {
	return w.Await(func() error {
		var lingering []string
		for i := 0; i < len(refs) && len(lingering) < 5; {
			live, err := w.Kube.Get(ctx, refs[i])
			if err != nil {
				return err
			}
			// One that is not being deleted is somebody's new object of the same name.
			if live == nil || live.GetDeletionTimestamp() == nil {
				refs = slices.Delete(refs, i, i+1)
				continue
			}
			if err := w.Kube.StripFinalizers(ctx, refs[i], live, w.StripAfter); err != nil {
				return err
			}
			lingering = append(lingering, kube.Lingering(refs[i], live))
			i++
		}
		if len(lingering) > 0 {
			return problem.Await("%s to be gone", text.Some(lingering, 5))
		}
		return nil
	})
}
