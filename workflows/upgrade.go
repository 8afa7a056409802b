package workflows

import (
	"cmp"
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/plan/upgrade"
	"github.com/eksflow/eksflow/internal/spec"
)

// UpgradeCluster upgrades a cluster from any older version to the target, one minor at a time.
func UpgradeCluster(ctx workflow.Context, input spec.Input[UpgradeInput]) (*Result, error) {
	in := input.Value
	rollout := cmp.Or(in.Rollout, &spec.Rollout{})
	return execute(ctx, runbook{
		goal:           in.Goal(),
		successMessage: fmt.Sprintf("Cluster %s is on %s", in.Cluster.Name, in.Version),
		cluster:        in.Cluster, options: in.RunOptions, validate: input.Validate, fleetStage: rollout.Stage,
		steps: func(ctx workflow.Context, r *run) error {
			u := newUpgradeRun(r, in.Manner, (*upgradeRun).upgradeOrder)
			u.replan = plannedBy(act.PlanUpgrade, upgrade.Request{Version: in.Version, UpgradeOptions: in.UpgradeOptions, Shared: rollout.Addons})
			u.windows, u.progress.AddonVersions = in.Windows, rollout.Offers
			if r.inFleet {
				r.gate.rollout = in.Version
			}
			if err := u.planAndRun(ctx); err != nil || !r.inFleet || !in.DryRun || r.status.HasChanges {
				return err
			}
			return r.step(ctx, "Read the soak time so far", func(s step) error {
				record, err := readRolloutRecord(ctx, s, in.Version)
				r.status.Soaked = record.Soaked
				return err
			})
		},
	})
}

// upgradeOrder lists the stages of one hop. Each finishes before the next starts.
func (u *upgradeRun) upgradeOrder(hop plan.Hop) stages {
	return stages{
		u.controlPlane(hop), always(u.gate.check),
		u.addons(), always(u.gate.check),
		u.nodeGroups(), u.fargatePods(), u.selfReplacingNodes(hop),
		always(u.verify(hop)), always(u.gate.check),
		always(func(ctx workflow.Context) error { return u.gate.soak(ctx, hop.Version) }),
	}
}

// RollbackCluster takes a cluster back one minor. eksflow never starts it by itself.
func RollbackCluster(ctx workflow.Context, input spec.Input[RollbackInput]) (*Result, error) {
	in := input.Value
	return execute(ctx, runbook{
		goal: in.Goal(), cluster: in.Cluster, options: in.RunOptions, validate: input.Validate,
		steps: func(ctx workflow.Context, r *run) error {
			u := newUpgradeRun(r, in.Manner, (*upgradeRun).rollbackOrder)
			r.gate.rollingBack = true
			u.replan = plannedBy(act.PlanRollback, upgrade.Request{UpgradeOptions: in.UpgradeOptions})
			err := u.planAndRun(ctx)
			if err == nil {
				r.successMessage = fmt.Sprintf("Cluster %s is back on %s", in.Cluster.Name, r.status.Plan.Upgrade.To)
			}
			return err
		},
	})
}

// rollbackOrder lists the stages of a rollback's two hops: one lowers nodes and add-ons, and the other the control
// plane and what follows it. Health is checked after each drained node but not between stages, since a cluster that is
// being rolled back is seldom healthy on the way.
func (u *upgradeRun) rollbackOrder(hop plan.Hop) stages {
	return stages{
		u.controlPlane(hop),
		u.nodeGroups(), u.fargatePods(), u.selfReplacingNodes(hop),
		u.addons(),
		always(u.verify(hop)),
		always(when(hop.Expect.Server == 0 || hop.Expect.Server == hop.Expect.Version, u.gate.check)),
	}
}
