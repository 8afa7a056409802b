package activities

import (
	"context"
	"errors"

	"github.com/eksflow/eksflow/internal/deploy"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/apply"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
)

// maxKeptObjects bounds the list that RemoveItem returns.
const maxKeptObjects = 20

// PlanItem validates a manifest, patch or release. Unless noKubeAccess is set, it also makes a dry run in the cluster.
func (a *Activities) PlanItem(
	ctx context.Context, call Call, request deploy.Request, noKubeAccess bool,
) (apply.ItemPlan, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (apply.ItemPlan, error) {
		work, err := attempt.ItemWork(ctx, noKubeAccess)
		if err != nil {
			return apply.ItemPlan{}, err
		}
		planned, err := work.Plan(ctx, request)
		if bad, ok := errors.AsType[*problem.Error](err); ok && bad.Kind == problem.BadInput {
			err = problem.New(bad.Kind, "%s (%s): %s", request.Path, request.Item().Name, bad.Message)
		}
		return planned, err
	})
}

func (a *Activities) applyItem(ctx context.Context, call Call, request deploy.Request) (Done, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (Done, error) {
		work, err := attempt.ItemWork(ctx, false)
		if err != nil {
			return Done{}, err
		}
		return Done{}, work.Apply(ctx, request)
	})
}

// ApplyManifest applies objects server-side, and waits for them to be ready.
func (a *Activities) ApplyManifest(ctx context.Context, call Call, request deploy.Request) (Done, error) {
	return a.applyItem(ctx, call, request)
}

// ApplyPatch patches an object, and waits for it to be ready.
func (a *Activities) ApplyPatch(ctx context.Context, call Call, request deploy.Request) (Done, error) {
	return a.applyItem(ctx, call, request)
}

// DeployRelease installs or upgrades a Helm release, and waits for it to be ready.
func (a *Activities) DeployRelease(ctx context.Context, call Call, request deploy.Request) (Done, error) {
	return a.applyItem(ctx, call, request)
}

// RemoveItem removes a recorded item, and returns the objects that it kept on purpose.
func (a *Activities) RemoveItem(ctx context.Context, call Call, removal plan.ItemRemoval) ([]string, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) ([]string, error) {
		work, err := attempt.ItemWork(ctx, false)
		if err != nil {
			return nil, err
		}
		kept, err := work.Remove(ctx, removal)
		return kept[:min(len(kept), maxKeptObjects)], err
	})
}
