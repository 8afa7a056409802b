package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/config/validate"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/workflows/api"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// RollbackCluster takes a cluster back one minor. eksflow never starts it by itself.
func RollbackCluster(ctx workflow.Context, input validate.Input[api.RollbackInput]) (*api.Result, error) {
	in := input.Value
	return run.Execute(ctx, run.Runbook{
		Goal:     in.Goal(),
		Cluster:  in.Cluster,
		Options:  in.RunOptions,
		Validate: input.Validate,
		Steps: func(ctx workflow.Context, r *run.Run) error {
			u := newUpgradeRun(r, in.UpgradeStrategy, (*upgradeRun).rollbackOrder)
			r.Gate.RollingBack = true
			u.replan = plannerFor(acts.PlanRollback, upgrade.Request{UpgradeOptions: in.UpgradeOptions})
			u.releases = in.Releases
			err := u.planAndRun(ctx)
			if err == nil {
				r.SuccessMessage = fmt.Sprintf("Cluster %s is back on %s", in.Cluster.Name, r.Status.Plan.Upgrade.To)
			}
			return err
		},
	})
}

// rollbackOrder lists the stages of a rollback's two hops: one lowers nodes and add-ons, and the other the control
// plane and what follows it. Releases go back in the reverse of an upgrade's order. Health is checked after each
// drained node but not between stages, since a cluster that is being rolled back is seldom healthy on the way.
func (u *upgradeRun) rollbackOrder(hop plan.Hop) run.Stages {
	return run.Stages{
		restoreUpdateConfigs(u.Run), u.holdNodePools(hop), u.recordHooks(hop),
		run.Each(u.Run, plan.LiftNodePoolHold, u.liftHold), u.controlPlane(hop),
		u.releasesAt(api.AfterNodes),
		u.nodeGroups(), u.fargatePods(), u.nodePools(hop), u.selfReplacingNodes(hop),
		u.releasesAt(api.BeforeNodes),
		u.addons(),
		u.releasesAt(api.AfterControlPlane), u.releasesAt(api.BeforeControlPlane),
		run.Always(u.verify(hop)),
		run.Always(run.When(hop.Expect.Server == 0 || hop.Expect.Server == hop.Expect.Version, u.Gate.Check)),
	}
}
