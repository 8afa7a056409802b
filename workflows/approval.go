package workflows

import (
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
)

var errFleetPlanChanged = problem.New(problem.Refused, "the plan has changed since the fleet was approved; run the fleet again, and review it")

func (r *run) handleApprovals(ctx workflow.Context) error {
	return handleUpdateAndSignal(ctx, ApproveName, `Approve the waiting plan. Optional input: {"planHash": "...", "by": "..."}`, r.showIgnoredSignal, r.checkApproval, r.approve)
}

func (r *run) checkApproval(approval Approval) error {
	s := &r.status
	switch {
	case r.options.DryRun:
		return errors.New("this is a dry run, which has nothing to approve")
	case s.Phase == Planning && r.isFleet:
		return errors.New("the fleet is still being planned; approve it once it has its plan")
	case s.Phase == Planning:
		return nil
	case approval.PlanHash != "" && approval.PlanHash != s.PlanHash:
		return fmt.Errorf("the run's plan is %s, not %s; read it with the status query", s.PlanHash, approval.PlanHash)
	case s.Phase != AwaitingApproval && s.Approved == nil:
		return fmt.Errorf("the run is %s, and is not waiting for approval", s.Phase)
	}
	return nil
}

// approve records an approval. One that arrives early waits for the plan. Repeats are accepted, and only the first is
// recorded.
func (r *run) approve(ctx workflow.Context, via string, approval Approval) (*Approved, error) {
	if err := workflow.Await(ctx, func() bool { return r.status.Phase != Planning }); err != nil {
		return nil, err
	}
	if err := r.checkApproval(approval); err != nil {
		return nil, err
	}
	if r.status.Approved == nil {
		r.recordApproval(ctx, via, approval.By)
	}
	return r.status.Approved, nil
}

func (r *run) recordApproval(ctx workflow.Context, via, by string) {
	r.status.Approved = &Approved{Via: via, By: by, At: workflow.Now(ctx)}
	r.recordIntervention(ctx, Intervention{Action: ApproveName, Via: via, By: by, PlanHash: r.status.PlanHash})
}

// approvesAnyPlan reports whether the request approves any plan.
func (r *run) approvesAnyPlan() bool { return r.options.AutoApprove && r.options.PlanHash == "" }

func (r *run) awaitApproval(ctx workflow.Context, p *Plan) error {
	switch given := r.options.PlanHash; {
	case !p.HasChanges() && !r.options.AutoApprove:
		return nil
	case given == p.Hash:
		r.recordApproval(ctx, "planHash", "")
		return nil
	case given != "" && p.HasChanges() && r.inFleet:
		return errFleetPlanChanged
	case given != "" && p.HasChanges():
		return problem.New(problem.Refused, "planHash: the plan is now %s, not %s. Review it with a dry run, and approve that one", p.Hash, given)
	case r.options.AutoApprove:
		r.recordApproval(ctx, "autoApprove", "")
		return nil
	}
	return r.askApproval(ctx, "Get approval")
}

// approveAgain asks for approval of a plan that changed during the run, since refusing it would leave the cluster half
// upgraded.
func (r *run) approveAgain(ctx workflow.Context, p *plan.Plan) error {
	r.status.Plan, r.status.PlanHash, r.status.HasChanges, r.status.Approved = &p.Summary, p.Hash, true, nil
	if r.approvesAnyPlan() {
		r.recordApproval(ctx, "autoApprove", "")
		return nil
	}
	if r.inFleet {
		return errFleetPlanChanged
	}
	err := r.askApproval(ctx, "Get approval again, since the plan has changed")
	if err == nil {
		r.setPhase(ctx, Running)
	}
	return err
}

func (r *run) askApproval(ctx workflow.Context, title string) error {
	return r.recordStep(ctx, title, func(s step) error {
		limit, hash := r.options.ApprovalLimit(), r.status.PlanHash
		s.showWait(ctx, "somebody to approve plan "+hash, limit)
		r.setPhase(ctx, AwaitingApproval)
		approved, err := await(ctx, time.Duration(limit), "Wait for approval of plan "+hash, func() bool { return r.status.Approved != nil })
		if err == nil && !approved {
			return problem.New(problem.Refused, "nobody approved the plan within %s. Run again, or raise approvalTimeout", limit)
		}
		return err
	})
}
