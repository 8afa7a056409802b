package workflows

import (
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/spec"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/apply"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// findAndLogIn looks the cluster up, if it exists, and tries its Kubernetes API.
func (a *applyRun) findAndLogIn(ctx workflow.Context) error {
	found, err := a.FindCluster(ctx, a.acceptCluster)
	a.Roles = roleVariables(a.in.Spec, found.Account)
	a.version = found.Version
	a.noKubeAccess = true
	if err != nil || found.Identity.ARN == "" || found.Status == types.ClusterStatusCreating {
		return err
	}
	err = a.CheckKubernetesAccess(ctx, found.Busy)
	// An earlier run may have stopped after it created the cluster, and before it granted itself access.
	if run.IsLoginRefused(err) && apply.GrantsAdmin(a.in.Spec.AccessEntries, found.Principal) {
		return nil
	}
	a.noKubeAccess = false
	return err
}

// maxPlannedFields is shared among the items, to keep a plan within a payload.
const maxPlannedFields = 800

// makePlan plans, and runs the preflight for each stage that upgrades the control plane or takes pods off their nodes.
func (a *applyRun) makePlan(ctx workflow.Context, s run.Step) (*plan.Plan, error) {
	p, err := a.planFile(ctx, s)
	if err != nil {
		return nil, err
	}
	a.Status.Expiry = p.Expiry
	if err := a.limitToCreating(p); err != nil {
		return nil, err
	}
	if err := preflightHops(ctx, s, p); err != nil {
		return nil, err
	}
	for _, scope := range []*plan.PreflightScope{p.NodeChanges.Configure, p.NodeChanges.Remove} {
		if scope == nil {
			continue
		}
		if err := runPreflight(ctx, s, p, *scope); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// recheckNodes repeats a stage's preflight just before it runs, since earlier steps may have fixed a finding or failed
// to. A blocker blocks the run.
func (a *applyRun) recheckNodes(planned *plan.PreflightScope) run.Routine {
	const title = "Check again that pods can leave their nodes"
	return run.When(planned != nil, func(ctx workflow.Context) error {
		scope := *planned
		scope.EarlierSteps = nil
		scope.NeedsLogin = false
		scope.Waivers = slices.Concat(scope.Waivers, a.ResumeWaivers())
		var checked plan.Plan
		if err := a.Step(ctx, title, func(s run.Step) error {
			return runPreflight(ctx, s, &checked, scope)
		}); err != nil {
			return err
		}
		a.RecordFindings(ctx, checked.Findings)
		blockers := checked.Blockers()
		if len(blockers) == 0 {
			return nil
		}
		return a.RetryAfterResume(ctx, a.recheckNodes(planned),
			run.BlockedByFindings(title, blockers))
	})
}

// planFile plans each item in its own activity, which keeps payloads small, and then the rest of the file.
func (a *applyRun) planFile(ctx workflow.Context, s run.Step) (p *plan.Plan, err error) {
	items := spec.Items(a.in.Spec)
	if len(items) > 0 && a.version == 0 && a.in.Spec.Version == 0 { // Charts are rendered for a version.
		if err := s.Call(ctx, run.AWSRead, a.Timeouts.Read, acts.ReadDefaultVersion, &a.version); err != nil {
			return nil, err
		}
	}
	request := a.plannerRequest()
	request.Items = make([]apply.ItemPlan, len(items))
	indexes := make([]int, len(items))
	for i := range indexes {
		indexes[i] = i
	}
	err = run.InParallel(ctx, run.MaxParallel, indexes, func(ctx workflow.Context, i int) error {
		item := a.itemRequest(items[i])
		item.MaxFields = min(max(maxPlannedFields/len(items), 1), 50)
		return s.Schedule(ctx, run.KubernetesRead, a.Timeouts.Read, "Plan "+items[i].Item().Name, acts.PlanItem,
			item, a.noKubeAccess).Get(ctx, &request.Items[i])
	})
	if err == nil {
		err = s.Call(ctx, run.AWSRead, a.Timeouts.Read, acts.PlanApply, &p, request, a.noKubeAccess)
	}
	return p, err
}

// hasStepsBeforeHops reports whether steps run before the hops that may change their preflight's findings.
func hasStepsBeforeHops(p *plan.Plan) bool {
	return p.NeedsLogin || slices.ContainsFunc(p.Actions, beforeUpgrade)
}

// plannerRequest returns the planner's request, with none of the file's items but the releases that move in hops.
func (a *applyRun) plannerRequest() apply.Request {
	request := apply.Request{Spec: a.in.Spec, Prune: a.in.Prune, UpgradeStrategy: a.in.UpgradeStrategy}
	request.Spec.Manifests = nil
	request.Spec.Patches = nil
	request.Spec.Releases = spec.MovingReleases(a.in.Spec.Releases)
	return request
}

// planUpgrade plans the remaining hops during an upgrade.
func (a *applyRun) planUpgrade(ctx workflow.Context, s run.Step, progress upgrade.Progress) (*plan.Plan, error) {
	request := a.plannerRequest()
	request.Progress = progress
	return planWithPreflight(ctx, s, acts.PlanApply, request, false)
}
