package run

import (
	"slices"
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

// Planner is a workflow's way to plan.
type Planner struct {
	MakePlan func(workflow.Context, Step) (*plan.Plan, error)
	// Order returns the stages that carry a plan out.
	Order func(*plan.Plan) Stages
	// Steps lists the steps that a plan will take.
	Steps func(*plan.Plan) []*api.Step
}

// PlanApproveAndLock plans, gets approval, takes the lock, and plans again once EKS is idle. It returns that second
// plan, or nil for a dry run.
func (r *Run) PlanApproveAndLock(ctx workflow.Context, planner Planner) (*plan.Plan, error) {
	proposed, err := r.planStep(ctx, protocol.PlanStep, planner)
	if err != nil || r.Options.DryRun {
		return nil, err
	}
	if !proposed.HasChanges() && len(proposed.Running) == 0 {
		r.SetPhase(ctx, api.Running)
		return proposed, nil
	}
	if err := r.AwaitApproval(ctx, &proposed.Plan); err != nil {
		return nil, err
	}
	if err := r.Lock(ctx); err != nil {
		return nil, err
	}

	current, err := r.PlanWhenIdle(ctx,
		"Plan again, with the cluster locked", func(ctx workflow.Context, title string) (*plan.Plan, error) {
			return r.planStep(ctx, title, planner)
		})
	if err != nil {
		return nil, err
	}
	if current.HasChanges() && current.Hash != proposed.Hash && !r.ApprovesAnyPlan() {
		return nil, problem.New(problem.Refused,
			"the cluster has changed since plan %s was approved, and the plan is now %s. "+
				"Review that one and run again", proposed.Hash, current.Hash)
	}
	// A run that was terminated during a drain has left nodes cordoned. If this run fails too, it uncordons them.
	r.MayHaveCordons = slices.ContainsFunc(current.Actions, func(a api.Action) bool {
		return plan.RollScalingGroup.Is(a) || plan.ReplaceNodeGroup.Is(a) || plan.RetireNodeGroup.Is(a)
	})
	return current, nil
}

// PlanWhenIdle plans, and while EKS is changing the cluster, waits for that and plans again.
func (r *Run) PlanWhenIdle(
	ctx workflow.Context, title string, makePlan func(workflow.Context, string) (*plan.Plan, error),
) (*plan.Plan, error) {
	p, err := makePlan(ctx, title)
	for err == nil && len(p.Running) > 0 {
		err = r.Step(ctx, "Wait for EKS operations already in progress", func(s Step) error {
			s.ShowWait(ctx, p.Running[0].String(), r.Timeouts.Settle.Limit)
			return s.Schedule(ctx, AWSWait, r.Timeouts.Settle, s.Title, Act.AwaitIdle, r.TouchesProfiles).Get(ctx, nil)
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
		status := &r.Status
		status.Plan = &p.Plan
		status.PlanHash = p.Hash
		status.HasChanges = p.HasChanges()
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

func ActionSteps(p *plan.Plan) (steps []*api.Step) {
	for _, action := range p.Actions {
		steps = append(steps, PendingStep(action))
	}
	return steps
}

func BlockersError(blockers []api.Finding) error {
	var lines strings.Builder
	for _, blocker := range blockers {
		lines.WriteString("\n- " + blocker.String())
		if blocker.Waiver != "" {
			lines.WriteString(" To waive it: --waive " + text.ShellQuote(blocker.Waiver))
		}
	}
	return problem.New(problem.Refused, "the plan is blocked:%s", lines.String())
}

// RecordFindings merges a later plan's findings into the status, and records each waiver that is used.
func (r *Run) RecordFindings(ctx workflow.Context, findings []api.Finding) {
	const most = 400
	s := &r.Status
	for _, f := range findings {
		if i := slices.IndexFunc(s.Plan.Findings, func(known api.Finding) bool {
			return known.Check == f.Check && known.Object == f.Object
		}); i >= 0 {
			s.Plan.Findings[i] = f
		} else if len(s.Plan.Findings) < most || f.Stops() {
			s.Plan.Findings = append(s.Plan.Findings, f)
		}
		if !f.Waived || slices.ContainsFunc(s.Waivers, func(w api.Waiver) bool { return w.Waiver == f.Waiver }) {
			continue
		}
		waiver := api.Waiver{Waiver: f.Waiver, Message: f.Message, Via: "request", At: workflow.Now(ctx)}
		if i := slices.IndexFunc(s.Interventions, func(in api.Intervention) bool {
			return slices.Contains(in.Waive, f.Waiver)
		}); i >= 0 {
			waiver.Via = s.Interventions[i].Via
			waiver.By = s.Interventions[i].By
			waiver.At = s.Interventions[i].At
		}
		s.Waivers = append(s.Waivers, waiver)
	}
}
