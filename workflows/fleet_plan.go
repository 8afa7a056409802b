package workflows

import (
	"cmp"
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/config/strict"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/temporal/protocol"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

const (
	// readParallel is how many clusters are planned or checked at once.
	readParallel = 20
	// watchParallel is how many are watched during a soak. The rest of a larger stage are only checked at its end.
	watchParallel = 200
	// maxFleetFindings caps blockers and other findings separately. Each cluster's own dry run has all of them.
	maxFleetFindings = 50
)

// planAndApprove plans every cluster, and waits for approval. One blocked cluster refuses the whole run.
func (f *fleetRun) planAndApprove(ctx workflow.Context) error {
	err := f.RecordStep(ctx, protocol.PlanStep, func(s run.Step) error {
		if err := f.planAll(ctx, s); err != nil {
			return err
		}
		if err := f.publishPlan(ctx); err != nil || f.Options.DryRun {
			return err
		}
		if blockers := f.Status.Plan.Blockers(); len(blockers) > 0 {
			return run.BlockersError(blockers)
		}
		return nil
	})
	if err != nil || f.Options.DryRun {
		return err
	}
	if err := f.AwaitApproval(ctx, f.Status.Plan); err != nil {
		return err
	}
	f.SetPhase(ctx, api.PhaseRunning)
	return nil
}

// planAll plans every cluster. If regions offer different add-on versions, it plans again with one set for all.
func (f *fleetRun) planAll(ctx workflow.Context, s run.Step) error {
	for {
		if err := f.runMembers(ctx, s, batch{
			members: f.membersIn(api.ClusterPending), limit: readParallel, do: f.planOne,
		}); err != nil {
			return err
		}
		if !f.state.VersionsDiffered || f.state.VersionsPinned {
			return nil
		}
		f.state.VersionsPinned = true
		f.state.Findings = nil
		for _, m := range f.membersIn(api.ClusterPlanned, api.ClusterCurrent, api.ClusterBlocked) {
			m.row.State = api.ClusterPending
		}
	}
}

func (f *fleetRun) planOne(ctx workflow.Context, m member) {
	in := f.upgradeInput(m)
	in.DryRun = true
	if !f.state.VersionsPinned {
		in.Rollout.AddonVersions = nil
	}
	// Nothing else would end a dry run whose task queue has no worker.
	limit := 2*f.Timeouts.Connect.Limit + f.Timeouts.Read.Limit + f.Timeouts.Preflight.Limit
	result := f.runChild(ctx, m, childWorkflow{
		workflow: api.UpgradeClusterType, suffix: "plan", input: in, timeout: limit,
	})
	row := m.row
	p := result.Plan
	if result.Outcome != api.OutcomePlanned && result.Outcome != api.OutcomePlanBlocked {
		row.State = api.ClusterBlocked
		row.Detail = detailOf(result.Message)
		f.addFinding(m, api.Finding{
			Check: "plan", Severity: api.SeverityCouldNotCheck, Object: "cluster", Message: row.Detail,
			Fix: "fix that, or give the cluster skip: true",
		})
		return
	}
	row.From = p.Upgrade.From
	row.Changes = len(p.Actions)
	row.PlanHash = p.Hash
	row.Soaked = result.Soaked
	row.Detail = ""
	if !f.state.VersionsPinned {
		f.state.VersionsDiffered = upgrade.MergeAddonVersions(f.state.AddonVersions, p.Upgrade.AddonVersions) ||
			f.state.VersionsDiffered
	}
	// In a real run, this plan came from the worker that will upgrade the cluster. A check that it may not make blocks
	// now.
	for i := range p.Findings {
		p.Findings[i].Deferred = p.Findings[i].Deferred && f.Options.DryRun
	}
	switch blockers := p.Blockers(); {
	case len(blockers) > 0:
		row.State = api.ClusterBlocked
		row.Detail = detailOf(blockers[0].String())
	case p.HasChanges() || len(p.Running) > 0:
		row.State = api.ClusterPlanned
	default:
		row.State = api.ClusterCurrent
	}
	for _, finding := range p.Findings {
		f.addFinding(m, finding)
	}
}

// addFinding adds one cluster's finding to the fleet's.
func (f *fleetRun) addFinding(m member, finding api.Finding) {
	alike := 0
	for _, known := range f.state.Findings {
		if known.IsBlocking() == finding.IsBlocking() {
			alike++
		}
	}
	if alike == maxFleetFindings {
		return
	}
	if finding.IsBlocking() && finding.Waiver != "" {
		finding.Fix += fmt.Sprintf("; to waive it, add %q to the cluster's waive list", finding.Waiver)
	}
	finding.Object, finding.Waiver = m.row.Label()+": "+finding.Object, ""
	f.state.Findings = append(f.state.Findings, finding)
}

// publishPlan builds the fleet's plan in a side effect, so that a newer planner cannot change it on replay.
func (f *fleetRun) publishPlan(ctx workflow.Context) error {
	var stages []upgrade.StagePlan
	for _, s := range f.stages() {
		planned := upgrade.StagePlan{Soaks: s.needsSoak()}
		for _, m := range s.members(api.ClusterPlanned, api.ClusterBlocked) {
			planned.Members = append(planned.Members, upgrade.MemberPlan{
				Label: m.row.Label(), From: m.row.From, Hash: m.row.PlanHash,
			})
		}
		stages = append(stages, planned)
	}
	findings := f.state.Findings
	slices.SortStableFunc(findings, func(a, b api.Finding) int { return cmp.Compare(a.Object, b.Object) })
	var p *plan.Plan
	err := workflow.SideEffectWithOptions(ctx, workflow.SideEffectOptions{Summary: "Sum up the plans"},
		func(workflow.Context) any {
			return upgrade.PlanFleet(f.in.Fleet, stages, f.state.AddonVersions, findings)
		}).Get(&p)
	if err != nil {
		return err
	}
	f.ShowPlan(p)
	f.state.Findings = nil

	known := spec.SortedKeys(f.state.AddonVersions)
	for _, name := range spec.SortedKeys(f.in.Fleet.Upgrade.Addons) {
		if !slices.Contains(known, name) && len(f.membersIn(api.ClusterBlocked, api.ClusterSkipped)) == 0 {
			return problem.New(problem.BadInput,
				"fleet.upgrade.addons.%s: no cluster has such a managed add-on; %s", name, strict.Suggest(name, known))
		}
	}
	return nil
}
