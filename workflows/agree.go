package workflows

import (
	"cmp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/text"
)

// findCluster looks the cluster up, and pins its account and identity for the rest of the run.
func (r *run) findCluster(ctx workflow.Context, accept func(activities.ClusterInfo) error) (found activities.ClusterInfo, err error) {
	err = r.step(ctx, "Find the cluster", func(s step) error {
		if err := s.call(ctx, firstContact, r.timeouts.Connect, act.FindCluster).Get(ctx, &found); err != nil {
			return err
		}
		r.status.Cluster.Account, r.identity = found.Account, found.Identity
		r.setPhase(ctx, Planning)
		if err := accept(found); err != nil {
			return err
		}
		return r.checkUnlocked(ctx, s)
	})
	return found, err
}

func (r *run) checkChangeable(found activities.ClusterInfo) error {
	if found.Status == types.ClusterStatusFailed || found.Status == types.ClusterStatusDeleting {
		return problem.New(problem.Refused, "cluster %s is %s, and EKS will not change it; finish with: eksflow teardown", r.status.Cluster.Name, found.Status)
	}
	return nil
}

// connect checks that the cluster exists, and that the worker can call both EKS and its Kubernetes API.
func (r *run) connect(ctx workflow.Context) error {
	found, err := r.findCluster(ctx, func(found activities.ClusterInfo) error {
		if cluster := r.status.Cluster; found.Identity.ARN == "" {
			return problem.New(problem.BadInput, "cluster.name: there is no EKS cluster %q in %s of account %s; %s",
				cluster.Name, cluster.Region, cluster.Account, cmp.Or(found.Hint, "check the name, the region and the account"))
		}
		return r.checkChangeable(found)
	})
	if err != nil {
		return err
	}
	return r.checkKubernetesAccess(ctx, found.Busy)
}

// checkKubernetesAccess logs in to the API server. It retries for the read timeout during a control plane update, and
// otherwise fails fast.
func (r *run) checkKubernetesAccess(ctx workflow.Context, updating bool) error {
	return r.step(ctx, "Log in to Kubernetes", func(s step) error {
		if updating {
			return s.call(ctx, kubernetesRead, r.timeouts.Read, act.CheckKubernetesAccess).Get(ctx, nil)
		}
		err := s.call(ctx, firstContact, r.timeouts.Connect, act.CheckKubernetesAccess).Get(ctx, nil)
		if hasKind(err, problem.TimedOut) {
			r.kubeUnreachable = true
			_, message := describeError(err)
			return problem.New(problem.BadInput, "%s\nRun the worker where it can reach the cluster's endpoint, or allow its address there.", message)
		}
		return err
	})
}

// planner is a workflow's way to plan.
type planner struct {
	makePlan func(workflow.Context, step) (*plan.Plan, error)
	// order returns the stages that carry a plan out.
	order func(*plan.Plan) stages
	// steps lists the steps that a plan will take.
	steps func(*plan.Plan) []*Step
}

// planApproveAndLock plans, gets approval, takes the lock, and plans again once EKS is idle. It returns that second plan, or nil
// for a dry run.
func (r *run) planApproveAndLock(ctx workflow.Context, planner planner) (*plan.Plan, error) {
	proposed, err := r.planStep(ctx, PlanStep, planner)
	if err != nil || r.options.DryRun {
		return nil, err
	}
	if !proposed.HasChanges() && len(proposed.Running) == 0 {
		r.setPhase(ctx, Running)
		return proposed, nil
	}
	if err := r.awaitApproval(ctx, &proposed.Summary); err != nil {
		return nil, err
	}
	if err := r.lock(ctx); err != nil {
		return nil, err
	}

	current, err := r.planWhenIdle(ctx, "Plan again, with the cluster locked", func(ctx workflow.Context, title string) (*plan.Plan, error) {
		return r.planStep(ctx, title, planner)
	})
	if err != nil {
		return nil, err
	}
	if current.HasChanges() && current.Hash != proposed.Hash && !r.approvesAnyPlan() {
		return nil, problem.New(problem.Refused,
			"the cluster has changed since plan %s was approved, and the plan is now %s. Review that one and run again", proposed.Hash, current.Hash)
	}
	// A run that was terminated during a drain has left nodes cordoned. If this run fails too, it uncordons them.
	r.mayHaveCordons = slices.ContainsFunc(current.Actions, func(a plan.Action) bool {
		return plan.RollScalingGroup.Is(a) || plan.ReplaceNodeGroup.Is(a) || plan.RetireNodeGroup.Is(a)
	})
	return current, nil
}

// planWhenIdle plans, and while EKS is changing the cluster, waits for that and plans again.
func (r *run) planWhenIdle(ctx workflow.Context, title string, makePlan func(workflow.Context, string) (*plan.Plan, error)) (*plan.Plan, error) {
	p, err := makePlan(ctx, title)
	for err == nil && len(p.Running) > 0 {
		err = r.step(ctx, "Wait for EKS operations already in progress", func(s step) error {
			s.showWait(ctx, p.Running[0].String(), r.timeouts.Settle.Limit)
			return s.schedule(ctx, AWSWait, r.timeouts.Settle, s.Title, act.AwaitIdle, r.touchesProfiles).Get(ctx, nil)
		})
		if err == nil {
			p, err = makePlan(ctx, "Plan again, now that EKS is idle")
		}
	}
	return p, err
}

// planStep makes a plan as a step, and puts it in the status. Outside a dry run, a blocker in it is an error.
func (r *run) planStep(ctx workflow.Context, title string, planner planner) (p *plan.Plan, err error) {
	err = r.step(ctx, title, func(s step) error {
		if p, err = planner.makePlan(ctx, s); err != nil {
			return err
		}
		if err := planner.order(p).sort(p); err != nil {
			return err
		}
		status := &r.status
		status.Plan, status.PlanHash, status.HasChanges = &p.Summary, p.Hash, p.HasChanges()
		status.Steps = slices.DeleteFunc(status.Steps, func(s *Step) bool { return s.State == StepPending })
		if r.options.DryRun {
			return nil
		}
		if blockers := p.Blockers(); len(blockers) > 0 {
			return blockersError(blockers)
		}
		r.recordFindings(ctx, p.Findings)
		status.Steps = append(status.Steps, planner.steps(p)...)
		return nil
	})
	return p, err
}

func actionSteps(p *plan.Plan) (steps []*Step) {
	for _, action := range p.Actions {
		steps = append(steps, pendingStep(action))
	}
	return steps
}

func blockersError(blockers []plan.Finding) error {
	var lines strings.Builder
	for _, blocker := range blockers {
		lines.WriteString("\n- " + blocker.String())
		if blocker.Waiver != "" {
			lines.WriteString(" To waive it: --waive " + text.ShellQuote(blocker.Waiver))
		}
	}
	return problem.New(problem.Refused, "the plan is blocked:%s", lines.String())
}

// recordFindings merges a later plan's findings into the status, and records each waiver that is used.
func (r *run) recordFindings(ctx workflow.Context, findings []plan.Finding) {
	const most = 400
	s := &r.status
	for _, f := range findings {
		if i := slices.IndexFunc(s.Plan.Findings, func(known plan.Finding) bool { return known.Check == f.Check && known.Object == f.Object }); i >= 0 {
			s.Plan.Findings[i] = f
		} else if len(s.Plan.Findings) < most || f.Stops() {
			s.Plan.Findings = append(s.Plan.Findings, f)
		}
		if !f.Waived || slices.ContainsFunc(s.Waivers, func(w Waiver) bool { return w.Waiver == f.Waiver }) {
			continue
		}
		waiver := Waiver{Waiver: f.Waiver, Message: f.Message, Via: "request", At: workflow.Now(ctx)}
		if i := slices.IndexFunc(s.Interventions, func(in Intervention) bool { return slices.Contains(in.Waive, f.Waiver) }); i >= 0 {
			waiver.Via, waiver.By, waiver.At = s.Interventions[i].Via, s.Interventions[i].By, s.Interventions[i].At
		}
		s.Waivers = append(s.Waivers, waiver)
	}
}
