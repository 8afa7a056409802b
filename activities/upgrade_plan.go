package activities

import (
	"context"
	"slices"
	"time"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/preflight"
	"github.com/eksflow/eksflow/internal/spec"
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
		if err := t.checkActions(ctx, p, state, nil, slices.Concat(request.Waive, request.Progress.Waived)); err != nil {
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
		if err := t.checkActions(ctx, p, state, nil, slices.Concat(request.Waive, request.Progress.Waived)); err != nil {
			return nil, err
		}
		return p, t.checkPermissions(ctx, p, state, request.Manner, request.Progress)
	})
}

// checkActions adds the findings that take a read about what the plan has chosen.
func (t *attempt) checkActions(ctx context.Context, p *plan.Plan, state plan.State, fileAddons []spec.Addon, waivers []string) error {
	if err := t.checkAddonValues(ctx, p, p.AddonWrites(state.Addons, fileAddons), waivers); err != nil {
		return err
	}
	return t.checkSuccessions(ctx, p, state.NodeGroups, waivers)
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
