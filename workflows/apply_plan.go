package workflows

import (
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
)

// look finds the cluster, if there is one, and whether the run can get into it yet.
func (a *apply) look(ctx workflow.Context) error {
	found, err := a.findCluster(ctx, a.changeable)
	a.version, a.blind = found.Version, true
	if err != nil || found.Identity.ARN == "" || found.Status == types.ClusterStatusCreating {
		return err
	}
	err = a.checkKubernetesAccess(ctx, found.Busy)
	// An earlier run may have stopped between making the cluster and letting itself in.
	if is(err, problem.BadInput) && !a.unreachable && plan.GrantsAdmin(a.in.Spec.AccessEntries, found.Principal) {
		return nil
	}
	a.blind = false
	return err
}

// maxPlannedFields is shared among the items, to keep a plan within a payload.
const maxPlannedFields = 800

// makePlan plans, and checks each stage that moves the control plane or takes pods off their nodes.
func (a *apply) makePlan(ctx workflow.Context, s step) (*plan.Plan, error) {
	p, err := a.compare(ctx, s)
	if err != nil {
		return nil, err
	}
	if err := s.preflight(ctx, p); err != nil {
		return nil, err
	}
	for _, reach := range []*plan.Reach{p.NodeChanges.Configure, p.NodeChanges.Remove} {
		if reach == nil {
			continue
		}
		if err := s.checkReach(ctx, p, *reach); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// checkReach runs the preflight for a part of a plan, and adds the findings to the plan.
func (s step) checkReach(ctx workflow.Context, p *plan.Plan, reach plan.Reach) error {
	var findings []plan.Finding
	s.waitFor(ctx, "the preflight checks", s.run.bounds.Preflight.Limit)
	err := s.schedule(ctx, awsRead, s.run.bounds.Preflight, "Preflight", act.Preflight, reach).Get(ctx, &findings)
	p.AddFindings(findings)
	return err
}

// recheckNodes checks a stage again just before it runs, when the steps that might have cured a finding are done.
// At a blocker the run waits for a person.
func (a *apply) recheckNodes(planned *plan.Reach) routine {
	const title = "Check again that pods can leave their nodes"
	return when(planned != nil, func(ctx workflow.Context) error {
		reach := *planned
		reach.Earlier, reach.NeedsLogin = nil, false
		for _, given := range a.status.Interventions {
			reach.Waivers = slices.Concat(reach.Waivers, given.Waive)
		}
		var checked plan.Plan
		if err := a.step(ctx, title, func(s step) error { return s.checkReach(ctx, &checked, reach) }); err != nil {
			return err
		}
		a.noteFindings(ctx, checked.Findings)
		blockers := checked.Blockers()
		if len(blockers) == 0 {
			return nil
		}
		return a.inPlace(ctx, a.recheckNodes(planned), &obstacle{step: title, cause: refusal(blockers), findings: blockers})
	})
}

// compare plans each item with its own content alone, and then the rest.
func (a *apply) compare(ctx workflow.Context, s step) (p *plan.Plan, err error) {
	items := a.in.Spec.Items()
	request := a.request()
	request.Items = make([]plan.ItemPlan, len(items))
	places := make([]int, len(items))
	for i := range places {
		places[i] = i
	}
	err = inParallel(ctx, maxParallel, places, func(ctx workflow.Context, i int) error {
		item := a.itemRequest(items[i])
		item.MaxFields = min(max(maxPlannedFields/len(items), 1), 50)
		return s.schedule(ctx, kubernetesRead, a.bounds.Read, "Plan "+items[i].Item().Name, act.PlanItem, item, a.blind).Get(ctx, &request.Items[i])
	})
	if err == nil {
		err = s.call(ctx, awsRead, a.bounds.Read, act.PlanApply, request, a.blind).Get(ctx, &p)
	}
	return p, err
}

// preparesUpgrade is true if steps go before the hops that may change what their preflight finds.
func preparesUpgrade(p *plan.Plan) bool {
	return p.NeedsLogin || slices.ContainsFunc(p.Actions, beforeUpgrade)
}

// request is the file without its items.
func (a *apply) request() plan.ApplyRequest {
	request := plan.ApplyRequest{Spec: a.in.Spec, Prune: a.in.Prune, Manner: a.in.Manner}
	request.Spec.Manifests, request.Spec.Patches, request.Spec.Releases = nil, nil, nil
	return request
}

// planUpgrade plans again in mid-upgrade, when only the plan's upgrade is of use.
func (a *apply) planUpgrade(ctx workflow.Context, s step, progress plan.Progress) (*plan.Plan, error) {
	request := a.request()
	request.Progress = progress
	return s.planAndCheck(ctx, act.PlanApply, request, false)
}
