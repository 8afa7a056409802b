package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/workflows/internal/run"
)

// rollScalingGroup replaces an Auto Scaling group's old nodes one by one. A blocked roll leaves its settings in place
// for the resume.
func (u *upgradeRun) rollScalingGroup(ctx workflow.Context, s run.Step, update *plan.VersionUpdate) error {
	s.NoteSurge(update.Name)
	err := s.Write(ctx, run.DrainWrite, u.Timeouts.NodeGroup, acts.SuspendScalingGroup, nil, update.Name)
	if err != nil {
		return err
	}
	err = s.Write(ctx, run.AWSWrite, u.Timeouts.Busy, acts.UpdateScalingGroupTemplate, &update.TemplateVersion, update)
	if err != nil {
		return err
	}
	u.Status.Versions = plan.UpdatePins(u.Status.Versions, *update)
	stopped := u.replaceNodes(ctx, s, *update)
	if stopped != nil && !run.IsInterruption(stopped) {
		return stopped
	}
	// A pause or a closed window may last for days, so the group gets its own settings back meanwhile.
	if err := s.Write(ctx, run.KubernetesWrite, u.Timeouts.Busy, acts.RestoreNodes, nil, update.Name); err != nil {
		return err
	}
	if err := s.Write(ctx, run.AWSWrite, u.Timeouts.Busy, acts.RestoreScalingGroup, nil, update.Name); err != nil {
		return err
	}
	return stopped
}

// replaceNodes replaces old nodes until none is left, with a safe point after each.
func (u *upgradeRun) replaceNodes(ctx workflow.Context, s run.Step, update plan.VersionUpdate) error {
	for {
		var node *nodes.OldNode
		err := s.Write(ctx, run.DrainWrite, u.Timeouts.NodeGroup, acts.SurgeNode, &node, update)
		if err != nil || node == nil {
			return err
		}
		if err := u.replaceNode(ctx, s, update, *node); err != nil {
			return err
		}
		if err := u.SafePoint(ctx); err != nil {
			return err
		}
	}
}

// replaceNode drains a node, and terminates it only after its pods are Ready elsewhere.
func (u *upgradeRun) replaceNode(
	ctx workflow.Context, s run.Step, update plan.VersionUpdate, node nodes.OldNode,
) (err error) {
	var returned bool
	if node.Name != "" {
		if returned, err = drainNode(ctx, s, node); err != nil {
			return err
		}
		if err := u.Gate.CheckNode(ctx, s, "draining node "+node.Name); err != nil {
			return err
		}
	}
	err = s.Write(ctx, run.DrainWrite, u.Timeouts.NodeGroup, acts.TerminateNode, nil, update, node)
	if err != nil || !returned {
		return err
	}
	return u.Gate.CheckNode(ctx, s, "terminating node "+node.Name)
}
