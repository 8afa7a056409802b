package workflows

import (
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
)

const approvalStep = "Get approval"

// listenForApproval takes approvals by update and by signal. One that comes
// before the plan waits for it.
func (r *run) listenForApproval(ctx workflow.Context) error {
	const description = `Approve the waiting plan. Optional input: {"planHash": "...", "by": "..."}`
	workflow.Go(ctx, func(ctx workflow.Context) {
		signals := workflow.GetSignalChannelWithOptions(ctx, ApproveName, workflow.SignalChannelOptions{Description: description})
		for {
			var approval Approval
			signals.Receive(ctx, &approval)
			if err := r.approve(ctx, "signal", approval); err != nil {
				r.ignoreApproval(ctx, err)
			}
		}
	})
	return workflow.SetUpdateHandlerWithOptions(ctx, ApproveName,
		func(ctx workflow.Context, approval Approval) (*Approved, error) {
			err := r.approve(ctx, "update", approval)
			return r.status.Approved, err
		},
		workflow.UpdateHandlerOptions{Description: description, Validator: r.checkApproval})
}

// ignoreApproval tells the status, since a signal has no reply.
func (r *run) ignoreApproval(ctx workflow.Context, reason error) {
	for _, step := range r.status.Steps {
		if step.Title == approvalStep && step.State == StepRunning {
			step.LastError = "ignored an approval: " + reason.Error()
		}
	}
	r.show(ctx)
}

func (r *run) checkApproval(approval Approval) error {
	s := &r.status
	switch err := approval.Validate(); {
	case err != nil:
		return err
	case r.options.DryRun:
		return errors.New("this is a dry run, which has nothing to approve")
	case s.Phase == Planning:
		return nil
	case approval.PlanHash != "" && approval.PlanHash != s.PlanHash:
		return fmt.Errorf("the run's plan is %s, not %s; read it with the status query", s.PlanHash, approval.PlanHash)
	case s.Phase != AwaitingApproval && s.Approved == nil:
		return fmt.Errorf("the run is %s, and is not waiting for approval", s.Phase)
	}
	return nil
}

// approve may be repeated. The first approval is the one on record.
func (r *run) approve(ctx workflow.Context, via string, approval Approval) error {
	if err := workflow.Await(ctx, func() bool { return r.status.Phase != Planning }); err != nil {
		return err
	}
	if err := r.checkApproval(approval); err != nil {
		return err
	}
	if r.status.Approved == nil {
		r.status.Approved = &Approved{Via: via, By: approval.By, At: workflow.Now(ctx)}
	}
	return nil
}

func (r *run) awaitApproval(ctx workflow.Context, p *plan.Plan) error {
	switch given := r.options.PlanHash; {
	case !p.HasChanges() && !r.options.AutoApprove:
		return nil
	case given == p.Hash:
		r.status.Approved = &Approved{Via: "planHash", At: workflow.Now(ctx)}
		return nil
	case given != "" && p.HasChanges():
		return problem.New(problem.Refused, "planHash: the plan is now %s, not %s. Review it with a dry run, and approve that one", p.Hash, given)
	case r.options.AutoApprove:
		r.status.Approved = &Approved{Via: "autoApprove", At: workflow.Now(ctx)}
		return nil
	}
	return r.step(ctx, approvalStep, func(s step) error {
		limit := r.options.ApprovalLimit()
		s.waitFor(ctx, "somebody to approve plan "+p.Hash, limit)
		r.enter(ctx, AwaitingApproval)
		approved, err := workflow.AwaitWithOptions(ctx, workflow.AwaitOptions{
			Timeout: time.Duration(limit), TimerOptions: workflow.TimerOptions{Summary: "Wait for approval of plan " + p.Hash},
		}, func() bool { return r.status.Approved != nil })
		if err == nil && !approved {
			return problem.New(problem.Refused, "nobody approved the plan within %s. Run again, or raise approvalTimeout", limit)
		}
		return err
	})
}
