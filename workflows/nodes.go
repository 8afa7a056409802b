package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/eksflow/eksflow/activities"
	"github.com/eksflow/eksflow/internal/plan"
)

// rollScalingGroup replaces a group's old nodes one by one. A roll that blocks keeps what it has set, for a resume.
func (u *upgradeRun) rollScalingGroup(ctx workflow.Context, s step, move *plan.Move) error {
	u.cordoned, u.surged = true, append(u.surged, move.Name)
	if err := s.write(ctx, drainWrite, u.bounds.NodeGroup, act.SuspendScalingGroup, nil, move.Name); err != nil {
		return err
	}
	if err := s.write(ctx, awsWrite, u.bounds.Busy, act.PointScalingGroup, &move.TemplateVersion, move); err != nil {
		return err
	}
	u.status.Versions = plan.Pinned(u.status.Versions, *move)
	stopped := u.replaceNodes(ctx, s, *move)
	if stopped != nil && !interruption(stopped) {
		return stopped
	}
	// A pause or a closed window may last for days, and the group is its own meanwhile.
	if err := s.write(ctx, kubernetesWrite, u.bounds.Busy, act.RestoreNodes, nil, move.Name); err != nil {
		return err
	}
	if err := s.write(ctx, awsWrite, u.bounds.Busy, act.RestoreScalingGroup, nil, move.Name); err != nil {
		return err
	}
	return stopped
}

// replaceNodes has a safe point after every node.
func (u *upgradeRun) replaceNodes(ctx workflow.Context, s step, move plan.Move) error {
	for {
		var node *activities.OldNode
		if err := s.write(ctx, drainWrite, u.bounds.NodeGroup, act.SurgeNode, &node, move); err != nil || node == nil {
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

// replaceNode terminates a node only after its pods have been seen Ready elsewhere.
func (u *upgradeRun) replaceNode(ctx workflow.Context, s step, move plan.Move, node activities.OldNode) (err error) {
	var returned bool
	if node.Name != "" {
		if returned, err = u.drainNode(ctx, s, node); err != nil {
			return err
		}
		if err := u.gate.checkNode(ctx, s, "draining node "+node.Name); err != nil {
			return err
		}
	}
	if err := s.write(ctx, drainWrite, u.bounds.NodeGroup, act.TerminateNode, nil, move, node); err != nil || !returned {
		return err
	}
	return u.gate.checkNode(ctx, s, "terminating node "+node.Name)
}

// drainNode says whether any pod came back to the node, and so moves only when the node ends.
func (r *run) drainNode(ctx workflow.Context, s step, node activities.OldNode) (returned bool, err error) {
	var pods []string
	err = s.write(ctx, drainWrite, r.bounds.NodeGroup, act.DrainNode, &pods, node)
	return len(pods) > 0, err
}

func (u *upgradeRun) replaceNodeGroup(ctx workflow.Context, s step, move *plan.Move) error {
	replacement := move.Replacement
	if replacement.Discard {
		if err := u.remove(ctx, s, plan.Removal{Resource: plan.Resource{Part: plan.NodeGroupPart, Name: replacement.New.Name}}); err != nil {
			return err
		}
	}
	if err := u.createNodeGroup(ctx, s, replacement.New); err != nil {
		return err
	}
	if err := u.safePoint(ctx); err != nil {
		return err
	}
	return u.retire(ctx, s, replacement.Old)
}

// uncordonNodes gives back the nodes and groups of every replacement that did not finish, even after a cancel.
// It deletes nothing, so a spare node stays.
func (r *run) uncordonNodes(ctx workflow.Context) {
	if !r.cordoned {
		return
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	s := step{run: r, Step: &Step{Title: "Uncordon nodes"}}
	if err := s.call(ctx, undo, r.bounds.Read, act.RestoreNodes, "").Get(ctx, nil); err != nil {
		r.leftOver = append(r.leftOver, "nodes with the annotation eksflow.io/cordoned may still be cordoned, and out of load balancers")
	}
	for _, group := range r.scalingGroups() {
		var left []string
		if err := s.call(ctx, undo, r.bounds.Read, act.RestoreScalingGroup, group).Get(ctx, &left); err != nil {
			left = []string{"Auto Scaling group " + group + " may have a spare node and AZRebalance suspended, until a later run finishes its roll"}
		}
		for _, note := range left {
			if !slices.Contains(r.leftOver, note) {
				r.leftOver = append(r.leftOver, note)
			}
		}
	}
	r.cordoned, r.surged = false, nil
}

// scalingGroups lists those that this run has begun to roll, and those in its plan, which an earlier run may have.
func (r *run) scalingGroups() []string {
	groups := slices.Clone(r.surged)
	if r.status.Plan != nil {
		for _, action := range where(plan.RollScalingGroup.Is)(r.status.Plan.Actions) {
			groups = append(groups, action.Target.Name)
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}
