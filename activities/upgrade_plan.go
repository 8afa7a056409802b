package activities

import (
	"context"
	"time"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/preflight"
)

// PlanUpgrade observes the cluster and plans. The observations stay out of the history.
func (a *Activities) PlanUpgrade(ctx context.Context, call Call, request plan.UpgradeRequest) (*plan.Plan, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (*plan.Plan, error) {
		state, err := t.ForUpgrade(ctx, request.UpgradeOptions)
		if err != nil {
			return nil, err
		}
		p, err := plan.ForUpgrade(request, state)
		if err != nil {
			return nil, err
		}
		return p, t.checkPermissions(ctx, p, state, request.Manner, request.Progress)
	})
}

// PlanRollback is PlanUpgrade for the way back.
func (a *Activities) PlanRollback(ctx context.Context, call Call, request plan.UpgradeRequest) (*plan.Plan, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) (*plan.Plan, error) {
		state, err := t.ForUpgrade(ctx, request.UpgradeOptions)
		if err != nil {
			return nil, err
		}
		past, err := t.Past(ctx, state)
		if err != nil {
			return nil, err
		}
		p, err := plan.ForRollback(request, state, past)
		if err != nil {
			return nil, err
		}
		return p, t.checkPermissions(ctx, p, state, request.Manner, request.Progress)
	})
}

// Preflight looks for whatever would go wrong within a plan's reach.
func (a *Activities) Preflight(ctx context.Context, call Call, reach plan.Reach) ([]plan.Finding, error) {
	return perform(ctx, a, call, func(ctx context.Context, t *attempt) ([]plan.Finding, error) {
		request := preflight.Request{Cluster: &t.Cluster, Reach: reach, Began: t.began, DryRun: call.DryRun}
		request.LastTry = time.Now().After(t.deadline)
		findings, err := preflight.Run(ctx, request)
		if err != nil && !request.LastTry && time.Now().After(t.deadline) {
			request.LastTry = true
			return preflight.Run(ctx, request)
		}
		return findings, err
	})
}
