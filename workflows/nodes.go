package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/internal/nodes"
	"github.com/eksflow/eksflow/internal/plan"
)

// rollScalingGroup replaces an Auto Scaling group's old nodes one by one. A blocked roll leaves its settings in place
// for the resume.
func (u *upgradeRun) rollScalingGroup(ctx workflow.Context, s step, move *plan.VersionUpdate) error {
	u.mayHaveCordons, u.surgedGroups = true, append(u.surgedGroups, move.Name)
	if err := s.write(ctx, drainWrite, u.timeouts.NodeGroup, act.SuspendScalingGroup, nil, move.Name); err != nil {
		return err
	}
	if err := s.write(ctx, AWSWrite, u.timeouts.Busy, act.UpdateScalingGroupTemplate, &move.TemplateVersion, move); err != nil {
		return err
	}
	u.status.Versions = plan.UpdatePins(u.status.Versions, *move)
	stopped := u.replaceNodes(ctx, s, *move)
	if stopped != nil && !isInterruption(stopped) {
		return stopped
	}
	// A pause or a closed window may last for days, so the group gets its own settings back meanwhile.
	if err := s.write(ctx, kubernetesWrite, u.timeouts.Busy, act.RestoreNodes, nil, move.Name); err != nil {
		return err
	}
	if err := s.write(ctx, AWSWrite, u.timeouts.Busy, act.RestoreScalingGroup, nil, move.Name); err != nil {
		return err
	}
	return stopped
}

// replaceNodes replaces old nodes until none is left, with a safe point after each.
func (u *upgradeRun) replaceNodes(ctx workflow.Context, s step, move plan.VersionUpdate) error {
	for {
		var node *nodes.OldNode
		if err := s.write(ctx, drainWrite, u.timeouts.NodeGroup, act.SurgeNode, &node, move); err != nil || node == nil {
			return err
		}
		if err := u.replaceNode(ctx, s, move, *node); err != nil {
			return err
		}
		if err := u.safePoint(ctx); err != nil {
			return err
		}
	}
}

// replaceNode drains a node, and terminates it only after its pods are Ready elsewhere.
func (u *upgradeRun) replaceNode(ctx workflow.Context, s step, move plan.VersionUpdate, node nodes.OldNode) (err error) {
	var returned bool
	if node.Name != "" {
		if returned, err = drainNode(ctx, s, node); err != nil {
			return err
		}
		if err := u.gate.checkNode(ctx, s, "draining node "+node.Name); err != nil {
			return err
		}
	}
	if err := s.write(ctx, drainWrite, u.timeouts.NodeGroup, act.TerminateNode, nil, move, node); err != nil || !returned {
		return err
	}
	return u.gate.checkNode(ctx, s, "terminating node "+node.Name)
}

// drainNode drains a node. It reports whether any pod came back to it, and so moves only when the node is terminated.
func drainNode(ctx workflow.Context, s step, node nodes.OldNode) (returned bool, err error) {
	var pods []string
	err = s.write(ctx, drainWrite, s.run.timeouts.NodeGroup, act.DrainNode, &pods, node)
	return len(pods) > 0, err
}

func (u *upgradeRun) replaceNodeGroup(ctx workflow.Context, s step, move *plan.VersionUpdate) error {
	replacement := move.Replacement
	if replacement.DeleteFailed {
		if err := deleteResource(ctx, s, plan.DeleteIntent{Resource: plan.Resource{Kind: plan.ResourceNodeGroup, Name: replacement.New.Name}}); err != nil {
			return err
		}
	}
	if err := createNodeGroup(ctx, s, replacement.New); err != nil {
		return err
	}
	if err := u.safePoint(ctx); err != nil {
		return err
	}
	return drainAndDeleteGroup(ctx, s, replacement.Old)
}

// uncordonNodes restores the nodes and groups of every unfinished replacement, even after a cancel. It deletes
// nothing, so a surge node stays.
func (r *run) uncordonNodes(ctx workflow.Context) {
	if !r.mayHaveCordons {
		return
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	s := step{run: r, Step: &Step{Title: "Uncordon nodes"}}
	if err := s.call(ctx, undo, r.timeouts.Read, act.RestoreNodes, "").Get(ctx, nil); err != nil {
		r.leftovers = append(r.leftovers, "nodes with the annotation eksflow.io/cordoned may still be cordoned, and out of load balancers")
	}
	for _, group := range r.scalingGroups() {
		var left []string
		if err := s.call(ctx, undo, r.timeouts.Read, act.RestoreScalingGroup, group).Get(ctx, &left); err != nil {
			left = []string{"Auto Scaling group " + group + " may have a surge node and AZRebalance suspended, until a later run finishes its roll"}
		}
		for _, note := range left {
			if !slices.Contains(r.leftovers, note) {
				r.leftovers = append(r.leftovers, note)
			}
		}
	}
	r.mayHaveCordons, r.surgedGroups = false, nil
}

// scalingGroups lists the groups that this run began to roll, and those in its plan, which an earlier run may have
// begun.
func (r *run) scalingGroups() []string {
	groups := slices.Clone(r.surgedGroups)
	if r.status.Plan != nil {
		for _, action := range where(plan.RollScalingGroup.Is)(r.status.Plan.Actions) {
			groups = append(groups, action.Target.Name)
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}
