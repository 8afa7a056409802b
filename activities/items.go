package activities

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/eksflow/eksflow/internal/items"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
)

// ItemRequest is one manifest, patch or release, with its content and no other's.
type ItemRequest = items.Request

func (t *attempt) work(ctx context.Context, blind bool) (w items.Work, err error) {
	w = items.Work{AWS: t.AWS, Secrets: t.secrets, Deadline: t.deadline, StripAfter: time.Duration(t.call.StripAfter)}
	w.Await = func(check func() error) error { return t.await(ctx, check) }
	if !blind {
		w.Kube, err = t.Kube(ctx)
	}
	return w, err
}

// PlanItem checks an item's content and, unless it is blind, dry-runs it in the cluster.
func (a *Activities) PlanItem(ctx context.Context, call Call, request ItemRequest, blind bool) (plan.ItemPlan, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (plan.ItemPlan, error) {
		w, err := t.work(ctx, blind)
		if err != nil {
			return plan.ItemPlan{}, err
		}
		planned, err := w.Plan(ctx, request)
		if bad, ok := errors.AsType[*problem.Error](err); ok && bad.Kind == problem.BadInput {
			err = problem.New(bad.Kind, "%s (%s): %s", request.Path, request.Item().Name, bad.Message)
		}
		return planned, err
	})
}

func (a *Activities) applyItem(ctx context.Context, call Call, request ItemRequest) (Done, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (Done, error) {
		w, err := t.work(ctx, false)
		if err != nil {
			return Done{}, err
		}
		return Done{}, w.Apply(ctx, request)
	})
}

// ApplyManifest applies objects server-side, and returns when they are ready.
func (a *Activities) ApplyManifest(ctx context.Context, call Call, request ItemRequest) (Done, error) {
	return a.applyItem(ctx, call, request)
}

// ApplyPatch patches an object, and returns when it is ready.
func (a *Activities) ApplyPatch(ctx context.Context, call Call, request ItemRequest) (Done, error) {
	return a.applyItem(ctx, call, request)
}

// DeployRelease installs or upgrades a Helm release, and returns when it is ready.
func (a *Activities) DeployRelease(ctx context.Context, call Call, request ItemRequest) (Done, error) {
	return a.applyItem(ctx, call, request)
}

// RemoveItem undoes a recorded item, and returns what it left on purpose.
func (a *Activities) RemoveItem(ctx context.Context, call Call, removal plan.ItemRemoval) ([]string, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) ([]string, error) {
		w, err := t.work(ctx, false)
		if err != nil {
			return nil, err
		}
		kept, err := w.Remove(ctx, removal)
		return kept[:min(len(kept), 20)], err
	})
}

// planRemovals fills in what removing each recorded item deletes and, for the items that stay, what removing their
// dropped objects does. One client serves them all, so the cascades share their lists.
func (t *attempt) planRemovals(ctx context.Context, records []plan.Recorded, staying []plan.ItemPlan) error {
	for i, record := range records {
		w, err := t.work(ctx, false)
		if err != nil {
			return err
		}
		if j := slices.IndexFunc(staying, func(item plan.ItemPlan) bool { return item.ID == record.ID }); j >= 0 {
			staying[j].DroppedDeletes, err = w.PlanObjectRemoval(ctx, record.Name, staying[j].Dropped)
		} else {
			records[i].Deletes, err = w.PlanRemoval(ctx, record.ID)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
