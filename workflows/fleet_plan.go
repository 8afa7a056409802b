package workflows

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
	"github.com/eksflow/eksflow/internal/strict"
)

const (
	// lookParallel is how many clusters are planned or checked at once.
	lookParallel = 20
	// watchParallel is how many are watched through a soak. A larger stage's others are only checked at its end.
	watchParallel = 200
	// maxFleetFindings applies to those that stop the run, and to the rest. Each cluster's dry run has all of its own.
	maxFleetFindings = 50
)

func (f *fleet) stages() (stages []fleetStage) {
	for i, status := range f.status.Stages {
		stages = append(stages, fleetStage{fleet: f, Stage: f.in.Fleet.Stages[i], status: status})
	}
	return stages
}

func (f *fleet) all(states ...ClusterState) (members []member) {
	for _, stage := range f.stages() {
		members = append(members, stage.members(states...)...)
	}
	return members
}

// agree plans every cluster, and returns once that is approved. One blocked cluster refuses the whole.
func (f *fleet) agree(ctx workflow.Context) error {
	err := f.record(ctx, PlanStep, func(s step) error {
		if err := f.planAll(ctx, s); err != nil {
			return err
		}
		if err := f.publishPlan(ctx); err != nil || f.options.DryRun {
			return err
		}
		if blockers := f.status.Plan.Blockers(); len(blockers) > 0 {
			return refusal(blockers)
		}
		return nil
	})
	if err != nil || f.options.DryRun {
		return err
	}
	if err := f.awaitApproval(ctx, f.status.Plan); err != nil {
		return err
	}
	f.enter(ctx, Running)
	return nil
}

// planAll plans twice if regions disagree on add-on versions, the second time with one set for all.
func (f *fleet) planAll(ctx workflow.Context, s step) error {
	for {
		if err := f.each(ctx, s, batch{members: f.all(ClusterPending), limit: lookParallel, do: f.planOne}); err != nil {
			return err
		}
		if !f.state.Differed || f.state.Fixed {
			return nil
		}
		f.state.Fixed, f.state.Findings = true, nil
		for _, m := range f.all(ClusterPlanned, ClusterCurrent, ClusterBlocked) {
			m.row.State = ClusterPending
		}
	}
}

func (f *fleet) planOne(ctx workflow.Context, m member) {
	in := f.upgradeInput(m)
	if in.DryRun = true; !f.state.Fixed {
		in.Rollout.Offers = nil
	}
	// Nothing else would end a dry run whose task queue has no worker.
	limit := 2*f.bounds.Connect.Limit + f.bounds.Read.Limit + f.bounds.Preflight.Limit
	result := f.child(ctx, m, child{workflow: UpgradeClusterType, suffix: "plan", input: in, limit: limit})
	row, p := m.row, result.Plan
	if result.Outcome != Planned && result.Outcome != PlanBlocked {
		row.State, row.Detail = ClusterBlocked, detailOf(result.Message)
		f.report(m, plan.Finding{Check: "plan", Severity: plan.Unchecked, Object: "cluster", Message: row.Detail, Fix: "mend that, or give the cluster skip: true"})
		return
	}
	row.From, row.Changes, row.PlanHash, row.Soaked, row.Detail = p.Upgrade.From, len(p.Actions), p.Hash, result.Soaked, ""
	if !f.state.Fixed {
		f.state.Differed = plan.MergeOffers(f.state.Offers, p.Upgrade.Offers) || f.state.Differed
	}
	// In a real run the worker that will upgrade the cluster made this plan, so what it may not check stops the fleet now.
	for i := range p.Findings {
		p.Findings[i].Deferred = p.Findings[i].Deferred && f.options.DryRun
	}
	switch blockers := p.Blockers(); {
	case len(blockers) > 0:
		row.State, row.Detail = ClusterBlocked, detailOf(blockers[0].String())
	case p.HasChanges() || len(p.Running) > 0:
		row.State = ClusterPlanned
	default:
		row.State = ClusterCurrent
	}
	for _, finding := range p.Findings {
		f.report(m, finding)
	}
}

// report adds one cluster's finding to the fleet's.
func (f *fleet) report(m member, finding plan.Finding) {
	alike := 0
	for _, known := range f.state.Findings {
		if known.Stops() == finding.Stops() {
			alike++
		}
	}
	if alike == maxFleetFindings {
		return
	}
	if finding.Stops() && finding.Waiver != "" {
		finding.Fix += fmt.Sprintf("; to go past it, add %q to the cluster's waive list", finding.Waiver)
	}
	finding.Object, finding.Waiver = m.row.label()+": "+finding.Object, ""
	f.state.Findings = append(f.state.Findings, finding)
}

// publishPlan records the plan, so that a later planner cannot change it under a run that replays.
func (f *fleet) publishPlan(ctx workflow.Context) error {
	var stages []plan.StagePlan
	for _, s := range f.stages() {
		planned := plan.StagePlan{Soaks: s.needsSoak()}
		for _, m := range s.members(ClusterPlanned, ClusterBlocked) {
			planned.Members = append(planned.Members, plan.MemberPlan{Label: m.row.label(), From: m.row.From, Hash: m.row.PlanHash})
		}
		stages = append(stages, planned)
	}
	findings := f.state.Findings
	slices.SortStableFunc(findings, func(a, b plan.Finding) int { return cmp.Compare(a.Object, b.Object) })
	var p *plan.Plan
	err := workflow.SideEffectWithOptions(ctx, workflow.SideEffectOptions{Summary: "Sum up the plans"}, func(workflow.Context) any {
		return plan.ForFleet(f.in.Fleet, stages, f.state.Offers, findings)
	}).Get(&p)
	if err != nil {
		return err
	}
	f.status.Plan, f.status.PlanHash, f.status.HasChanges, f.state.Findings = p, p.Hash, p.HasChanges(), nil

	known := spec.SortedKeys(f.state.Offers)
	for _, name := range spec.SortedKeys(f.in.Fleet.Upgrade.Addons) {
		if !slices.Contains(known, name) && len(f.all(ClusterBlocked, ClusterSkipped)) == 0 {
			return problem.New(problem.BadInput, "fleet.upgrade.addons.%s: no cluster has such a managed add-on; %s", name, strict.Suggest(name, known))
		}
	}
	return nil
}

// firstLines joins the first few of some lines, each of which begins with its own break.
func firstLines(lines []string) string {
	const most = 10
	if len(lines) > most {
		lines = append(lines[:most:most], fmt.Sprintf("\nand %d more", len(lines)-most))
	}
	return strings.Join(lines, "")
}
