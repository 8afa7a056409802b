package workflows

import (
	"cmp"
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

// UpgradeGoal says in words what an upgrade is for.
func UpgradeGoal(in UpgradeInput) string {
	return fmt.Sprintf("Upgrade %s (%s) to %s", in.Cluster.Name, in.Cluster.Region, in.Version)
}

// UpgradeCluster takes a cluster from any older version to the target, one minor at a time.
func UpgradeCluster(ctx workflow.Context, in UpgradeInput) (*Result, error) {
	rollout := cmp.Or(in.Rollout, &spec.Rollout{})
	return execute(ctx, runbook{
		goal:    UpgradeGoal(in),
		reached: fmt.Sprintf("Cluster %s is on %s", in.Cluster.Name, in.Version),
		cluster: in.Cluster, options: in.RunOptions, validate: in.Validate, stage: rollout.Stage,
		steps: func(ctx workflow.Context, r *run) error {
			u := r.newUpgradeRun(in.Manner, (*upgradeRun).upgradeOrder)
			u.plan = plannedBy(act.PlanUpgrade, plan.UpgradeRequest{Version: in.Version, UpgradeOptions: in.UpgradeOptions, Shared: rollout.Addons})
			u.windows, u.progress.Offers = in.Windows, rollout.Offers
			if r.inFleet {
				r.gate.rollout = in.Version
			}
			if err := u.planAndRun(ctx); err != nil || !r.inFleet || !in.DryRun || r.status.HasChanges {
				return err
			}
			return r.step(ctx, "See how long it has soaked", func(s step) error {
				proof, err := s.readProof(ctx, in.Version)
				r.status.Soaked = proof.Soaked
				return err
			})
		},
	})
}

// upgradeOrder is one hop. Each stage has been seen to finish before the next begins.
func (u *upgradeRun) upgradeOrder(hop plan.Hop) stages {
	return stages{
		u.controlPlane(hop), always(u.gate.check),
		u.addons(), always(u.gate.check),
		u.nodeGroups(), u.fargatePods(), u.selfReplacingNodes(hop),
		always(u.verify(hop)), always(u.gate.check),
		always(func(ctx workflow.Context) error { return u.gate.soak(ctx, hop.Version) }),
	}
}

// RollbackGoal says in words what a rollback is for.
func RollbackGoal(in RollbackInput) string {
	return fmt.Sprintf("Roll back %s (%s)", in.Cluster.Name, in.Cluster.Region)
}

// RollbackCluster undoes a cluster's last upgrade by one minor. Only a person starts it.
func RollbackCluster(ctx workflow.Context, in RollbackInput) (*Result, error) {
	return execute(ctx, runbook{
		goal: RollbackGoal(in), cluster: in.Cluster, options: in.RunOptions, validate: in.Validate,
		steps: func(ctx workflow.Context, r *run) error {
			u := r.newUpgradeRun(in.Manner, (*upgradeRun).rollbackOrder)
			r.gate.rollingBack = true
			u.plan = plannedBy(act.PlanRollback, plan.UpgradeRequest{UpgradeOptions: in.UpgradeOptions})
			err := u.planAndRun(ctx)
			if err == nil {
				r.reached = fmt.Sprintf("Cluster %s is back on %s", in.Cluster.Name, r.status.Plan.Upgrade.To)
			}
			return err
		},
	})
}

// rollbackOrder runs twice: to lower nodes and add-ons, and then for the control plane and what can only follow it.
// It has a gate after each node that it drains, but none between stages,
// since a cluster that is rolled back is seldom well on the way.
func (u *upgradeRun) rollbackOrder(hop plan.Hop) stages {
	return stages{
		u.controlPlane(hop),
		u.nodeGroups(), u.fargatePods(), u.selfReplacingNodes(hop),
		u.addons(),
		always(u.verify(hop)),
		always(when(hop.Expect.Server == 0 || hop.Expect.Server == hop.Expect.Version, u.gate.check)),
	}
}
