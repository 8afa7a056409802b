package run

import (
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows/api"
)

// Planner is a runbook's part in PlanApproveAndLock.
type Planner struct {
	// MakePlan observes the cluster and returns a plan, with its preflight's findings.
	MakePlan func(workflow.Context, Step) (*plan.Plan, error)
	// Order returns the stages that carry a plan out.
	Order func(*plan.Plan) Stages
	// Steps lists the steps that a plan will take.
	Steps func(*plan.Plan) []*api.Step
	// OnLocked, if set, is given the approved plan once the run has the lock. It may start reads, and must not wait.
	OnLocked func(workflow.Context, *plan.Plan)
}

// maxLockDelay is how soon after its first plan a run must have the lock, to keep that plan's insights.
const maxLockDelay = 30 * time.Second

// PlanApproveAndLock plans, gets approval, takes the lock, and plans again once EKS is idle. It returns that second
// plan, or nil for a dry run.
func (r *Run) PlanApproveAndLock(ctx workflow.Context, planner Planner) (*plan.Plan, error) {
	refresh := r.NewRefresh()
	proposed, err := r.planStep(refresh.Share(ctx), protocol.PlanStep, planner)
	if err != nil || r.Options.DryRun {
		return nil, err
	}
	if !proposed.HasChanges() && len(proposed.Running) == 0 {
		r.SetPhase(ctx, api.PhaseRunning)
		return proposed, nil
	}
	waited, err := r.approveAndLock(ctx, proposed)
	if err != nil {
		return nil, err
	}
	if waited || len(proposed.Running) > 0 {
		refresh = r.NewRefresh()
	}
	if planner.OnLocked != nil {
		planner.OnLocked(ctx, proposed)
	}

	replan := func(ctx workflow.Context, title string) (*plan.Plan, error) {
		ctx = refresh.Share(ctx)
		refresh = r.NewRefresh() // Any further plan follows a change.
		return r.planStep(ctx, title, planner)
	}
	current, err := r.PlanWhenIdle(ctx, "Plan again, with the cluster locked", replan)
	if err != nil {
		return nil, err
	}
	if current.HasChanges() && current.Hash != proposed.Hash && !r.ApprovesAnyPlan() {
		return nil, problem.New(problem.Refused,
			"the cluster has changed since plan %s was approved, and the plan is now %s. "+
				"Review that one and run again", proposed.Hash, current.Hash)
	}
	// A run that was terminated during a drain has left nodes cordoned. If this run fails too, it uncordons them.
	r.mayHaveCordons = current.HasAction(plan.RollScalingGroup.Is, plan.ReplaceNodeGroup.Is, plan.RetireNodeGroup.Is)
	r.Holds.NotePlan(current)
	return current, nil
}

// approveAndLock gets approval and takes the lock. It reports whether it waited for a person, another run or a worker,
// any of which gave the cluster time to change.
func (r *Run) approveAndLock(ctx workflow.Context, p *plan.Plan) (waited bool, err error) {
	began := workflow.Now(ctx)
	if err := r.AwaitApproval(ctx, &p.Plan); err != nil {
		return false, err
	}
	queued, err := r.lock(ctx)
	asked := !r.Options.AutoApprove && r.Options.PlanHash == ""
	return asked || queued || r.Status.PauseRequested || workflow.Now(ctx).Sub(began) > maxLockDelay, err
}

// PlanWhenIdle calls makePlan with a step's title. While EKS is changing the cluster, it waits and plans again.
func (r *Run) PlanWhenIdle(
	ctx workflow.Context, title string, makePlan func(workflow.Context, string) (*plan.Plan, error),
) (*plan.Plan, error) {
	p, err := makePlan(ctx, title)
	for err == nil && len(p.Running) > 0 {
		err = r.Step(ctx, "Wait for EKS operations already in progress", func(s Step) error {
			s.ShowWait(ctx, p.Running[0].String(), r.Timeouts.Settle.Limit)
			return s.Schedule(ctx, AWSWait, r.Timeouts.Settle, s.Title, acts.AwaitIdle, r.touchesProfiles).Get(ctx, nil)
		})
		if err == nil {
			p, err = makePlan(ctx, "Plan again, now that EKS is idle")
		}
	}
	return p, err
}

// planStep makes a plan as a step, and puts it in the status. Outside a dry run, a blocker in it is an error.
func (r *Run) planStep(ctx workflow.Context, title string, planner Planner) (p *plan.Plan, err error) {
	err = r.Step(ctx, title, func(s Step) error {
		if p, err = planner.MakePlan(ctx, s); err != nil {
			return err
		}
		if err := planner.Order(p).Sort(p); err != nil {
			return err
		}
		r.ShowPlan(p)
		status := &r.Status
		status.Steps = slices.DeleteFunc(status.Steps, func(s *api.Step) bool { return s.State == api.StepPending })
		if r.Options.DryRun {
			return nil
		}
		if blockers := p.Blockers(); len(blockers) > 0 {
			return BlockersError(blockers)
		}
		r.RecordFindings(ctx, p.Findings)
		status.Steps = append(status.Steps, planner.Steps(p)...)
		return nil
	})
	return p, err
}

// ShowPlan puts a plan in the status.
func (r *Run) ShowPlan(p *plan.Plan) {
	r.Status.Plan = &p.Plan
	r.Status.PlanHash = p.Hash
	r.Status.HasChanges = p.HasChanges()
}
