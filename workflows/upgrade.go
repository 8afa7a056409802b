package workflows

import (
	"cmp"
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// UpgradeCluster upgrades a cluster from any older version to the target, one minor at a time. A patch is an upgrade to
// the cluster's own minor.
func UpgradeCluster(ctx workflow.Context, input validate.Input[api.UpgradeInput]) (*api.Result, error) {
	in := input.Value
	rollout := cmp.Or(in.Rollout, &api.Rollout{})
	return run.Execute(ctx, run.Runbook{
		Goal:       in.Goal(),
		Cluster:    in.Cluster,
		Options:    in.RunOptions,
		Validate:   input.Validate,
		FleetStage: rollout.Stage,
		Steps: func(ctx workflow.Context, r *run.Run) error {
			u := newUpgradeRun(r, in.UpgradeStrategy, (*upgradeRun).upgradeOrder)
			u.replan = plannerFor(acts.PlanUpgrade, upgrade.Request{
				Version: in.Version.Exact(), Relative: min(in.Version, 0), UpgradeOptions: in.UpgradeOptions,
				Shared: rollout.Addons, OptionalReleases: r.InFleet(),
			})
			r.Gate.Patching = in.IsPatch()
			u.releases = in.Releases
			u.windows = in.Windows
			u.progress.AddonVersions = rollout.AddonVersions
			u.progress.ImageReleases = rollout.ImageReleases
			u.joinRollout(in)
			if err := u.planAndRun(ctx); err != nil {
				return err
			}
			r.SuccessMessage = upgradeMessage(in, r.Status.Plan)
			return nil
		},
	})
}

// upgradeMessage says where a plan has left a cluster, and what a patch has left out.
func upgradeMessage(in api.UpgradeInput, p *api.Plan) string {
	if p.Upgrade.ToIsNewest {
		return fmt.Sprintf("Cluster %s is on %s, the newest version that EKS offers", in.Cluster.Name, p.Upgrade.To)
	}
	if !in.IsPatch() {
		return fmt.Sprintf("Cluster %s is on %s", in.Cluster.Name, p.Upgrade.To)
	}
	var left []string
	for _, f := range p.Findings {
		if f.Check == plan.CheckNotPatched || f.Check == upgrade.CheckImage {
			left = append(left, f.Object)
		}
	}
	message := fmt.Sprintf("Cluster %s is patched on %s", in.Cluster.Name, p.Upgrade.To)
	if len(left) > 0 {
		message += ", except for " + text.JoinFirst(left, 5)
	}
	return message
}

// upgradeOrder lists the stages of one hop. Each finishes before the next starts. The next hop is planned
// during whichever gate follows the last change.
func (u *upgradeRun) upgradeOrder(hop plan.Hop) run.Stages {
	return run.Stages{
		restoreUpdateConfigs(u.Run),
		u.holdNodePools(hop), u.recordHooks(hop),
		u.hooksAt(api.BeforeControlPlane), u.releasesAt(api.BeforeControlPlane), run.Always(u.replanBeforeControlPlane),
		run.Always(u.Gate.Check),

		u.holdNewNodePools(hop), u.controlPlane(hop), u.recordHooks(hop), run.Always(u.Holds.Check),
		u.releasesAt(api.AfterControlPlane), u.hooksAt(api.AfterControlPlane), run.Always(u.checkAndLookAhead),
		u.addons(), run.Always(u.checkAndLookAhead),

		u.hooksAt(api.BeforeNodes), u.releasesAt(api.BeforeNodes), run.Always(u.Gate.Check),
		run.Always(u.replanBeforeNodes), run.Always(u.refreshAfterNodes),
		u.nodeGroups(), u.fargatePods(), u.nodePools(hop), u.selfReplacingNodes(hop),
		run.Always(u.verify(hop)), run.Always(u.checkAndLookAhead),
		u.releasesAt(api.AfterNodes), u.hooksAt(api.AfterNodes), run.Always(u.checkAndLookAhead),
		run.Always(func(ctx workflow.Context) error { return u.Gate.Soak(ctx, hop.Version) }),
	}
}
