// Package planning makes plans for live clusters. It observes the cluster, calls a pure planner, and
// adds the findings that need further reads.
package planning

import (
	"context"
	"slices"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/internal/step"
)

// Upgrade plans an upgrade.
func Upgrade(ctx context.Context, attempt *step.Attempt, request upgrade.Request) (*plan.Plan, error) {
	state, err := attempt.ReadUpgradeState(ctx, request.UpgradeOptions)
	if err != nil {
		return nil, err
	}
	if err := readUnfinishedUpgrade(ctx, attempt, request, &state); err != nil {
		return nil, err
	}
	request = request.Resolve(state)
	if err := readImages(ctx, attempt, request, &state); err != nil {
		return nil, err
	}
	if err := readUpgradeHops(ctx, attempt, request, &state); err != nil {
		return nil, err
	}
	p, err := upgrade.Plan(request, state)
	if err != nil {
		return nil, err
	}
	return p, checkHops(ctx, attempt, p, state, request)
}

// Rollback plans a rollback.
func Rollback(ctx context.Context, attempt *step.Attempt, request upgrade.Request) (*plan.Plan, error) {
	state, err := attempt.ReadUpgradeState(ctx, request.UpgradeOptions)
	if err != nil {
		return nil, err
	}
	history, err := attempt.ReadUpdateHistory(ctx, state)
	if err != nil {
		return nil, err
	}
	if err := readRollbackHops(ctx, attempt, request, &state, upgrade.RollbackTarget(state, history)); err != nil {
		return nil, err
	}
	p, err := upgrade.PlanRollback(request, state, history)
	if err != nil {
		return nil, err
	}
	return p, checkHops(ctx, attempt, p, state, request)
}

// checkHops adds to the plan of an upgrade or a rollback the findings that need further reads.
func checkHops(
	ctx context.Context, attempt *step.Attempt, p *plan.Plan, state plan.State, request upgrade.Request,
) error {
	waivers := slices.Concat(request.Waive, request.Progress.Waived)
	if err := checkPlannedActions(ctx, attempt, p, state, nil, waivers); err != nil {
		return err
	}
	if err := checkHooks(ctx, attempt, p, request.Hooks, waivers); err != nil {
		return err
	}
	return checkPermissions(ctx, attempt, p, plan.Live{State: state}, request.HealthChecks, waivers)
}
