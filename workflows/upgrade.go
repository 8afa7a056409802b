package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/problem"
	"github.com/eksflow/eksflow/internal/spec"
)

// UpgradeGoal says in words what an upgrade is for.
func UpgradeGoal(in UpgradeInput) string {
	return fmt.Sprintf("Upgrade %s (%s) to %s", in.Cluster.Name, in.Cluster.Region, in.Version)
}

// UpgradeCluster takes a cluster from any older version to the target, one minor at a time.
func UpgradeCluster(ctx workflow.Context, in UpgradeInput) (*Result, error) {
	return execute(ctx, runbook{
		goal:    UpgradeGoal(in),
		reached: fmt.Sprintf("Cluster %s is on %s", in.Cluster.Name, in.Version),
		cluster: in.Cluster, options: in.RunOptions, invalid: in.Validate(),
		steps: func(ctx workflow.Context, r *run) error {
			if err := r.reachCluster(ctx); err != nil {
				return err
			}
			p, err := r.agree(ctx, planner{
				make: func(ctx workflow.Context, s step) (p *plan.Plan, err error) {
					request := activities.UpgradeRequest{Version: in.Version, UpgradeOptions: in.UpgradeOptions}
					err = s.call(ctx, awsRead, r.bounds.Read, act.PlanUpgrade, request).Get(ctx, &p)
					return p, err
				},
				titles: func(p *plan.Plan) []string { return upgradeTitles(p.Upgrade) },
			})
			if p == nil {
				return err
			}
			return r.upgrade(ctx, p.Upgrade, in.MaxParallelNodeGroups)
		},
	})
}

// upgrade is the order. Each stage has been seen to finish before the next begins.
func (r *run) upgrade(ctx workflow.Context, upgrade *plan.Upgrade, parallelGroups int) error {
	for _, hop := range upgrade.Hops {
		if hop.ControlPlane != nil {
			if err := r.upgradeControlPlane(ctx, *hop.ControlPlane); err != nil {
				return err
			}
		}
		for _, addon := range hop.Addons {
			if err := r.updateAddon(ctx, addon); err != nil {
				return err
			}
		}
		if err := inParallel(ctx, parallelGroups, hop.NodeGroups, r.rollNodeGroup); err != nil {
			return err
		}
		if err := r.verify(ctx, hop.Expect); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) upgradeControlPlane(ctx workflow.Context, move plan.Move) error {
	return r.step(ctx, move.Title(), func(s step) error {
		return s.update(ctx, r.bounds.ControlPlane, act.StartControlPlaneUpgrade, move)
	})
}

func (r *run) updateAddon(ctx workflow.Context, move plan.Move) error {
	return r.step(ctx, move.Title(), func(s step) error {
		return s.update(ctx, r.bounds.Addon, act.StartAddonUpdate, move)
	})
}

// rollNodeGroup goes straight to the version. EKS does not document whether a
// group may skip minors, so if it refuses, the group takes them one by one.
func (r *run) rollNodeGroup(ctx workflow.Context, move plan.Move) error {
	return r.step(ctx, move.Title(), func(s step) error {
		from, to := spec.MinorOf(move.From), spec.MinorOf(move.To)
		err := s.update(ctx, r.bounds.NodeGroup, act.StartNodeGroupRoll, move)
		if !is(err, problem.Rejected) || move.CustomAMI || to-from < 2 {
			return err
		}
		for v := from + 1; v < to; v++ {
			between := plan.Move{Resource: move.Resource, From: (v - 1).String(), To: v.String()}
			if err := s.update(ctx, r.bounds.NodeGroup, act.StartNodeGroupRoll, between); err != nil {
				return err
			}
		}
		return s.update(ctx, r.bounds.NodeGroup, act.StartNodeGroupRoll, move)
	})
}

func (r *run) verify(ctx workflow.Context, expect plan.Expectation) error {
	return r.step(ctx, verifyTitle(expect), func(s step) error {
		// Only the last hop's word on what is left behind still holds.
		r.status.Attention = nil
		return s.call(ctx, kubernetesRead, r.bounds.Verify, act.Verify, expect).Get(ctx, &r.status.Attention)
	})
}

func verifyTitle(expect plan.Expectation) string {
	return fmt.Sprintf("Verify server, nodes and add-ons on %s", expect.Version)
}

func upgradeTitles(upgrade *plan.Upgrade) []string {
	var titles []string
	for _, hop := range upgrade.Hops {
		for _, move := range hop.Moves() {
			titles = append(titles, move.Title())
		}
		titles = append(titles, verifyTitle(hop.Expect))
	}
	return titles
}
