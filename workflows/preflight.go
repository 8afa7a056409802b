package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/preflight"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// runPreflight runs the preflight for one scope, and adds the findings to the plan.
func runPreflight(ctx workflow.Context, s run.Step, p *plan.Plan, scope plan.PreflightScope) error {
	var findings []api.Finding
	s.ShowWait(ctx, "the preflight checks", s.Timeouts.Preflight.Limit)
	var refresh preflight.Refresh
	if scope.From != scope.To {
		refresh = s.Refresh(ctx).Await(ctx)
	}
	err := s.Schedule(ctx, run.AWSRead, s.Timeouts.Preflight, "Preflight", acts.Preflight, scope, refresh).
		Get(ctx, &findings)
	p.AddFindings(findings)
	return err
}

func planWithPreflight(ctx workflow.Context, s run.Step, activity any, args ...any) (p *plan.Plan, err error) {
	if err := s.Call(ctx, run.AWSRead, s.Timeouts.Read, activity, &p, args...); err != nil {
		return nil, err
	}
	return p, preflightHops(ctx, s, p)
}

// preflightHops adds the preflight's findings to a plan that has hops to run or to finish.
func preflightHops(ctx workflow.Context, s run.Step, p *plan.Plan) error {
	if len(plan.HopActions(&p.Plan)) == 0 && !p.HopScope.Controllers.MidHop {
		return nil
	}
	return runPreflight(ctx, s, p, p.HopScope)
}
