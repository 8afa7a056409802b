package deploy

import (
	"context"
	"slices"

	"github.com/eksflow/eksflow/internal/guard"
	"github.com/eksflow/eksflow/internal/kube"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// The stages in which the objects of a manifest or a release are deleted. Each is gone before the next begins.
const (
	// customResourceStage is first, because a finalizer may need a controller from the same item.
	customResourceStage = iota
	builtInStage
	// namespaceAndCRDStage is last. By then they contain none of the item's own objects.
	namespaceAndCRDStage
	stageCount
)

func stageOf(ref api.ObjectRef) int {
	switch {
	case kube.IsCustom(ref):
		return customResourceStage
	case isNamespace(ref), ref.Kind == crdKind:
		return namespaceAndCRDStage
	}
	return builtInStage
}

// groupByStage groups a manifest's objects by delete stage. Each stage is in the reverse of the apply order.
func groupByStage(refs []api.ObjectRef) [][]api.ObjectRef {
	stages := make([][]api.ObjectRef, stageCount)
	for _, ref := range slices.Backward(refs) {
		stages[stageOf(ref)] = append(stages[stageOf(ref)], ref)
	}
	return stages
}

// waitForEmptyNamespace waits for the garbage collector to finish in a Namespace whose delete was approved as empty.
// For other objects it does nothing.
func (d Deployer) waitForEmptyNamespace(ctx context.Context, ref api.ObjectRef) error {
	if !isNamespace(ref) || guard.ApprovesData(ctx, plan.RefOf(ref)) {
		return nil
	}
	return d.Poll(func() error {
		contents, err := d.Kube.DescribeTerminatingContents(ctx, ref.Name)
		if err == nil && len(contents) > 0 {
			return problem.Await("%s to be empty before it is deleted (it still holds %s)", ref,
				text.JoinFirst(contents, 5))
		}
		return err
	})
}

// waitForDeletion waits until deleted objects are gone, naming what holds each. It strips finalizers if the run
// allows that.
func (d Deployer) waitForDeletion(ctx context.Context, refs []api.ObjectRef) error {
	return d.Poll(func() error {
		var remaining []string
		for i := 0; i < len(refs) && len(remaining) < 5; {
			live, err := d.Kube.Get(ctx, refs[i])
			if err != nil {
				return err
			}
			// An object with no deletion timestamp is a new one with the same name.
			if live == nil || live.GetDeletionTimestamp() == nil {
				refs = slices.Delete(refs, i, i+1)
				continue
			}
			if err := d.Kube.StripFinalizers(ctx, refs[i], live, d.StripFinalizersAfter); err != nil {
				return err
			}
			remaining = append(remaining, kube.DescribeTerminating(refs[i], live))
			i++
		}
		if len(remaining) > 0 {
			return problem.Await("%s to be gone", text.JoinFirst(remaining, 5))
		}
		return nil
	})
}

// planUpdateDeletions adds to the plan what updating an object would delete, such as the claims of a StatefulSet that
// scales down.
func (d Deployer) planUpdateDeletions(ctx context.Context, b *planBuilder, live, after *kube.Object) error {
	deletions, err := d.Kube.UpdateDeletions(ctx, live, after)
	if len(deletions) > 0 {
		b.Replaces = append(b.Replaces, deletions...)
		b.change.Disruptive = true
		b.change.OneWay = true
	}
	return err
}

// checkUpdateDeletions returns an error if an update would delete something that was not approved. The transport's
// delete guard cannot see such deletions. live may be nil.
func (d Deployer) checkUpdateDeletions(ctx context.Context, live, after *kube.Object) error {
	if live == nil {
		return nil
	}
	deletions, err := d.Kube.UpdateDeletions(ctx, live, after)
	if err != nil || len(deletions) == 0 {
		return err
	}
	return guard.Check(ctx, guard.Request{Deletions: deletions})
}
