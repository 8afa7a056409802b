package activities

import (
	"context"

	"github.com/eksflow/eksflow/internal/observe/planning"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/apply"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/internal/preflight"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// PlanUpgrade observes the cluster and plans an upgrade. The observations stay out of the history.
func (a *Activities) PlanUpgrade(ctx context.Context, call Call, request upgrade.Request) (*plan.Plan, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (*plan.Plan, error) {
		return planning.Upgrade(ctx, attempt, request)
	})
}

// PlanRollback observes the cluster and plans a rollback.
func (a *Activities) PlanRollback(ctx context.Context, call Call, request upgrade.Request) (*plan.Plan, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (*plan.Plan, error) {
		return planning.Rollback(ctx, attempt, request)
	})
}

// PlanApply observes the cluster, if it exists, and plans an apply.
func (a *Activities) PlanApply(
	ctx context.Context, call Call, request apply.Request, noKubeAccess bool,
) (*plan.Plan, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (*plan.Plan, error) {
		if request.Spec.Network != nil {
			if err := awaitInterruptedCreates(ctx, call); err != nil {
				return nil, err
			}
		}
		p, err := planWithVariables(ctx, attempt, request, noKubeAccess)
		if err != nil || request.Progress.Began != 0 {
			return p, err
		}
		return p, a.planTTL(ctx, attempt, request, p)
	})
}

// PlanTeardown observes what remains of the cluster, and plans a teardown.
func (a *Activities) PlanTeardown(
	ctx context.Context, call Call, options api.TeardownOptions, noKubeAccess bool,
) (*plan.Plan, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) (*plan.Plan, error) {
		if call.Identity.ARN == "" { // The network comes before the cluster.
			if err := awaitInterruptedCreates(ctx, call); err != nil {
				return nil, err
			}
		}
		p, err := planning.Teardown(ctx, attempt, options, noKubeAccess)
		if err != nil {
			return nil, err
		}
		return p, planTimerEnd(ctx, attempt, options, p)
	})
}

// Preflight runs the preflight checks that apply to a plan.
func (a *Activities) Preflight(
	ctx context.Context, call Call, scope plan.PreflightScope, refresh preflight.Refresh,
) ([]api.Finding, error) {
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) ([]api.Finding, error) {
		return planning.Preflight(ctx, attempt, scope, refresh)
	})
}

// BeginRefresh asks EKS to refresh its insights, and returns once it has begun.
func (a *Activities) BeginRefresh(
	ctx context.Context, call Call, request planning.RefreshRequest,
) (preflight.Refresh, error) {
	return run(ctx, a, call, (&planning.Refresher{Request: request}).Poll)
}

// CheckCascade fails if deleting a resource would delete Kubernetes objects that the approved plan does not name.
func (a *Activities) CheckCascade(ctx context.Context, call Call, resource api.Resource) (Done, error) {
	return runOnCluster(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) error {
		return planning.CheckCascade(ctx, attempt, resource)
	})
}

// Verify waits until the cluster meets the expectation, and returns whatever else needs attention.
func (a *Activities) Verify(ctx context.Context, call Call, expect plan.Expectation) ([]string, error) {
	verification := &plan.Verifier{Expect: expect}
	return run(ctx, a, call, func(ctx context.Context, attempt *step.Attempt) ([]string, error) {
		return planning.Verify(ctx, attempt, verification)
	})
}
