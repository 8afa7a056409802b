package workflows

import (
	"cmp"
	"fmt"
	"slices"
	"time"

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

// planningState is the progress of planning, which may take several passes over the clusters.
type planningState struct {
	// Offered merges the versions in this pass's plans. Differed is set if regions offered different ones.
	Offered  api.FixedVersions `json:"offered,omitzero"`
	Differed bool              `json:"differed,omitempty"`
	// Merged is set once the clusters are planned with what an earlier pass was offered.
	Merged bool `json:"merged,omitempty"`
	// Earlier sums up the clusters' records in the first pass. RecordsRead is set after it.
	Earlier     earlierRollout `json:"earlier,omitzero"`
	RecordsRead bool           `json:"recordsRead,omitempty"`
	Findings    []api.Finding  `json:"findings,omitempty"`
	Notes       []string       `json:"-"`
}

// planAndApprove plans every cluster, and waits for approval. One blocked cluster refuses the whole run, unless the
// request skips it.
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

// planAll plans every cluster. It plans again if they record an unfinished rollout, and again with one set of
// versions for all if regions offer different ones.
func (f *fleetRun) planAll(ctx workflow.Context, s run.Step) error {
	planning := &f.state.Planning
	for {
		if err := f.runMembers(ctx, s, batch{
			members: f.membersIn(api.ClusterPending), limit: readParallel, do: f.planOne,
		}); err != nil {
			return err
		}
		switch {
		case planning.Merged:
			return nil
		case !planning.RecordsRead && f.continueRollout():
			*planning = planningState{RecordsRead: true}
		case planning.Differed:
			f.state.Fixed = planning.Offered
			*planning = planningState{RecordsRead: true, Merged: true}
		default:
			f.state.Fixed = planning.Offered
			return nil
		}
		for _, m := range f.membersIn(api.ClusterPlanned, api.ClusterCurrent, api.ClusterBlocked) {
			*m.row = api.FleetCluster{Name: m.Name, Region: m.Region, Account: m.row.Account, State: api.ClusterPending}
		}
	}
}

func (f *fleetRun) planOne(ctx workflow.Context, m member) {
	in := f.upgradeInput(m, cmp.Or(m.state.Target, f.in.Fleet.Version))
	in.DryRun = true
	// Nothing else would end a dry run whose task queue has no worker.
	limit := 2*f.Timeouts.Connect.Limit + 2*f.Timeouts.Read.Limit + f.Timeouts.Preflight.Limit
	result := f.runChild(ctx, m, childWorkflow{
		workflow: api.UpgradeClusterType, suffix: "plan", input: in, timeout: limit,
	})
	if result.Outcome == api.OutcomePlanned || result.Outcome == api.OutcomePlanBlocked {
		f.recordPlan(m, result)
	} else {
		m.row.State = api.ClusterBlocked
		m.row.Detail = detailOf(result.Message)
		f.addFinding(m, api.Finding{
			Check: "plan", Severity: api.SeverityCouldNotCheck, Object: "cluster", Message: m.row.Detail,
			Fix: "fix that, or give the cluster skip: true",
		})
	}
	if !f.state.Planning.RecordsRead {
		f.noteRecord(m, result)
	}
}

// recordPlan records the plan of a cluster's dry run in its row.
func (f *fleetRun) recordPlan(m member, result api.Result) {
	row, p, planning := m.row, result.Plan, &f.state.Planning
	row.From = p.Upgrade.From
	row.To = p.Upgrade.To
	row.Changes = len(p.Actions)
	row.PlanHash = p.Hash
	row.Soaked = result.Soaked
	if p.Estimate != nil {
		row.Estimate = p.Estimate.Total
	}
	if f.state.Rollout.Patch {
		m.state.Revision = upgrade.Revision(p.Upgrade)
	}
	offered := api.FixedVersions{AddonVersions: p.Upgrade.AddonVersions, ImageReleases: p.Upgrade.ImageReleases}
	planning.Differed = upgrade.MergeFixedVersions(&planning.Offered, offered) || planning.Differed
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
	for _, known := range f.state.Planning.Findings {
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
	f.state.Planning.Findings = append(f.state.Planning.Findings, finding)
}

// passIdleStages passes a patch's last stages if nothing changes in or after them, and no cluster of theirs is still to
// be proven. So a patch with nothing to do neither soaks nor writes.
func (f *fleetRun) passIdleStages() {
	stages := f.reachableStages()
	for i := len(stages) - 1; i >= 0; i-- {
		s := stages[i]
		unproven := slices.ContainsFunc(s.members(api.ClusterCurrent), func(m member) bool { return m.state.Unproven })
		if unproven || len(s.members(api.ClusterPlanned, api.ClusterBlocked)) > 0 {
			return
		}
		s.status.Passed = !s.provesNothing()
	}
}

// publishPlan builds the fleet's plan in a side effect, so that a newer planner cannot change it on replay.
func (f *fleetRun) publishPlan(ctx workflow.Context) error {
	if f.in.SkipBlocked {
		f.skipBlocked()
	}
	if f.in.Fleet.Version == api.Current {
		f.passIdleStages()
	}
	plans := upgrade.FleetPlans{
		Fixed: f.state.Fixed, Findings: f.state.Planning.Findings, Notes: f.state.Planning.Notes,
	}
	f.state.Planning = planningState{}
	if f.state.Continues {
		plans.Notes = append(plans.Notes, "This continues the unfinished rollout that began at "+
			f.state.Rollout.Began.Format(time.RFC3339)+". Only --fresh takes newer versions than it has fixed.")
	}
	for _, s := range f.reachableStages() {
		planned := upgrade.StagePlan{Soaks: !s.status.Passed && s.needsSoak()}
		for _, m := range s.members(api.ClusterPlanned, api.ClusterBlocked, api.ClusterCurrent) {
			summary := upgrade.MemberPlan{
				Label: m.row.Label(), From: m.row.From, To: m.row.To, Estimate: m.row.Estimate,
			}
			if m.row.State != api.ClusterCurrent {
				summary.Hash = m.row.PlanHash
			}
			planned.Members = append(planned.Members, summary)
		}
		plans.Stages = append(plans.Stages, planned)
	}
	slices.SortStableFunc(plans.Findings, func(a, b api.Finding) int { return cmp.Compare(a.Object, b.Object) })
	var p *plan.Plan
	err := workflow.SideEffectWithOptions(ctx, workflow.SideEffectOptions{Summary: "Sum up the plans"},
		func(workflow.Context) any { return upgrade.PlanFleet(f.in.Fleet, plans) }).Get(&p)
	if err != nil {
		return err
	}
	f.ShowPlan(p)
	return f.checkAddonNames()
}

// checkAddonNames refuses a choice for an add-on that no cluster has. It can tell only if every cluster was planned.
func (f *fleetRun) checkAddonNames() error {
	if len(f.membersIn(api.ClusterBlocked, api.ClusterSkipped)) > 0 || len(f.Status.Stages) < len(f.in.Fleet.Stages) {
		return nil
	}
	known := spec.SortedKeys(f.state.Fixed.AddonVersions)
	for _, name := range spec.SortedKeys(f.in.Fleet.Upgrade.Addons) {
		if !slices.Contains(known, name) {
			return problem.New(problem.BadInput,
				"fleet.upgrade.addons.%s: no cluster has such a managed add-on; %s", name, strict.Suggest(name, known))
		}
	}
	return nil
}
