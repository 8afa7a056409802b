package planning

import (
	"context"
	"strings"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/preflight"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/step"
	"github.com/eksflow/eksflow/workflows/api"
)

// Preflight runs the preflight checks that apply to a plan. After the deadline, a check that cannot be made is a
// finding and not an error.
func Preflight(
	ctx context.Context, attempt *step.Attempt, scope plan.PreflightScope, refresh preflight.Refresh,
) ([]api.Finding, error) {
	request := preflight.Request{
		Cluster: &attempt.Cluster, Scope: scope, StartedAt: attempt.ScheduledAt, Refresh: refresh,
		DryRun: attempt.DryRun,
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
func Verify(ctx context.Context, attempt *step.Attempt, verifier *plan.Verifier) ([]string, error) {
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
	result := verifier.Observe(api.MinorOf(server), state)
	switch {
	case len(result.Unmet) > 0:
		return nil, problem.Await("%s", strings.Join(result.Unmet, "; "))
	case result.Settling != "" && attempt.Elapsed() < plan.NodeSettleTime && !attempt.IsExpired():
		return nil, step.KeepPolling(problem.Await("%s", result.Settling))
	}
	return result.Attention, nil
}
