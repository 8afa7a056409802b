// Package planning makes plans for live clusters. It observes the cluster, calls the pure planner in package plan, and
// adds the findings that need further reads.
// Upgrade plans an upgrade.
package planning

import (
	"context"
	"slices"
	"strings"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/internal/preflight"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

func Upgrade(ctx context.Context, attempt *step.Attempt, request upgrade.Request) (*plan.Plan, error) {
	state, err := attempt.ReadUpgradeState(ctx, request.UpgradeOptions)
	if err != nil {
		return nil, err
	}
	p, err := upgrade.Plan(request, state)
	if err != nil {
		return nil, err
	}
	if err := checkPlannedActions(ctx, attempt, p, state, nil,
		slices.Concat(request.Waive, request.Progress.Waived)); err != nil {
		return nil, err
	}
	return p, checkPermissions(ctx, attempt, p, state, request.UpgradeStrategy, request.Progress)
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
	p, err := upgrade.PlanRollback(request, state, history)
	if err != nil {
		return nil, err
	}
	if err := checkPlannedActions(ctx, attempt, p, state, nil,
		slices.Concat(request.Waive, request.Progress.Waived)); err != nil {
		return nil, err
	}
	return p, checkPermissions(ctx, attempt, p, state, request.UpgradeStrategy, request.Progress)
}

// Preflight runs the preflight checks that apply to a plan. After the deadline, a check that cannot be made is a
// finding and not an error.
func Preflight(ctx context.Context, attempt *step.Attempt, scope plan.PreflightScope) ([]api.Finding, error) {
	request := preflight.Request{
		Cluster: &attempt.Cluster, Scope: scope, StartedAt: attempt.ScheduledAt, DryRun: attempt.DryRun,
	}
	request.LastAttempt = attempt.IsExpired()
	findings, err := preflight.Run(ctx, request)
	if err != nil && !request.LastAttempt && attempt.IsExpired() {
		request.LastAttempt = true
		return preflight.Run(ctx, request)
	}
	return findings, err
}

// Verify returns a problem.NotYet until the cluster meets the expectation, and then whatever else needs attention. A
// node that is starting or terminating gets a few minutes to finish first.
func Verify(ctx context.Context, attempt *step.Attempt, verification *plan.Verifier) ([]string, error) {
	client, err := attempt.Kube(ctx)
	if err != nil {
		return nil, err
	}
	server, err := client.ServerVersion(ctx)
	if err != nil {
		return nil, err
	}
	state, err := attempt.ReadState(ctx)
	if err != nil {
		return nil, err
	}
	verdict := verification.Observe(api.MinorOf(server), state)
	switch {
	case len(verdict.Unmet) > 0:
		return nil, problem.Await("%s", strings.Join(verdict.Unmet, "; "))
	case verdict.Settling != "" && attempt.Elapsed() < plan.NodeSettleTime && !attempt.IsExpired():
		return nil, step.KeepPolling(problem.Await("%s", verdict.Settling))
	}
	return verdict.Attention, nil
}
